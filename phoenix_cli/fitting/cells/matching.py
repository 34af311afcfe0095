"""Train the landscape through the solver, until forecast cells are distributed as measured ones."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.core.field import Clamps, Field
from phoenix_cli.core.solver import EqualSteps
from phoenix_cli.core.training import train
from phoenix_cli.fitting.cells.distances import energy_distances
from phoenix_cli.fitting.cells.reduced import Reduced
from phoenix_cli.fitting.cells.sample import Sample

CELLS_PER_STEP, ARMS_PER_STEP = 192, 4
FRESH_SHARE = 0.2  # of the forecast cells, that measured ones replace at each time
STEPS_PER_ROUND = 5
# Relative to the cells' spread, the first bias, the length of the course, and the spread again.
RATES = {"goals": 0.015, "bias": 0.025, "growth": 0.02, "pushes": 0.02}
# The goals stay near the transport's, which has the better velocities.
GOAL_PENALTY, BIAS_PENALTY, GROWTH_PENALTY, PUSH_PENALTY = 0.2, 0.001, 0.02, 0.01

Features = Callable[[int, np.ndarray], np.ndarray]
"""Takes an arm's number and times, and returns times x features."""


class Matching:
    """Each step forecasts some cells of a few arms from the first time through all others."""

    def __init__(
        self,
        field: Field,
        sample: Sample,
        populations: Callable[[int], list[np.ndarray]],
        features: Features,
        clamps: Clamps,
        generator: np.random.Generator,
    ) -> None:
        """`populations` gives an arm's cells at each time. `clamps` have a column for each arm."""
        assert field.landscape is not None
        self.field, self.landscape, self.generator = field, field.landscape, generator
        self.reduced, self.clamps = Reduced(field, clamps), clamps
        states, deviations, _ = self.landscape.read(sample.values)
        projection, lasting = self.landscape.projection, self.landscape.metacells.lasting[:, None]
        self.states, self.offsets = self.reduced.of(states), projection @ (lasting * deviations)
        self.noise = projection @ ((1 - lasting**2).sqrt() * deviations)
        self.measured = projection @ (states + deviations)
        self.extent = float(self.measured.var(1).sum().sqrt()) + 1e-6
        self.times = np.unique(sample.times)
        self.arms, sizes = np.unique(sample.arm[sample.times > self.times[0]], return_counts=True)
        self.odds = sizes / sizes.sum()
        self.features = {arm: sample.tensor(features(arm, self.times)) for arm in self.arms}
        self.cells = {arm: populations(arm) for arm in self.arms}

    def trained(self, steps: int, on_round: Callable[[], None]) -> Field:
        landscape, done = self.landscape, iter(range(1, steps + 1))

        def loss(weights: dict[str, Tensor]) -> Tensor:
            if next(done) % STEPS_PER_ROUND == 0:
                on_round()
            return self._distance(weights) / self.extent + self._penalty(weights)

        first = {
            "goals": torch.zeros_like(landscape.region_weight.T).contiguous(),
            "bias": torch.zeros_like(landscape.bias_weight),
            "growth": landscape.growth,
            "pushes": landscape.responses,
        }
        found = train(first, loss, RATES, steps)
        landscape = replace(
            landscape.moved(self._goal_changes(found)),
            responses=self.extent * found["pushes"],
            bias_weight=self._bias(found),
            growth=self._growth(found),
        )
        return replace(self.field, landscape=landscape)

    def _goal_changes(self, weights: dict[str, Tensor]) -> Tensor:
        return self.extent * weights["goals"] @ self.reduced.blur

    def _bias(self, weights: dict[str, Tensor]) -> Tensor:
        return self.landscape.bias_weight.addmm(weights["bias"], self.landscape.bias_weight)

    def _growth(self, weights: dict[str, Tensor]) -> Tensor:
        return weights["growth"] @ self.reduced.blur / float(np.ptp(self.times))

    def _penalty(self, weights: dict[str, Tensor]) -> Tensor:
        return (
            GOAL_PENALTY * weights["goals"].square().sum(0).mean()
            + BIAS_PENALTY * weights["bias"].square().sum(0).mean()
            + GROWTH_PENALTY * weights["growth"].square().mean()
            + PUSH_PENALTY * weights["pushes"].square().sum() / len(self.arms)
        )

    def _distance(self, weights: dict[str, Tensor]) -> Tensor:
        count = min(ARMS_PER_STEP, len(self.arms))
        arms = self.generator.choice(self.arms, count, replace=False, p=self.odds)
        each = round(CELLS_PER_STEP / count**0.7)
        system, growth = self.reduced.with_goals(self._goal_changes(weights)), self._growth(weights)
        axes, clamps = system.axes, self._clamps(arms.repeat(each))
        features = torch.stack([self.features[arm] for arm in arms], 2)
        by_arm = (self.extent * weights["pushes"] @ features).repeat_interleave(each, 2)

        def growing(now: Tensor) -> Tensor:
            return growth @ system.landscape.regions(now[:axes], system.activities(now))

        cells = self._draw(arms, 0, each)
        states, offsets = self.states[:, cells], self.offsets[:, cells]
        grown, compared = states.new_zeros(len(cells)), []
        for step, (before, after) in enumerate(pairwise(self.times.tolist()), 1):
            pushes = by_arm[step - 1 : step + 1].mean(0).addmm(self._bias(weights), offsets)

            def goals(now: Tensor, share: float, pushes: Tensor = pushes) -> Tensor:
                return system.goals(now, pushes, clamps)

            earlier = states
            states = EqualSteps().advance(goals, system.rates, states, np.array([after - before]))
            grown = grown + growing((earlier + states) / 2) * (after - before)
            cells, seen = (
                self._draw(arms, step, each),
                [len(self.cells[arm][step]) > 0 for arm in arms],
            )
            forecast = states[:axes] + offsets + self.noise[:, self._draw(arms, step, each)]
            sets = torch.cat([forecast, self.measured[:, cells], grown[None]]).T.view(
                count, each, -1
            )
            compared.append(sets[seen])
            # Training on whole courses alone would leave the late regions untrained at first.
            drawn = np.outer(seen, self.generator.random(each) < FRESH_SHARE).ravel()
            fresh = torch.from_numpy(drawn).to(states.device)
            states = self.states[:, cells].where(fresh, states)
            offsets, grown = (
                self.offsets[:, cells].where(fresh, offsets),
                grown.mean().where(fresh, grown),
            )
        forecast, measured, grown = torch.cat(compared).split([axes, axes, 1], 2)
        return energy_distances(forecast, measured, grown[..., 0].softmax(1)).mean()

    def _clamps(self, arms: np.ndarray) -> Clamps | None:
        kept, added = (part[self.reduced.followed][:, arms] for part in self.clamps[:2])
        return Clamps(kept, added, self.clamps.held) if (kept < 1).any() else None

    def _draw(self, arms: np.ndarray, step: int, each: int) -> np.ndarray:
        """An arm that was not sampled then gets cells that nothing is compared with."""
        pools = (self.cells[arm][step if len(self.cells[arm][step]) else 0] for arm in arms)
        return np.concatenate([self.generator.choice(pool, each) for pool in pools])
