"""Influence: a sensitivity analysis of how much each gene changes all the others.

    influence_j = mean over genes g, times and starts of |x_g with j changed - x_g|

j's own term counts as 0. The change is a knock-out or, in the paper's score, a redraw of j's start:
a Monte Carlo estimate, by importance sampling on a Latin hypercube.
"""

import itertools
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from phoenix_cli.experiment.arms import Arm
from phoenix_cli.experiment.table import Perturbation
from phoenix_cli.model import Model
from phoenix_cli.ode.forecaster import Forecaster
from phoenix_cli.perturbation.manipulations import Manipulation, Mechanism
from phoenix_cli.perturbation.origins import (
    Origins,
    batch_width,
    batches,
    forecasters,
    observed_range,
)
from phoenix_cli.perturbation.screen import screen
from phoenix_cli.progress import OnRound, Progress, no_progress
from phoenix_cli.tensors.device import evenly_spaced
from phoenix_cli.validation.intervals import member_variance
from phoenix_cli.workers import most_workers, side_by_side

logger = logging.getLogger(__name__)

USUAL_STARTS = 8  # of knock-outs
LEAST_CHANGE = 1e-7  # float32 cannot tell a smaller change in x from none
PILOT_GENES, PILOT_STARTS = 16, 6
# Noise of this share of the spread between genes leaves a rank correlation of about 0.99.
NOISE_SHARE = 0.15
FEWEST_STARTS, MOST_REDRAWS = 4, 200  # the paper draws 200
# Small models get more starts than their ranking needs, up to this many genes x genes x starts.
CHEAP_WORK = 4e6


def influence_scores(
    model: Model,
    genes: np.ndarray,
    times: np.ndarray,
    arms: list[Arm],
    states: np.ndarray | None,
    starts: int | None,
    seed: int,
    device: torch.device,
    progress: Progress,
) -> np.ndarray:
    """Return the scores and their standard errors. `states` replace the arms' fitted starts."""
    redraws = not model.has_activities
    fits, scores = forecasters(model, device, members=not redraws), np.zeros((2, len(genes)))
    if not (acts := np.array(list(map(Mechanism(model).acts, genes.tolist())))).any():
        logger.warning("None of these genes has any effect on another in this model.")
    elif redraws:
        redrawing = Redrawing(model, fits[0], times, states, seed)
        scores[:, acts] = redrawing.scores(genes[acts], starts, progress)
    else:
        origins = Origins(arms)
        if states is not None:
            origins = Origins(arms * states.shape[1], states.repeat(len(arms), axis=1))
        origins = origins.at_most(starts or USUAL_STARTS, seed)
        scores[:, acts] = _knockout_scores(model, fits, genes[acts], times, origins, progress)
    return scores


def _knockout_scores(
    model: Model,
    fits: Sequence[Forecaster],
    genes: np.ndarray,
    times: np.ndarray,
    origins: Origins,
    progress: Progress,
) -> np.ndarray:
    """Return the mean absolute changes in x, and their jackknife standard errors."""
    done = itertools.count(1)

    def means(some: np.ndarray, on_gene: OnRound) -> np.ndarray:
        knockouts = [Manipulation((Perturbation(gene, "ko"),)) for gene in some.tolist()]
        found = np.empty((len(fits), len(some)))
        for block in screen(model, fits, origins, knockouts, times, absolute=True):
            block.estimates[:, :, *block.own] = 0
            found[:, block.numbers] = block.estimates.mean(axis=(1, 2), dtype=np.float64)
            for _ in block.numbers:
                on_gene()
        return found

    parts = np.array_split(genes, min(most_workers(), -(-len(genes) // batch_width(fits[0]))))
    jobs = [partial(means, part) for part in parts]
    estimates = np.hstack(
        [*side_by_side(jobs, lambda: progress("Perturbing", next(done), len(genes)))]
    )
    folds = len(fits) - 1
    errors = np.sqrt((folds - 1 if folds > 1 else np.nan) * member_variance(estimates))
    # A fit's random draws move single regulators' scores, which a mean over the fits steadies.
    scores = (estimates[0] + estimates[1:].mean(axis=0)) / 2 if folds else estimates[0]
    return np.stack([scores, errors])


@dataclass(frozen=True)
class Draws:
    """Starts and redrawn values, each genes x starts.

    A redrawn value is sampled in proportion to its distance from the start, since near ones change
    little. Dividing the change by `distances` and weighting it by `masses` undoes that.
    """

    starts: np.ndarray
    redrawn: np.ndarray
    distances: np.ndarray  # in units of the gene's range
    masses: np.ndarray  # the mean distance of a uniform redraw from this start


class Redrawing:
    """The paper's score. `states` is genes x states to start from, instead of uniform draws."""

    def __init__(
        self, model: Model, fit: Forecaster, times: np.ndarray, states: np.ndarray | None, seed: int
    ) -> None:
        self.model, self.fit, self.times, self.states, self.seed = model, fit, times, states, seed
        self.lowest, self.highest = observed_range(model)

    def scores(self, genes: np.ndarray, starts: int | None, progress: Progress) -> np.ndarray:
        """Return the genes' scores, and their standard errors from the draws.

        All genes get the same starts, so that a lucky draw lifts them all and keeps their order.
        """
        count = starts or self._starts_needed()
        logger.info("Redrawing each gene in %d starts.", count)
        draws, changes = self._draw(count), np.zeros((len(genes), count))
        if (varies := (self.highest > self.lowest)[genes]).any():
            changes[varies] = self._mean_changes(draws, genes[varies], progress)
        # The expected distance between start and redraw, in units of the gene's range.
        mass = 1 / 3 if self.states is None else self._masses(self.states)[1].mean(axis=1)[genes]
        scores = mass * _weighted_means(changes / draws.distances[genes], draws.masses[genes])
        if scores[0].max() < LEAST_CHANGE:
            logger.warning(
                "These genes have no effect, or by time %g the model has forgotten where they "
                "started: every score is at the level of rounding error. Try earlier --times.",
                self.times[0],
            )
        return scores

    def _draw(self, count: int) -> Draws:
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
        return Draws(starts, starts + widths * shifts, np.abs(shifts).clip(min=1e-6), masses)

    def _masses(self, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Integrate the distance from each start: down to the range's foot, and over the range."""
        widths = np.where(self.highest > self.lowest, self.highest - self.lowest, 1.0)
        places = (starts - self.lowest[:, None]) / widths[:, None]
        below = -places * np.abs(places) / 2
        return below, (1 - places) * np.abs(1 - places) / 2 - below

    def _mean_changes(self, draws: Draws, genes: np.ndarray, progress: Progress) -> np.ndarray:
        """Return, for `genes` x starts, the other genes' mean absolute change over the times."""
        fit, grid = self.fit, self.times / self.model.scaling.time_unit
        size, count = draws.starts.shape
        means = np.empty((len(genes), count))
        for numbers, runs in batches(len(genes), count, fit):
            own, columns = genes[numbers], np.arange(len(numbers))
            for run in runs:
                starts = draws.starts[:, run, None].repeat(len(own) + 1, axis=2).astype(np.float32)
                starts[own, :, columns + 1] = draws.redrawn[np.ix_(own, run)]
                start = Origins(fit.arms[:1] * starts[0].size, starts.reshape(size, -1)).start(fit)
                paths = fit.follow(start, grid).expression.unflatten(2, starts.shape[1:])
                changes = (paths[..., 1:] - paths[..., :1]).abs_().mean(0)
                changes[own, :, columns] = 0
                means[np.ix_(numbers, run)] = changes.mean(0).T.cpu().numpy()
            progress("Scoring genes", int(numbers[-1]) + 1, len(genes))
        return means

    def _starts_needed(self) -> int:
        """Return how many starts make the noise in a score small beside the spread between genes.

        The pilot does not depend on which genes are scored, so every shard makes the same choice.
        """
        pilot, draws = evenly_spaced(self.model.regulators, PILOT_GENES), self._draw(PILOT_STARTS)
        changes = self._mean_changes(draws, pilot, no_progress)
        slopes = (changes / draws.distances[pilot])[changes.mean(axis=1) > LEAST_CHANGE]
        needed = 0.0
        if len(slopes) > 1:
            means = slopes.mean(axis=1)
            # What a start does to all genes alike cannot reorder them.
            relative = slopes / means[:, None]
            noise = (relative / relative.mean(axis=0).clip(min=1e-9)).var(axis=1, ddof=1).mean()
            lower, upper = np.quantile(np.log(means), [0.25, 0.75])
            deviation = min(np.log(means).std(), (upper - lower) / 1.35)  # a normal's IQR
            needed = noise / (NOISE_SHARE * max(deviation, 1e-3)) ** 2
        cheap = CHEAP_WORK / len(self.model.genes) ** 2
        return int(np.clip(round(max(needed, cheap)), FEWEST_STARTS, MOST_REDRAWS))


def _stratified(generator: np.random.Generator, genes: int, count: int) -> np.ndarray:
    """Draw on 0..1, each gene once from each of `count` equal strata (a Latin hypercube)."""
    strata = generator.permuted(np.tile(np.arange(count), (genes, 1)), axis=1)
    return (strata + generator.random((genes, count))) / count


def _weighted_means(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return each row's weighted mean and its standard error, as if draws were not stratified."""
    count = values.shape[1]
    shares = weights / weights.sum(axis=1, keepdims=True)
    means = (shares * values).sum(axis=1)
    variances = np.square(shares * (values - means[:, None])).sum(axis=1) * count / (count - 1)
    return np.stack([means, np.sqrt(variances)])
