"""Whether inputs can be trusted: the verdict on a scan, and inputs held against each other."""
