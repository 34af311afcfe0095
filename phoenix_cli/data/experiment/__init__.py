"""The experiment table. All guessing about a design happens in this package, and ends here."""

from phoenix_cli.data.experiment.table import Condition, Experiment, Mode, Perturbation

__all__ = ["Condition", "Experiment", "Mode", "Perturbation"]
