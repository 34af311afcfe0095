"""The samples and the fit on two principal components."""

from typing import Any

import numpy as np
import pandas as pd

from phoenix_cli.report.selection import variances
from phoenix_cli.report.time_courses import ExpressionCourses
from phoenix_cli.tensors.device import evenly_spaced

COMPONENT_GENES = 2_000


def components_of(courses: ExpressionCourses) -> dict[str, Any] | None:
    """The first two principal components of the data, or without data of the fit."""
    measured = _without_batches(courses.measured, courses.points)
    basis = measured if measured.shape[1] > 2 else courses.fitted
    if min(basis.shape) < 2:
        return None
    genes = np.argsort(-variances(basis), kind="stable")[:COMPONENT_GENES]
    means = np.ma.masked_invalid(basis[genes]).mean(axis=1).filled(0.0)[:, None]
    some = evenly_spaced(basis[genes].T, 500).T
    axes, sizes, _ = np.linalg.svd(np.nan_to_num(some - means), full_matrices=False)
    points, fit = (
        axes[:, :2].T @ np.nan_to_num(values[genes] - means)
        for values in (measured, courses.fitted)
    )
    return {
        "points": list(points),
        "fit": list(fit),
        "shares": list(sizes[:2] ** 2 / max(np.sum(sizes**2), 1e-30)),
        "corrected": measured is not courses.measured,
        "reach": list(np.ptp(np.hstack([points, fit]), axis=1)),
    }


def _without_batches(values: np.ndarray, points: pd.DataFrame) -> np.ndarray:
    """Subtract what each batch adds within its arms and times, which would hide the courses."""
    if "batch" not in points or points["batch"].nunique() < 2:
        return values
    table = pd.DataFrame(values.T)
    deviations = table - table.groupby([points["track"], points["time"]]).transform("mean")
    return (table - deviations.groupby(points["batch"]).transform("mean")).to_numpy().T
