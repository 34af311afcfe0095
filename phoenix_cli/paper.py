"""The paper's model (PHOENIX): free sum and product units, trained by Adam on single intervals.

dx/dt = rate * (baseline + W_out [W_sum s(x), prod (1 + s(x))^W_product] - x)
loss  = (1 - w) * forecast error + w * |W_out W_in - prior|^2
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.bulk.fitter import SampleFitter
from phoenix_cli.dataset.record import Dataset
from phoenix_cli.errors import InputError
from phoenix_cli.experiment.arms import Grouping
from phoenix_cli.expression.transform import CENTRE
from phoenix_cli.genes.prior import confidences_of
from phoenix_cli.model import Model, Settings
from phoenix_cli.ode.dynamics import Dynamics
from phoenix_cli.ode.field import Field
from phoenix_cli.ode.solver import EqualSteps
from phoenix_cli.ode.terms import Hidden
from phoenix_cli.progress import OnRound
from phoenix_cli.tensors.adam import train
from phoenix_cli.tensors.device import on_device, on_host
from phoenix_cli.tensors.sparse import Sparse
from phoenix_cli.validation.verdict import FoldScores

PRIOR_WEIGHTS = (0.002, 0.02, 0.2)
FIRST_STEPS, MORE_STEPS, MOST_ROUNDS = 120, 80, 4
UNTUNED_ROUNDS = 2
WORTHWHILE = 0.98  # another round must leave less than this share of the held-out error
FEWEST_UNITS, MOST_UNITS = 16, 80
FASTEST_RATE = 8.0  # per typical interval: a faster gene has settled by the next sample anyway
MOST_SOLVER_STEPS = 12
PENALTY = 3.0  # the prior precision of the units' weights
INPUT_VARIANCE = 1 / 12  # the paper draws its random inputs uniformly from a range of width 1
LEARNING_RATES = {"common_rate": 0.07, "own_rate": 0.2, "level": 0.01, "output": 0.02}

Weights = dict[str, Tensor]


@dataclass(frozen=True)
class Recipe:
    prior_weight: float
    rounds: int  # of MORE_STEPS each, after the FIRST_STEPS


class PaperTrainer:
    """Trains on the intervals among the samples of one of a fitter's fits."""

    def __init__(
        self, fitter: SampleFitter, number: int, generator: np.random.Generator, on_step: OnRound
    ) -> None:
        self.generator, self.on_step = generator, on_step
        rows = fitter.rows(number)
        self.grouping, states = fitter.grouping.take(rows), fitter.measured[:, rows]
        self.observed = ~states.isnan()
        means = states.nanmean(1, keepdim=True).nan_to_num(CENTRE)
        self.states = torch.where(self.observed, states, means)
        self.varies = (self.states.amax(1) > self.states.amin(1)).float()
        self.before, self.after = _intervals(self.grouping)
        self.durations = self.grouping.times[self.after] - self.grouping.times[self.before]
        self.prior = None
        if (prior := fitter.dataset.prior) is not None:
            values = confidences_of(prior) * np.where(prior.signs < 0, -1, 1)
            matrix = Sparse.of(prior.sources, prior.targets, values, len(states))
            self.prior = on_device(matrix, states.device)

    def fit(self, recipe: Recipe) -> Dynamics:
        weights = self._start(recipe.prior_weight)
        for _ in range(recipe.rounds):
            weights = self._train(weights, recipe.prior_weight)
        responses = np.zeros((len(self.states), 0), np.float32)
        field = replace(on_host(self._field(weights)), responses=responses)
        times, arms = self.grouping.times, len(self.grouping.arms)
        start = self.states[:, times == times.min()].mean(1, keepdim=True)
        return Dynamics(field, starts=start.cpu().numpy(), start_of_arm=(0,) * arms)

    def tune(self, held_out: Callable[[Weights], float], usual: Recipe, given: bool) -> Recipe:
        """By the `held_out` error, choose the prior's weight unless `given`, and when to stop."""
        choices = PRIOR_WEIGHTS if usual.prior_weight and not given else (usual.prior_weight,)
        first = self._start(usual.prior_weight)
        trials = [(self._train(first, weight), weight) for weight in choices]
        weights, chosen = min(trials, key=lambda trial: held_out(trial[0]))
        error = held_out(weights)
        if error >= held_out(first):
            return Recipe(usual.prior_weight, 0)
        for rounds in range(1, MOST_ROUNDS):
            weights = self._train(weights, chosen)
            if (later := held_out(weights)) >= WORTHWHILE * error:
                return Recipe(chosen, rounds)
            error = later
        return Recipe(chosen, MOST_ROUNDS)

    @torch.no_grad()
    def error(self, weights: Weights, ends: np.ndarray) -> float:
        """Return the error over the intervals that end at the marked samples."""
        return float(self._error(self._field(weights), np.flatnonzero(ends[self.after])))

    def _start(self, prior_weight: float) -> Weights:
        genes, samples = self.states.shape
        units = int(np.clip(min(genes // 5, samples), FEWEST_UNITS, MOST_UNITS))
        # Drawn for the genes in the order of their values, so that their names do not matter.
        order = self.states.double().sum(1).argsort(stable=True).argsort()
        drawn = self.states.new_tensor(self.generator.normal(0, 0.1, (4 * units, genes)))[:, order]
        sums, products = (drawn[: 2 * units] / math.sqrt(genes)).chunk(2)
        output = drawn[2 * units :].T.contiguous() / math.sqrt(units)
        level = self.states.mean(1)
        weights = {"sums": sums, "products": products, "output": output, "level": level}
        weights |= {"common_rate": level.new_zeros(()), "own_rate": 0 * level}
        return self._train(weights, prior_weight, FIRST_STEPS, 1.0)

    def _train(
        self, weights: Weights, prior_weight: float, steps: int = MORE_STEPS, pace: float = 0.7
    ) -> Weights:
        genes, count = len(self.states), len(self.before)
        batch = min(count, int(np.clip(count / 4, 24, 128)))
        # Free units overshoot on few samples. Each adds up every gene, so its inputs move least.
        pace *= min(0.7, (count / 1000) ** 0.5)
        rates = LEARNING_RATES | dict.fromkeys(("sums", "products"), 1.5 / genes)

        def loss(weights: Weights) -> Tensor:
            field = self._field(weights)
            error = self._error(field, self.generator.choice(count, batch, replace=False))
            of_rates = weights["own_rate"].square().sum()
            of_units = sum(weights[name].square().sum() for name in ("sums", "products", "output"))
            # With the error standing in for the noise variance, this is the negative log posterior.
            data = genes * error + error.detach() / count * (of_rates + PENALTY * of_units)
            self.on_step()
            if self.prior is None or not prior_weight:
                return data
            return data.lerp(prior_loss(field, self.prior), prior_weight)

        return train(weights, loss, {name: pace * rate for name, rate in rates.items()}, steps)

    def _error(self, field: Field, intervals: np.ndarray) -> Tensor:
        durations, after = self.durations[intervals], self.after[intervals]
        solver = EqualSteps(max(1, durations.max(initial=0) / MOST_SOLVER_STEPS))
        starts = self.states[:, self.before[intervals]]
        forecasts = solver.advance(lambda x, _: field.production(x), field.rate, starts, durations)
        return ((forecasts - self.states[:, after]) * self.observed[:, after]).square().mean()

    def _field(self, weights: Weights) -> Field:
        """`level` is the production rate at the centre, whatever the other weights."""
        log_rate = (weights["common_rate"] + weights["own_rate"]).clamp(max=math.log(FASTEST_RATE))
        baseline = weights["level"] - weights["output"][:, len(weights["sums"]) :].sum(1)
        hidden = Hidden(weights["sums"], weights["products"], weights["output"])
        return Field(log_rate.exp() * self.varies, baseline, None, hidden=hidden)


def prior_loss(field: Field, prior: Sparse) -> Tensor:
    """Return the expected squared gap between the linearised production and A u, over all genes.

    That is |W_out W_in - A|^2 up to a factor. Expanding the square needs only two small Gram
    matrices and the entries at the prior's edges, never genes x genes.
    """
    assert field.hidden is not None
    inputs = torch.cat([field.hidden.sum_weight, field.hidden.product_weight]).T
    outputs = field.hidden.output_weight
    squares = ((inputs.T @ inputs) * (outputs.T @ outputs)).sum()
    matches = ((prior @ outputs) * inputs).sum()
    return (squares - 2 * matches + prior.values.square().sum()) * INPUT_VARIANCE


def _intervals(grouping: Grouping) -> tuple[np.ndarray, np.ndarray]:
    """Any unpaired replicate may follow any other, so they are linked in their order."""
    previous, unpaired = grouping.previous.copy(), ~grouping.followed & np.isfinite(grouping.times)
    times = np.unique(grouping.times[unpaired])
    at = [np.flatnonzero(unpaired & (grouping.times == time)) for time in times]
    for earlier, later in pairwise(at):
        previous[later] = np.resize(earlier, len(later))
    return previous[previous >= 0], np.flatnonzero(previous >= 0)


class PaperFitter(SampleFitter):
    def __init__(self, dataset: Dataset, settings: Settings, device: torch.device) -> None:
        super().__init__(dataset, settings, device)
        grouping = self.grouping
        if len(grouping.arms) > 1 or grouping.perturbed.any() or np.isinf(grouping.times).any():
            raise InputError(
                "The paper's model knows no conditions, inputs, perturbations or steady states. "
                "Fit one arm with --condition NAME, or the whole experiment without --model paper."
            )
        weight = PRIOR_WEIGHTS[1] if settings.prior_weight is None else settings.prior_weight
        self.usual = Recipe(weight * (dataset.prior is not None), UNTUNED_ROUNDS)

    def rounds(self, number: int) -> int:
        steps = FIRST_STEPS + UNTUNED_ROUNDS * MORE_STEPS
        return steps if number or not self.folds else 3 * steps

    def whole(self, on_round: OnRound) -> Model:
        recipe, generator = self.usual, self.generator(0)
        trainer = PaperTrainer(self, 0, generator, on_round)
        if self.folds:
            held_out = partial(trainer.error, ends=self.folding.fold == 0)
            given = self.settings.prior_weight is not None
            recipe = PaperTrainer(self, 1, generator, on_round).tune(held_out, recipe, given)
        return self._model(trainer.fit(recipe), recipe)

    def without_fold(self, number: int, on_round: OnRound) -> tuple[Model, FoldScores]:
        dynamics = PaperTrainer(self, number, self.generator(number), on_round).fit(self.usual)
        return self.scored(number, self._model(dynamics, self.usual))

    def _model(self, dynamics: Dynamics, recipe: Recipe) -> Model:
        assert dynamics.field.hidden is not None
        chosen = {
            "hidden_units": len(dynamics.field.hidden.sum_weight),
            "steps": FIRST_STEPS + recipe.rounds * MORE_STEPS,
            "prior_weight": recipe.prior_weight,
        }
        return self.model(dynamics, None, chosen)
