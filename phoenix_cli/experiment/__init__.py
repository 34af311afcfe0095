"""From a sample sheet to the `Experiment`. All guessing about a design ends in this package."""
