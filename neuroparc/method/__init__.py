"""The method: from profiles to probabilities and a map, and how that is fitted to a cohort."""
