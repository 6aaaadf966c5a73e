"""The frozen values that pass between stages: grids, seeds, profiles, targets, labels, zones and sides."""
