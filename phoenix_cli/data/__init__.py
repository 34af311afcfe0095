"""Time courses, priors and their preparation. NumPy only."""
