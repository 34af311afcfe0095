"""Expression values: their scale, their depth, and which genes are worth modelling."""
