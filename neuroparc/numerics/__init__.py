"""Graphs, kernels, smoothing and the Newton loop, on plain arrays."""
