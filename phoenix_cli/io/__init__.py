"""Files to and from the objects in `data` and `model`."""
