"""The samples that a report draws, in the model's arms and on its clock."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from phoenix_cli.analysis.fits import Origins
from phoenix_cli.api.evaluate_forecast import course_in_model
from phoenix_cli.data.aligning import Course
from phoenix_cli.data.experiment import Experiment
from phoenix_cli.data.values.scaling import CENTRE
from phoenix_cli.design.arms import Arm, Grouping
from phoenix_cli.model import Model

MOST_STARTS = 48
EARLIEST_SHARE = 0.02  # of a pseudotime, which has no first time that many cells share


@dataclass(frozen=True)
class Samples:
    course: Course
    grouping: Grouping
    values: np.ndarray  # genes x samples, transformed; of cells, the means of bins

    @classmethod
    def of(cls, model: Model, course: Course) -> "Samples | None":
        """Cells that only their velocities order have no course to draw."""
        if np.isnan(course.experiment.times).any():
            return None
        return cls(course, *course_in_model(model, course))

    @property
    def labels(self) -> pd.DataFrame:
        """Each column's `name` and `batch`, as far as it is one of the experiment's samples."""
        experiment, count = self.course.experiment, self.values.shape[1]
        if self.course.cells is None and len(experiment.samples) == count:
            return pd.DataFrame({"name": experiment.samples, "batch": experiment.batch})
        return pd.DataFrame({"name": ["Sample"] * count})

    def earliest(self, model: Model, arm: Arm) -> Origins:
        """Some of an arm's first samples or cells; or of all, if it has none at the first time."""
        cells, experiment = self.course.cells, self.course.experiment
        if cells is None:
            times, arms = self.grouping.times, [self.grouping.arms[n] for n in self.grouping.arm]
        else:
            times, arms = experiment.times, arms_of(model, experiment, model.arms[0])
        rows = np.flatnonzero(times <= np.quantile(times, EARLIEST_SHARE, method="lower"))
        rows = np.array([row for row in rows if arms[row] == arm] or rows)
        rows = rows[:: -(-len(rows) // MOST_STARTS)]
        values = self.values[:, rows] if cells is None else cells.values(rows)
        return Origins([arm] * len(rows), states_of(model, values))


def states_of(model: Model, values: np.ndarray) -> np.ndarray:
    """Return x, with the gene's mean where a value is missing."""
    return np.nan_to_num(model.scaling.to_state(values), nan=CENTRE)


def arms_of(model: Model, experiment: Experiment, otherwise: Arm) -> list[Arm]:
    """Return each cell's arm in the model, by its condition, perturbations and last doses."""
    known = {
        (model.conditions[arm.condition], arm.perturbations, arm.schedule[-1][1]): arm
        for arm in model.arms
    }
    _, firsts, kinds = np.unique(experiment.arm, return_index=True, return_inverse=True)
    keys = [
        (
            experiment.conditions[experiment.serves[row].argmax()].name,
            experiment.perturbations[experiment.perturbation[row]],
            tuple(experiment.inputs[row].tolist()),
        )
        for row in firsts
    ]
    arms = [known.get(key, otherwise) for key in keys]
    return [arms[kind] for kind in kinds]
