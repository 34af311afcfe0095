"""Where given cells go: their velocities, their fates, and what perturbations change of those."""
