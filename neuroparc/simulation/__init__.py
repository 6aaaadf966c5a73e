"""Simulated scans with a known truth."""
