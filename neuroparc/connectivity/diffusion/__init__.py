"""From diffusion images to streamline counts: registration, fibre orientations and tracking."""
