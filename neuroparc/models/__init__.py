"""Classifiers, as functions of plain arrays."""
