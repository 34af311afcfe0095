"""Metacells: k-means on the principal components, with soft memberships that denoise each cell.

membership_mc = softmax over m of (log size_m - |place_c - centre_m|^2 / 2)
"""

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.cells.libraries import CellSample
from phoenix_cli.ode.landscape import Metacells
from phoenix_cli.tensors.linear_algebra import leading_components

FEWEST_AXES, MOST_AXES = 4, 20
ABOVE_NOISE = 1.25  # an axis's variance, over that of the first one that is left out
MOST_METACELLS, CELLS_PER_METACELL = 72, 25
CLUSTERING_ROUNDS = 12
LEAST_LASTING = 0.2


class Atlas:
    """A sample's principal axes, and its metacells on them."""

    def __init__(self, sample: CellSample) -> None:
        self.sample, values = sample, sample.values
        axes, trust = _principal_axes(values - values.mean(1, keepdim=True), sample.generator)
        places = (axes * trust).T @ values
        count = int(np.clip(values.shape[1] // CELLS_PER_METACELL, 2, MOST_METACELLS))
        centres, nearest = _cluster(places.T, count, sample.generator)
        scatter = (places.T - centres[nearest]).square().mean().sqrt().clamp(min=1e-4)
        unit = trust / scatter
        self.projection = (axes * unit).T.contiguous()  # axes x genes
        self.lift = axes / unit  # genes x axes, which `projection` undoes

        log_sizes, empty = torch.bincount(nearest).float().log(), values[:, :0]
        located = Metacells(centres / scatter, log_sizes, empty, empty, empty, empty)
        self.shares = located.memberships(places / scatter) + 1e-9  # metacells x cells
        self.sizes = self.shares.sum(1)
        self.weights = self.sizes / self.sizes.sum()
        own = (self.shares / self.sizes[:, None]).T
        # A metacell's own cells share the noise that put them there. Its neighbours' even that out.
        smooth = own @ (self.shares @ own)
        # `own_states` are those of each metacell's own cells, without its neighbours'.
        states, self.own_states = _states(sample, torch.cat([smooth, own], 1)).chunk(2, 1)
        means, ages = values @ smooth, sample.tensor(sample.times) @ smooth
        lasting = _lasting(sample, states, self.shares)
        self.states = states.contiguous()  # genes x metacells
        self.places = self.projection @ self.states
        self.metacells = Metacells(located.centres, log_sizes, means, self.states, ages, lasting)

    def deviations(self, rows: Tensor) -> Tensor:
        """Return the standard deviation over the cells, of rows x metacells."""
        return ((rows - (rows @ self.weights)[:, None]).square() @ self.weights).sqrt() + 1e-6


def _states(sample: CellSample, weights: Tensor) -> Tensor:
    """Return the x of each weighted mean of cells. Counts are pooled before their log is taken."""
    if not sample.counted:
        return sample.values @ weights
    depths = sample.depths(sample.rows)
    pooled = sample.to_counts(sample.values) @ (weights * depths[:, None])
    return sample.from_counts(pooled / (depths @ weights))


def _lasting(sample: CellSample, states: Tensor, shares: Tensor) -> Tensor:
    """Return the share of each gene's deviation within metacells that is not from counting."""
    if not sample.counted:
        return torch.ones_like(states[:, 0])
    expected = sample.to_counts(states) @ shares
    variances = sample.to_counts(sample.values).sub_(expected).square_().mean(1) + 1e-9
    by_counting = (expected / sample.depths(sample.rows)).mean(1)
    return (1 - by_counting / variances).clamp(LEAST_LASTING**2, 1).sqrt()


def _principal_axes(centred: Tensor, generator: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Return genes x axes, and the share of each axis's standard deviation that is no noise."""
    axes, deviations = leading_components(centred, MOST_AXES + 1, generator)
    noise = deviations[min(len(deviations) - 1, max(FEWEST_AXES, 2 * len(centred) // 3))] ** 2
    count = max(min(FEWEST_AXES, len(deviations)), int((deviations**2 > ABOVE_NOISE * noise).sum()))
    return axes[:, :count], (1 - noise / deviations[:count] ** 2).clamp(min=0.1).sqrt()


def _cluster(points: Tensor, count: int, generator: np.random.Generator) -> tuple[Tensor, Tensor]:
    """k-means. Its start favours far points, so that the few cells in transit get metacells too."""
    chosen = [int(generator.integers(len(points)))]
    gaps = (points - points[chosen[0]]).square().sum(1)
    for _ in range(count - 1):
        odds = gaps.double().square().cpu().numpy() + 1e-30
        chosen.append(int(generator.choice(len(points), p=odds / odds.sum())))
        gaps = gaps.minimum((points - points[chosen[-1]]).square().sum(1))
    centres = points[chosen]
    for _ in range(CLUSTERING_ROUNDS):
        nearest = torch.cdist(points, centres).argmin(1)
        members = torch.nn.functional.one_hot(nearest, len(centres)).to(points)
        sizes = members.sum(0)
        # A mean of a few cells would be noise, and would give those cells away.
        kept = sizes >= sizes.max().clamp(max=CELLS_PER_METACELL // 4)
        centres = (members.T @ points)[kept] / sizes[kept, None]
    used, nearest = torch.cdist(points, centres).argmin(1).unique(return_inverse=True)
    return centres[used], nearest
