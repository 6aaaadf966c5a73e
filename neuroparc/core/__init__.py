"""Numerical building blocks that know nothing of files or subjects."""
