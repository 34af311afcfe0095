"""A sparse matrix that multiplies a batch on any device."""

from dataclasses import dataclass

import numpy as np

from phoenix_cli.core.arrays import Array


@dataclass(frozen=True)
class Sparse:
    """Compressed rows."""

    offsets: Array  # int64, rows + 1: where each row's entries begin
    columns: Array  # int64
    values: Array

    @classmethod
    def of(cls, rows: np.ndarray, columns: np.ndarray, values: np.ndarray, height: int) -> "Sparse":
        """Entries at the same place are added up, and zeros dropped."""
        width = int(columns.max(initial=0)) + 1
        keys, places = np.unique(rows.astype(np.int64) * width + columns, return_inverse=True)
        sums = np.bincount(places, values, len(keys)).astype(np.float32)
        keys, sums = keys[sums != 0], sums[sums != 0]
        return cls(np.searchsorted(keys, np.arange(height + 1) * width), keys % width, sums)

    @property
    def rows(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))

    def __matmul__(self, batch: Array) -> Array:
        import torch

        # The functional form's argument checks cost more than a small network's whole product.
        return torch.embedding_bag(
            batch, self.columns, self.offsets, False, 0, False, self.values, True
        )[0]
