"""The experiment table. All guessing about a design happens in this package, and ends here."""

from phoenix_cli.data.experiment.table import Condition, Experiment, Perturbation
from phoenix_cli.data.options import Mode

__all__ = ["Condition", "Experiment", "Mode", "Perturbation"]
