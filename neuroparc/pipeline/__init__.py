"""The public jobs: the only code that chains reading, modelling and writing."""
