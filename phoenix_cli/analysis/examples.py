"""Observed and forecast trajectories of genes that a model fits well, typically and poorly."""

import numpy as np
import pandas as pd
import torch

from phoenix_cli.core.solver import solve
from phoenix_cli.core.timecourse import TimeCourse
from phoenix_cli.model import Model

GRADES = ("Good", "Typical", "Poor")
GENES_PER_GRADE = 3
SERIES = 3
POINTS_PER_LINE = 60


def example_trajectories(
    model: Model, course: TimeCourse, device: torch.device
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return observed and forecast rows of `gene`, `grade`, `series`, `time` and `value`."""
    grades = _grade_genes(model, course)
    genes = list(grades)
    field, scaling = model.field.to(device), model.scaling
    # Unpaired replicates do not follow each other, so one forecast starts from their mean.
    series = course.series * (course.replication == "trajectories")
    longest = np.argsort(-np.bincount(series), kind="stable")[:SERIES]

    def rows(number: int, times: np.ndarray, values: np.ndarray) -> pd.DataFrame:
        columns = {
            "gene": np.repeat([model.genes[gene] for gene in genes], len(times)),
            "grade": np.repeat(list(grades.values()), len(times)),
            "series": number,
            "time": np.tile(times, len(genes)),
            "value": values[genes].ravel(),
        }
        return pd.DataFrame(columns)

    observed, forecast = [], []
    for number in longest:
        times, values = course.times[series == number], course.values[:, series == number]
        first = np.ma.masked_invalid(values[:, times == times.min()]).mean(axis=1)
        start = scaling.to_state(first.filled(scaling.means)[:, None])
        grid = np.unique(np.linspace(times.min(), times.max(), POINTS_PER_LINE))
        states = solve(
            field,
            torch.tensor(start, dtype=torch.float32, device=device),
            ((grid - grid[0]) / scaling.time_unit).tolist(),
        )
        observed.append(rows(number, times, values))
        forecast.append(rows(number, grid, scaling.from_state(states[:, :, 0].T.cpu().numpy())))
    return pd.concat(observed, ignore_index=True), pd.concat(forecast, ignore_index=True)


def _grade_genes(model: Model, course: TimeCourse) -> dict[int, str]:
    """Rank the more variable half of the genes by error over variance; take the ends and middle.

    The quiet half would fill the poor row with noise that no model could forecast.
    """
    variances = np.ma.masked_invalid(course.values).var(axis=1).filled(0.0)
    shown = GENES_PER_GRADE * len(GRADES)
    varied = np.argsort(-variances, kind="stable")[: max(shown, len(variances) // 2)]
    shares = model.gene_errors[varied] / np.maximum(variances[varied], 1e-12)
    ranked = varied[np.argsort(shares, kind="stable")]
    each = max(1, min(shown, len(ranked)) // len(GRADES))
    firsts = 0, (len(ranked) - each) // 2, len(ranked) - each
    return {
        int(gene): grade
        for grade, first in zip(GRADES, firsts, strict=True)
        for gene in ranked[first : first + each]
    }
