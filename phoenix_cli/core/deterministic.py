"""Operations that CUDA refuses in torch's deterministic mode, in forms that it accepts."""

import torch
from torch import Tensor


def median(values: Tensor, dim: int) -> Tensor:
    """The lower median, as `Tensor.median(dim)`, whose indices are what is not repeatable."""
    return values.sort(dim).values.select(dim, (values.shape[dim] - 1) // 2)


def running_sums(rows: Tensor) -> Tensor:
    """`cumsum` along short rows."""
    return rows @ torch.ones(rows.shape[-1], rows.shape[-1], device=rows.device).triu_()


def drawn(chances: Tensor, uniform: Tensor) -> Tensor:
    """`multinomial` along short rows, from a column of uniform numbers."""
    return (running_sums(chances) <= uniform).sum(1).clamp_(max=chances.shape[1] - 1)
