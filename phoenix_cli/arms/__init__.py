"""A model's arms: their names, their controls, and which of them a user or a sample means."""
