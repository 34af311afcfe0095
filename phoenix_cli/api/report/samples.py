"""The samples that a report draws, in the model's arms and on its clock."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from phoenix_cli.analysis.fits import Origins
from phoenix_cli.api.evaluate_forecast import course_in_model
from phoenix_cli.data.aligning import Course
from phoenix_cli.data.values.scaling import CENTRE
from phoenix_cli.design.arms import Arm, Grouping
from phoenix_cli.model import Model

MOST_STARTS = 48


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

    def states(self, model: Model) -> np.ndarray:
        """Return x, with the gene's mean where a value is missing."""
        filled = np.where(np.isnan(self.values), model.scaling.means[:, None], self.values)
        return model.scaling.to_state(filled)

    def earliest(self, model: Model, arm: Arm) -> Origins:
        """Some of the samples or cells of the first time, as starts in this arm."""
        if (cells := self.course.cells) is None:
            states = self.states(model)[:, self.grouping.times == self.grouping.times.min()]
        else:
            times = self.course.experiment.times
            rows = np.flatnonzero(times <= np.quantile(times, 0.02, method="lower"))
            values = cells.values(rows[:: -(-len(rows) // MOST_STARTS)])
            states = np.nan_to_num(model.scaling.to_state(values), nan=CENTRE)
        return Origins([arm] * states.shape[1], states).at_most(MOST_STARTS)
