"""Labels from profiles alone, with no trained model."""
