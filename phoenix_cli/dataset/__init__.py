"""Expression, experiment and prior, prepared together for a fit or for a fitted model."""
