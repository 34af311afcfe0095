"""The energy distance between sets of cells."""

import torch
from torch import Tensor


def distances(first: Tensor, second: Tensor) -> Tensor:
    """Between the rows of each pair of a batch. Unlike `cdist`, it has a gradient at 0."""
    norms = first.square().sum(2)[:, :, None] + second.square().sum(2)[:, None]
    return torch.baddbmm(norms, first, second.mT, alpha=-2).clamp(min=1e-2).sqrt()


def energy_distances(forecast: Tensor, measured: Tensor, weights: Tensor) -> Tensor:
    """Take sets x cells x axes, and each forecast cell's weight. The measured cells' own term is left out."""
    centre = measured.mean(1, keepdim=True)
    forecast, measured = forecast - centre, measured - centre
    across = distances(forecast, measured).mean(2)
    within = (distances(forecast, forecast) @ weights[:, :, None])[:, :, 0]
    unbiased = 1 / (1 - weights.square().sum(1, keepdim=True)).clamp(min=0.5)
    return (weights * (2 * across - unbiased * within)).sum(1)
