"""Single cells, kept sparse and transformed a few at a time, and velocities in their counts."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from phoenix_cli.expression.transform import LOGGED, Scaling, Transform

DENSE_VALUES = 1 << 22
LARGEST_NATURAL_LOG = 11.0  # of a normalised count; larger logs are taken to have base 2


@dataclass(frozen=True)
class Cells:
    matrix: Any  # scipy CSR, cells x genes, float32, on the user's scale; NaN where missing
    size_factors: np.ndarray  # per cell
    transform: Transform
    velocities: np.ndarray | None = None  # genes x cells, float32, as read; NaN where unknown

    def values(self, rows: np.ndarray | slice) -> np.ndarray:
        """These cells' transformed values, as genes x cells in float32."""
        return self.transform.apply(self.matrix[rows].toarray().T, self.size_factors[rows])

    def blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """All cells in order, a few megabytes at a time: their rows, and their `values`."""
        for rows in slices(*self.matrix.shape):
            yield rows, self.values(rows)

    def pooled(self, groups: np.ndarray) -> np.ndarray:
        """Genes x numbered groups of cells. Counts are summed before their log is taken."""
        from scipy import sparse

        ones = np.ones(len(groups), np.float32)
        members = sparse.csc_matrix((ones, (groups, range(len(groups)))))
        if self.transform.scale == "counts" and not np.isnan(self.matrix.data).any():
            sums = (members @ self.matrix).toarray().T
            return self.transform.apply(sums, members @ self.size_factors)
        sums, sizes = np.zeros((2, members.shape[0], self.matrix.shape[1]), np.float32)
        for rows, values in self.blocks():
            sums += members[:, rows] @ np.nan_to_num(values.T)
            sizes += members[:, rows] @ ~np.isnan(values.T)
        return (sums / np.where(sizes, sizes, np.nan)).T

    def take(self, rows: np.ndarray) -> "Cells":
        velocities = None if self.velocities is None else self.velocities[:, rows]
        return Cells(self.matrix[rows], self.size_factors[rows], self.transform, velocities)


def slices(rows: int, columns: int) -> Iterator[slice]:
    """Runs of rows that are small enough to be dense."""
    step = max(1, DENSE_VALUES // max(columns, 1))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def count_slopes(states: np.ndarray, scaling: Scaling, transform: Transform) -> np.ndarray:
    """Return what turns dx/dt at these states into normalised counts per unit of the user's time.

    Logs that reach down to 0 are taken for log(1 + count). Other values count as they are.
    """
    values, unit = scaling.from_state(states), scaling.spread / scaling.time_unit
    if transform.scale in LOGGED or (transform.scale == "log" and transform.zero is not None):
        natural = transform.scale == "log" and scaling.highest.max() <= LARGEST_NATURAL_LOG
        base = np.float32(1 if natural else np.log(2))
        return unit * base * np.exp(base * np.minimum(values, scaling.highest[:, None]))
    return np.full_like(values, -unit if transform.scale == "ct" else unit)
