"""Where each label is expected: the common frame, the warps into it, and the learned and supplied atlases."""
