"""Readers and writers. Each format keeps its quirks in its own module."""
