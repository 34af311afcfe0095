"""The paper's model (PHOENIX): free sum and product units, trained by Adam on single intervals.

dx/dt = rate * (baseline + W_out [W_sum s(x), prod (1 + s(x))^W_product] - x)
loss  = (1 - w) * forecast error + w * |W_out W_in - prior|^2
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.bulk.fitter import SampleFitter
from phoenix_cli.dataset.record import Dataset
from phoenix_cli.errors import InputError
from phoenix_cli.experiment.arms import Grouping
from phoenix_cli.genes.prior import confidences_of
from phoenix_cli.model import Model, Settings
from phoenix_cli.ode.dynamics import Dynamics
from phoenix_cli.ode.field import Field
from phoenix_cli.ode.solver import EqualSteps
from phoenix_cli.ode.terms import Hidden
from phoenix_cli.progress import OnRound
from phoenix_cli.tensors.adam import train
from phoenix_cli.tensors.device import on_device
from phoenix_cli.tensors.sparse import Sparse
from phoenix_cli.validation.verdict import FoldScores

PRIOR_WEIGHTS = (0.002, 0.02, 0.2)
FIRST_STEPS, MORE_STEPS, MOST_ROUNDS = 120, 80, 4
UNTUNED_ROUNDS = 2
WORTHWHILE = 0.98
FEWEST_UNITS, MOST_UNITS = 16, 80
FASTEST_RATE = 8.0  # per typical interval: a faster gene has settled by the next sample anyway
MOST_SOLVER_STEPS = 12
PENALTY = 3.0
INPUT_VARIANCE = 1 / 12  # the paper draws its random inputs uniformly from a range of width 1
LEARNING_RATES = {"common_rate": 0.07, "own_rate": 0.2, "level": 0.01, "output": 0.02}

Weights = dict[str, Tensor]


@dataclass(frozen=True)
class Recipe:
    prior_weight: float
    rounds: int

    @classmethod
    def untuned(cls, dataset: Dataset, prior_weight: float | None) -> "Recipe":
        weight = PRIOR_WEIGHTS[1] if prior_weight is None else prior_weight
        return cls(weight * (dataset.prior is not None), UNTUNED_ROUNDS)


class PaperTrainer:
    """Trains on the intervals among some samples. `measured` is x, with NaN where it is missing."""

    def __init__(
        self,
        dataset: Dataset,
        measured: Tensor,
        grouping: Grouping,
        rows: np.ndarray,
        on_step: OnRound,
    ) -> None:
        self.on_step, self.grouping = on_step, grouping.take(rows)
        self.observed, states = ~measured[:, rows].isnan(), measured[:, rows]
        self.states = torch.where(
            self.observed, states, states.nanmean(1, keepdim=True).nan_to_num(0.5)
        )
        self.varies = (self.states.amax(1) > self.states.amin(1)).float()
        self.before, self.after = _intervals(self.grouping)
        self.durations = self.grouping.times[self.after] - self.grouping.times[self.before]
        self.prior = None
        if (prior := dataset.prior) is not None:
            values = confidences_of(prior) * np.where(prior.signs < 0, -1, 1)
            self.prior = on_device(
                Sparse.of(prior.sources, prior.targets, values, len(states)), states.device
            )

    def keep(self, samples: np.ndarray) -> None:
        """Use only the intervals that end at these samples."""
        kept = samples[self.after]
        self.before, self.after, self.durations = (
            self.before[kept],
            self.after[kept],
            self.durations[kept],
        )

    def fit(self, recipe: Recipe, generator: np.random.Generator) -> Dynamics:
        weights = self.start(recipe.prior_weight, generator)
        for _ in range(recipe.rounds):
            weights = self.train(weights, recipe.prior_weight, generator)
        field = self._field(weights)
        assert field.hidden is not None
        hidden = Hidden(*(part.cpu().numpy() for part in vars(field.hidden).values()))
        rate, baseline = field.rate.cpu().numpy(), field.baseline.cpu().numpy()
        start = self.states[:, self.grouping.times == self.grouping.times.min()].mean(
            1, keepdim=True
        )
        responses = np.zeros((len(rate), 0), np.float32)
        return Dynamics(
            Field(rate, baseline, responses, hidden=hidden),
            starts=start.cpu().numpy(),
            start_of_arm=(0,) * len(self.grouping.arms),
        )

    def tune(
        self, held_out: "PaperTrainer", usual: Recipe, given: bool, generator: np.random.Generator
    ) -> Recipe:
        """Choose the prior's weight, unless it was `given`, and when to stop."""
        choices = PRIOR_WEIGHTS if usual.prior_weight and not given else (usual.prior_weight,)
        first = self.start(usual.prior_weight, generator)
        trials = [(self.train(first, weight, generator), weight) for weight in choices]
        weights, chosen = min(trials, key=lambda trial: held_out.error(trial[0]))
        error = held_out.error(weights)
        if error >= held_out.error(first):
            return Recipe(usual.prior_weight, 0)
        for rounds in range(1, MOST_ROUNDS):
            weights = self.train(weights, chosen, generator)
            if (later := held_out.error(weights)) >= WORTHWHILE * error:
                return Recipe(chosen, rounds)
            error = later
        return Recipe(chosen, MOST_ROUNDS)

    def start(self, prior_weight: float, generator: np.random.Generator) -> Weights:
        genes, samples = self.states.shape
        units = int(np.clip(min(genes // 5, samples), FEWEST_UNITS, MOST_UNITS))
        # Drawn for the genes in the order of their values, so that their names do not matter.
        order = self.states.double().sum(1).argsort(stable=True).argsort()
        drawn = self.states.new_tensor(generator.normal(0, 0.1, (4 * units, genes)))[:, order]
        sums, products = (drawn[: 2 * units] / math.sqrt(genes)).chunk(2)
        level = self.states.mean(1)
        weights = {
            "sums": sums,
            "products": products,
            "output": drawn[2 * units :].T.contiguous() / math.sqrt(units),
        }
        weights |= {"level": level, "common_rate": level.new_zeros(()), "own_rate": 0 * level}
        return self.train(weights, prior_weight, generator, FIRST_STEPS, 1.0)

    def train(
        self,
        weights: Weights,
        prior_weight: float,
        generator: np.random.Generator,
        steps: int = MORE_STEPS,
        pace: float = 0.7,
    ) -> Weights:
        genes, count = len(self.states), len(self.before)
        # Free units overshoot on few samples. Each adds up every gene, so its inputs move least.
        pace *= min(0.7, (count / 1000) ** 0.5)
        rates = {
            name: pace * rate
            for name, rate in (
                LEARNING_RATES | dict.fromkeys(("sums", "products"), 1.5 / genes)
            ).items()
        }

        def loss(weights: Weights) -> Tensor:
            field = self._field(weights)
            error = self._error(
                field,
                generator.choice(
                    count, min(count, int(np.clip(count / 4, 24, 128))), replace=False
                ),
            )
            squares = weights["own_rate"].square().sum() + PENALTY * sum(
                weights[name].square().sum() for name in ("sums", "products", "output")
            )
            # With the error standing in for the noise variance, this is the negative log posterior.
            data = genes * error + error.detach() / count * squares
            self.on_step()
            return (
                data
                if self.prior is None or not prior_weight
                else data.lerp(prior_loss(field, self.prior), prior_weight)
            )

        return train(weights, loss, rates, steps)

    @torch.no_grad()
    def error(self, weights: Weights) -> float:
        return float(self._error(self._field(weights), np.arange(len(self.before))))

    def _error(self, field: Field, intervals: np.ndarray) -> Tensor:
        durations, after = self.durations[intervals], self.after[intervals]
        forecasts = EqualSteps(max(1, durations.max(initial=0) / MOST_SOLVER_STEPS)).advance(
            lambda states, _: field.production(states),
            field.rate,
            self.states[:, self.before[intervals]],
            durations,
        )
        return ((forecasts - self.states[:, after]) * self.observed[:, after]).square().mean()

    def _field(self, weights: Weights) -> Field:
        """`level` is the production at the centre, whatever the other weights."""
        rate = (weights["common_rate"] + weights["own_rate"]).clamp(
            max=math.log(FASTEST_RATE)
        ).exp() * self.varies
        baseline = weights["level"] - weights["output"][:, len(weights["sums"]) :].sum(1)
        return Field(
            rate,
            baseline,
            None,
            hidden=Hidden(weights["sums"], weights["products"], weights["output"]),
        )


def prior_loss(field: Field, prior: Sparse) -> Tensor:
    """Return the expected squared gap between the linearised production and A u, over all genes.

    That is |W_out W_in - A|^2 up to a factor. Expanding the square needs only two small Gram
    matrices and the entries at the prior's edges, never genes x genes.
    """
    assert field.hidden is not None
    inputs, outputs = (
        torch.cat([field.hidden.sum_weight, field.hidden.product_weight]).T,
        field.hidden.output_weight,
    )
    squares = ((inputs.T @ inputs) * (outputs.T @ outputs)).sum()
    return (
        squares - 2 * ((prior @ outputs) * inputs).sum() + prior.values.square().sum()
    ) * INPUT_VARIANCE


def _intervals(grouping: Grouping) -> tuple[np.ndarray, np.ndarray]:
    """Any unpaired replicate may follow any other, so they are linked in their order."""
    previous, unpaired = grouping.previous.copy(), ~grouping.followed & np.isfinite(grouping.times)
    at = [
        np.flatnonzero(unpaired & (grouping.times == time))
        for time in np.unique(grouping.times[unpaired])
    ]
    for earlier, later in pairwise(at):
        previous[later] = np.resize(earlier, len(later))
    return previous[previous >= 0], np.flatnonzero(previous >= 0)


class PaperFitter(SampleFitter):
    def __init__(self, dataset: Dataset, settings: Settings, device: torch.device) -> None:
        super().__init__(dataset, settings, device)
        if (
            len(self.grouping.arms) > 1
            or self.grouping.perturbed.any()
            or np.isinf(self.grouping.times).any()
        ):
            raise InputError(
                "The paper's model knows no conditions, inputs, perturbations or steady states. "
                "Fit one arm with --condition NAME, or the whole experiment without --model paper."
            )
        self.usual = Recipe.untuned(dataset, settings.prior_weight)

    def rounds(self, number: int) -> int:
        steps = FIRST_STEPS + UNTUNED_ROUNDS * MORE_STEPS
        return steps if number or not self.folds else 3 * steps

    def whole(self, on_round: OnRound) -> Model:
        recipe, generator = self.usual, self.generator(0)
        if self.folds:
            held_out = self._trainer(np.arange(len(self.folding.fold)), on_round)
            held_out.keep(self.folding.fold == 0)
            given = self.settings.prior_weight is not None
            recipe = self._trainer(self.rows(1), on_round).tune(held_out, recipe, given, generator)
        return self._model(self._trainer(self.rows(0), on_round).fit(recipe, generator), recipe)

    def without_fold(self, number: int, on_round: OnRound) -> tuple[Model, FoldScores]:
        dynamics = self._trainer(self.rows(number), on_round).fit(
            self.usual, self.generator(number)
        )
        return self.scored(number, self._model(dynamics, self.usual))

    def _trainer(self, rows: np.ndarray, on_round: OnRound) -> PaperTrainer:
        return PaperTrainer(self.dataset, self.measured, self.grouping, rows, on_round)

    def _model(self, dynamics: Dynamics, recipe: Recipe) -> Model:
        assert dynamics.field.hidden is not None
        chosen = {
            "hidden_units": len(dynamics.field.hidden.sum_weight),
            "steps": FIRST_STEPS + recipe.rounds * MORE_STEPS,
            "prior_weight": recipe.prior_weight,
        }
        return self.model(dynamics, None, chosen)
