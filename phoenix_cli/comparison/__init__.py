"""What differs between two arms of a model, or between two models."""
