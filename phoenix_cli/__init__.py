"""Learn gene regulatory dynamics from a time course and a prior network."""
