"""Sums and draws over rows and groups, in forms that CUDA accepts in deterministic mode."""

import numpy as np
import torch
from torch import Tensor


def median(values: Tensor, dim: int) -> Tensor:
    """The lower median, as `Tensor.median(dim)`, whose indices are what is not repeatable."""
    return values.sort(dim).values.select(dim, (values.shape[dim] - 1) // 2)


def running_sums(rows: Tensor) -> Tensor:
    """`cumsum` along short rows."""
    return rows @ torch.ones(rows.shape[-1], rows.shape[-1], device=rows.device).triu_()


def draw_categorical(probabilities: Tensor, uniform: Tensor) -> Tensor:
    """`multinomial` along short rows, from a column of uniform numbers."""
    return (running_sums(probabilities) <= uniform).sum(1).clamp_(max=probabilities.shape[1] - 1)


def group_means(values: Tensor, groups: np.ndarray) -> tuple[Tensor, Tensor]:
    """Return the mean of each numbered group of columns, and its size."""
    index = torch.from_numpy(groups).to(values.device)
    sizes = torch.bincount(index).to(values)
    sums = values.new_zeros(len(values), len(sizes)).index_add_(1, index, values)
    return sums / sizes.clamp(min=1), sizes


def rows_of(matrix: Tensor, rows: Tensor) -> Tensor:
    return matrix.index_select(0, rows.flatten()).unflatten(0, rows.shape)


def weighted_rows(matrix: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
    """Return, for each line of `rows`, the weighted sum of those rows of the matrix."""
    return torch.nn.functional.embedding_bag(rows, matrix, per_sample_weights=weights, mode="sum")
