"""The jobs on one person's files."""
