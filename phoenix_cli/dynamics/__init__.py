"""A field in an experiment: where each arm starts, what drives it, and forecasts from there."""
