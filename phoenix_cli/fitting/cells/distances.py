"""The energy distance between sets of cells."""

import torch
from torch import Tensor


def distances(first: Tensor, second: Tensor) -> Tensor:
    """Between the rows of each pair of a batch. Unlike `cdist`, it has a gradient at 0."""
    norms = first.square().sum(2)[:, :, None] + second.square().sum(2)[:, None]
    return torch.baddbmm(norms, first, second.mT, alpha=-2).clamp(min=1e-2).sqrt()


def energy_distances(forecast: Tensor, measured: Tensor, weights: Tensor) -> Tensor:
    """Take sets x cells x axes, and weights. The measured cells' own, constant term is left out."""
    centre = measured.mean(1, keepdim=True)
    forecast, measured = forecast - centre, measured - centre
    across = distances(forecast, measured).mean(2)
    within = (distances(forecast, forecast) @ weights[:, :, None])[:, :, 0]
    unbiased = 1 / (1 - weights.square().sum(1, keepdim=True)).clamp(min=0.5)
    return (weights * (2 * across - unbiased * within)).sum(1)


def compare_sets(sets: Tensor, measured: Tensor) -> Tensor:
    """Return each set's energy distance, its excess over the first's, and the excess's variance.

    `sets` are sets x cells x axes. The variance is that of drawing the cells on both sides.
    """
    sets, measured = sets - measured.mean(0), (measured - measured.mean(0))[None]
    across, within = distances(sets, measured.expand(len(sets), -1, -1)), distances(sets, sets)

    def between_distinct(table: Tensor) -> Tensor:
        return table.sum((1, 2)) / max(table.shape[1] ** 2 - table.shape[1], 1)

    own = between_distinct(within) + between_distinct(distances(measured, measured))
    by_measured = 2 * across.mean(1) - own[:, None]
    drawn = (2 * (across.mean(2) - within.mean(2))).var(1) / sets.shape[1]
    excess = by_measured - by_measured[0]
    variances = excess.var(1, correction=0) / measured.shape[1] + drawn + drawn[0]
    return torch.stack([by_measured.mean(1).clamp(min=0), excess.mean(1), variances])
