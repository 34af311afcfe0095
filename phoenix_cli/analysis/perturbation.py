"""Random starts for influence scores, and what redrawing one gene in them changes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.core.device import block_length
from phoenix_cli.core.field import Field
from phoenix_cli.core.solver import advance
from phoenix_cli.progress import Progress, no_progress

ROUNDING = 1e-7  # float32 cannot tell a smaller change in x from none
LIVE_TENSORS = 4  # a step keeps many tensors alive, so its blocks are this much smaller than usual
FEWEST_COLUMNS = 16  # narrower rows do not fill a CPU's vector registers

Schedule = list[tuple[float, int]]
"""For each scored time, the duration since the one before and the solver steps to take."""


@dataclass(frozen=True)
class Draws:
    """Starts and redrawn values, each genes x starts.

    A redrawn value is sampled in proportion to its distance from the start, since near ones change
    little. Dividing the change by `distances` and weighting it by `masses` undoes that.
    """

    starts: Tensor
    redrawn: Tensor
    distances: np.ndarray  # in units of the gene's range
    masses: np.ndarray  # the mean distance of a uniform redraw from this start


@dataclass(frozen=True)
class Sampler:
    lowest: np.ndarray  # per gene, the observed range in x
    highest: np.ndarray
    states: np.ndarray | None  # genes x states to start from, instead of uniform draws
    seed: int

    def draw(self, count: int, device: torch.device) -> Draws:
        """Draw for every gene, so that a score does not depend on which others are scored."""
        generator = np.random.default_rng([self.seed, count])
        widths = (self.highest - self.lowest)[:, None]
        if self.states is None:
            starts = self.lowest[:, None] + widths * _stratified(generator, len(widths), count)
        else:
            starts = self.states[:, np.resize(generator.permutation(self.states.shape[1]), count)]
        below, masses = self._masses(starts)
        quantiles = below + masses * _stratified(generator, len(widths), count)
        shifts = np.sign(quantiles) * np.sqrt(2 * np.abs(quantiles))
        return Draws(
            starts=torch.tensor(starts, dtype=torch.float32, device=device).contiguous(),
            redrawn=torch.tensor(starts + widths * shifts, dtype=torch.float32, device=device),
            distances=np.abs(shifts).clip(min=1e-6),
            masses=masses,
        )

    def mean_masses(self) -> np.ndarray:
        """Return each gene's expected distance between start and redraw, in units of its range."""
        if self.states is None:
            return np.full(len(self.lowest), 1 / 3)
        return self._masses(self.states)[1].mean(axis=1)

    def _masses(self, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Integrate the distance from each start: down to the range's foot, and over the range."""
        widths = np.where(self.highest > self.lowest, self.highest - self.lowest, 1.0)
        places = (starts - self.lowest[:, None]) / widths[:, None]
        below = -places * np.abs(places) / 2
        return below, (1 - places) * np.abs(1 - places) / 2 - below


def _stratified(generator: np.random.Generator, genes: int, count: int) -> np.ndarray:
    """Draw on 0..1, each gene once from each of `count` equal strata (a Latin hypercube)."""
    strata = generator.permuted(np.tile(np.arange(count), (genes, 1)), axis=1)
    return (strata + generator.random((genes, count))) / count


def mean_changes(
    field: Field, draws: Draws, genes: Tensor, schedule: Schedule, progress: Progress = no_progress
) -> np.ndarray:
    """Return, for `genes` x starts, the other genes' mean absolute change over the times.

    All genes share one unperturbed solve. It takes the same steps as the perturbed ones, so most of
    the solver's error cancels.
    """
    size, count = draws.starts.shape
    unperturbed = list(_follow(field, draws.starts, schedule))
    totals = draws.starts.new_zeros(len(genes), count)
    columns = max(FEWEST_COLUMNS, block_length(LIVE_TENSORS * size, genes.device))
    length = math.ceil(columns / count)
    for first in range(0, len(genes), length):
        block = genes[first : first + length]
        own = (block, torch.arange(len(block), device=block.device))
        starts = draws.starts[:, None].repeat(1, len(block), 1)
        starts[own] = draws.redrawn[block]
        perturbed = _follow(field, starts.flatten(1), schedule)
        for states, reference in zip(perturbed, unperturbed, strict=True):
            changes = (states.view_as(starts) - reference[:, None]).abs_()
            changes[own] = 0
            totals[first : first + length] += changes.sum(dim=0)
        progress("Scoring genes", first + len(block), len(genes))
    return totals.cpu().double().numpy() / (size * len(schedule))


def _follow(field: Field, states: Tensor, schedule: Schedule) -> Iterator[Tensor]:
    for duration, steps in schedule:
        states = advance(field, states, duration, steps)
        yield states
