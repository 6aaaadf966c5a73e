"""Making profiles: from diffusion images, tractograms and fMRI."""
