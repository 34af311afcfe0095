"""A sparse matrix that multiplies a batch on any device."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from phoenix_cli.tensors.device import Array, on_device, on_host


def spans(begins: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the ranges with these beginnings and sizes, one after the other."""
    return np.repeat(begins - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum())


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

    @cached_property
    def transposed(self) -> "Sparse":
        """Of one on a device. It ends with the last column that has an entry."""
        own = on_host(self)
        height = int(own.columns.max(initial=0)) + 1
        return on_device(Sparse.of(own.columns, own.rows, own.values, height), self.values.device)

    def __matmul__(self, batch: Array) -> Array:
        from phoenix_cli.tensors.sparse_product import product

        return product(self, batch)
