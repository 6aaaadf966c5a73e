"""Sparse Bayesian linear classifiers: ARD, structured ARD, spike-and-slab, and their transfer."""
