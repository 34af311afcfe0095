"""Products, sums and draws, in forms that are quick on a CPU and deterministic on CUDA."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor


def product(rows: Tensor, matrices: Tensor) -> Tensor:
    """`@`, without gradients. On one of AMD's cores NumPy's BLAS is three times as fast as MKL."""
    if rows.device.type != "cpu" or torch.get_num_threads() > 1:
        return rows @ matrices
    if rows.ndim > 2 and matrices.ndim == 2:  # NumPy would take them one by one
        return product(rows.flatten(0, -2), matrices).unflatten(0, rows.shape[:-1])
    return torch.from_numpy(rows.numpy() @ matrices.numpy())


def exponentials_(logs: Tensor) -> Tensor:
    """`exp_`, which also goes through MKL."""
    return logs.mul_(1 / math.log(2)).exp2_()


def tanh_(values: Tensor) -> Tensor:
    """The same for `tanh_`, where MKL takes seven times as long. Gradients pass through."""
    if values.device.type != "cpu":
        return values.tanh_()
    if values.requires_grad and torch.is_grad_enabled():
        return _Tanh.apply(values)
    array = values.detach().numpy()
    np.tanh(array, out=array)
    return values


class _Tanh(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor) -> Tensor:
        context.mark_dirty(values)
        context.save_for_backward(tanh_(values))
        return values

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return torch.ops.aten.tanh_backward(gradient, *context.saved_tensors)


def softmax(logits: Tensor) -> Tensor:
    """Along short rows, where torch's own takes four times as long."""
    odds = exponentials_(logits - logits.amax(-1, keepdim=True))
    return odds.div_(odds.sum(-1, keepdim=True))


def places_of_largest(rows: Tensor, count: int) -> Tensor:
    """`topk`'s indices, in any order. They lie in the `count` groups with the largest maxima."""
    width = rows.shape[1]
    if (size := math.isqrt(width // max(count, 1))) < 3:
        return rows.topk(count, sorted=False).indices
    groups, columns = width // size, torch.arange(width, device=rows.device)
    maxima = rows[:, : size * groups].unflatten(1, (size, groups)).amax(1)
    members = maxima.topk(count, sorted=False).indices[:, None] + groups * columns[:size, None]
    places = torch.cat([members.flatten(1), columns[size * groups :].expand(len(rows), -1)], 1)
    return places.gather(1, rows.gather(1, places).topk(count, sorted=False).indices)


def median(values: Tensor, dim: int) -> Tensor:
    """The lower median. On CUDA the indices of `Tensor.median(dim)` are not repeatable."""
    if values.device.type == "cpu":
        return values.median(dim).values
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
