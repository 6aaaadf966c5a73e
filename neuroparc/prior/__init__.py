"""The atlas prior: where each label is expected, given the shape of the seed and the pattern of its profiles."""
