"""Single cells, kept sparse, and transformed a few at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from phoenix_cli.data.values.transform import Transform

VALUES_AT_ONCE = 1 << 22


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

    def take(self, rows: np.ndarray) -> "Cells":
        return replace(
            self,
            matrix=self.matrix[rows],
            size_factors=self.size_factors[rows],
            velocities=None if self.velocities is None else self.velocities[:, rows],
        )


def slices(rows: int, columns: int) -> Iterator[slice]:
    """Runs of rows that are small enough to be dense."""
    step = max(1, VALUES_AT_ONCE // max(columns, 1))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))
