"""From a prepared data set to a model, with settings chosen on held-out data."""
