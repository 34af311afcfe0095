"""Time courses, priors and their preparation. No files and no torch."""
