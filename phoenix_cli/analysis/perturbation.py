"""Random starts for influence scores, and what redrawing one gene in them changes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.core.device import block_length
from phoenix_cli.core.field import Field
from phoenix_cli.core.solver import advance

# Steps are even in time ** this power: short at first, while fast genes forget their starts.
STEP_GRADING = 2 / 3

Schedule = list[list[float]]
"""For each scored time, the lengths of the steps that lead to it from the one before."""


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

    def draw(self, round_number: int, count: int, device: torch.device) -> Draws:
        """Draw for every gene, so that a score does not depend on which others are scored."""
        generator = np.random.default_rng([self.seed, 1, round_number])
        widths = (self.highest - self.lowest)[:, None]
        if self.states is None:
            starts = self.lowest[:, None] + widths * _stratified(generator, len(widths), count)
        else:
            order = np.random.default_rng(self.seed).permutation(self.states.shape[1])
            turns = np.arange(count) + round_number * count
            starts = self.states[:, order.take(turns, mode="wrap")]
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


def plan_steps(times: np.ndarray, steps: float) -> Schedule:
    """Spread about `steps` steps over the way to the ascending `times`."""
    marks = np.append(0.0, times) ** STEP_GRADING
    schedule = []
    for begin, end in pairwise(marks):
        count = math.ceil(steps * (end - begin) / marks[-1])
        schedule.append(np.diff(np.linspace(begin, end, count + 1) ** (1 / STEP_GRADING)).tolist())
    return schedule


def mean_changes(
    field: Field, draws: Draws, genes: Tensor, schedule: Schedule
) -> Iterator[np.ndarray]:
    """Yield, for blocks of `genes` x starts, the other genes' mean absolute change over the times.

    All genes share one unperturbed solve. It takes the same steps as the perturbed ones, so most of
    the solver's error cancels.
    """
    size, count = draws.starts.shape
    unperturbed = list(_follow(field, draws.starts, schedule))
    for block in genes.split(block_length(size * count, genes.device)):
        own = (block, torch.arange(len(block), device=block.device))
        starts = draws.starts[:, None].repeat(1, len(block), 1)
        starts[own] = draws.redrawn[block]
        total = starts.new_zeros(len(block), count)
        perturbed = _follow(field, starts.flatten(1), schedule)
        for states, reference in zip(perturbed, unperturbed, strict=True):
            changes = (states.view_as(starts) - reference[:, None]).abs_()
            changes[own] = 0
            total += changes.sum(dim=0)
        yield total.cpu().double().numpy() / (size * len(schedule))


def _follow(field: Field, states: Tensor, schedule: Schedule) -> Iterator[Tensor]:
    for lengths in schedule:
        for length in lengths:
            states = advance(field, states, length, 1)
        yield states
