"""The generative classifier: each class's marginals, tied by a copula."""
