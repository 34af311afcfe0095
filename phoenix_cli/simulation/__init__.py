"""Random networks with Hill kinetics."""
