"""Regulators' activities: as the fit found them, and read from new samples."""
