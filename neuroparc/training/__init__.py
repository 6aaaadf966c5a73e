"""From labelled scans to a classifier. Nothing here is loaded when a scan is parcellated."""
