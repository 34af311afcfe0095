"""The energy distance between sets of cells."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

DIRECTIONS, CUTS = 128, 32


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


class Slices:
    """Turns a set of cells into a vector, so that squared errors are energy distances.

    The vector holds the cells' distribution functions along random directions (Cramer's distance).
    """

    size = DIRECTIONS * CUTS

    def __init__(self, places: Tensor, generator: np.random.Generator) -> None:
        """`places` are axes x cells, and span the sets that will be compared."""
        axes = len(places)
        directions = places.new_tensor(generator.standard_normal((DIRECTIONS, axes)))
        self.directions = normalize(directions, dim=1)
        lowest, highest = (self.directions @ places).aminmax(dim=1, keepdim=True)
        self.cuts = lowest.lerp(highest, (torch.arange(CUTS, device=places.device) + 0.5) / CUTS)
        # A distance over the mean length of its shadow on a random direction.
        stretch = math.pi**0.5 * math.exp(math.lgamma((axes + 1) / 2) - math.lgamma(axes / 2))
        self.weights = (2 * stretch * (highest - lowest) / self.size).sqrt()

    def __call__(self, places: Tensor) -> Tensor:
        below = torch.searchsorted((self.directions @ places).sort(1).values, self.cuts)
        return (self.weights * below / places.shape[1]).flatten()
