"""Train the landscape through the solver, until forecast cells X are distributed as Y, measured.

loss = 2 E|X - Y| - E|X - X'| + penalties          (the energy distance, less a constant)
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.cells.arm_effects import ArmEffects
from phoenix_cli.cells.field_assembly import activities_at
from phoenix_cli.cells.transport import Flow
from phoenix_cli.ode.field import Clamps, Field
from phoenix_cli.ode.forecaster import Intervention
from phoenix_cli.ode.landscape import Landscape
from phoenix_cli.ode.solver import EqualSteps
from phoenix_cli.ode.terms import saturated
from phoenix_cli.progress import OnRound
from phoenix_cli.tensors.adam import train

FOLLOWED_REGULATORS = 96  # the others are taken to be as the regions expect
CELLS_PER_STEP, ARMS_PER_STEP = 192, 4
FRESH_SHARE = 0.2  # of the forecast cells, that measured ones replace at each time
STEPS_PER_ROUND = 5
# Relative to the cells' extent, the first bias, the time span, and the extent again.
LEARNING_RATES = {"production": 0.015, "bias": 0.025, "growth": 0.02, "pushes": 0.02}
# The production rates stay near the transport's, which has the better velocities.
PRODUCTION_PENALTY, BIAS_PENALTY, GROWTH_PENALTY, PUSH_PENALTY = 0.2, 0.001, 0.02, 0.01


class Reduced:
    """The field on the landscape's axes and the followed regulators' genes, which make up a state.

    All genes share one rate, so those are a closed system, whose cost does not grow with the genes.
    """

    def __init__(self, field: Field, clamps: Clamps) -> None:
        whole, activity, direct = field.landscape, field.activity, field.direct
        assert whole is not None and activity is not None and direct is not None
        self.projection, self.axes = whole.projection, len(whole.projection)
        count = len(activity.genes)
        reach = torch.zeros_like(activity.floor)
        reach.index_add_(0, direct.gains.columns - count, direct.gains.values.abs())
        both = torch.stack([reach, whole.activity_weight.std(0)]) * (direct.highest - direct.lowest)
        worth = (both / (both.amax(1, keepdim=True) + 1e-9)).sum(0) + (clamps.kept < 1).any(1)
        self.followed = followed = worth.topk(min(count, FOLLOWED_REGULATORS)).indices
        self.genes, self.signs = activity.genes[followed], activity.mrna[followed, None]
        self.lowest, self.highest = direct.lowest[followed, None], direct.highest[followed, None]

        def by_edges(activities: Tensor) -> Tensor:
            return self.of(direct.gains @ (activities * direct.scale[:, None]).repeat(2, 1))

        states = whole.metacells.states
        places, others = self.projection @ states, activities_at(activity, states)
        self.blur = whole.regions(places, others)
        others[followed] = 0
        # What the others say of the region, the places say in their stead.
        design = torch.cat([places, torch.ones_like(places[:1])])
        instead = whole.activity_weight @ others @ torch.linalg.pinv(design)
        output = self.of(whole.output_weight)
        output[:, : -self.axes] += by_edges(others) + self.of(field.baseline[:, None])
        self.landscape = replace(
            whole,
            region_weight=whole.region_weight + instead[:, :-1],
            activity_weight=whole.activity_weight[:, followed],
            region_level=whole.region_level + instead[:, -1],
            priming=whole.priming[followed],
            output_weight=output,
            metacells=replace(whole.metacells, states=self.of(states)),
        )
        one_hot = torch.arange(count, device=reach.device)[:, None] == followed
        self.gains = by_edges(one_hot.float())
        self.rates = field.rate[:1].expand(len(output))

    def of(self, rows: Tensor) -> Tensor:
        """Reduce genes x columns."""
        return torch.cat([self.projection @ rows, rows[self.genes]])

    def activities(self, states: Tensor) -> Tensor:
        return self.signs * saturated(states[self.axes :])

    def production(
        self, moved: Landscape, states: Tensor, pushes: Tensor, clamps: Clamps | None
    ) -> Tensor:
        """`moved` is its landscape as trained so far. `clamps` are of the followed regulators."""
        activities = free = self.activities(states)
        if clamps is not None:
            activities = torch.addcmul(clamps.added, clamps.kept, free)
        production = moved.value(states[: self.axes], free, activities, pushes)
        return production.addmm(self.gains, activities.clamp(self.lowest, self.highest))


class Matching:
    """Each step forecasts some cells of a few arms from the first time through all others."""

    def __init__(self, field: Field, flow: Flow, effects: ArmEffects) -> None:
        assert field.landscape is not None
        sample, forecaster = effects.sample, effects.forecaster(field)
        self.field, self.landscape, self.generator = field, field.landscape, sample.generator
        self.clamps, _ = forecaster.clamps(forecaster.arms, [Intervention()] * len(forecaster.arms))
        self.reduced = Reduced(field, self.clamps)
        states, deviations, _ = self.landscape.read(sample.values)
        projection, lasting = self.landscape.projection, self.landscape.metacells.lasting[:, None]
        self.states, self.offsets = self.reduced.of(states), projection @ (lasting * deviations)
        self.noise = projection @ ((1 - lasting**2).sqrt() * deviations)
        self.measured = projection @ (states + deviations)
        self.extent = float(self.measured.var(1).sum().sqrt()) + 1e-6
        self.times = np.unique(sample.times)
        self.arms, sizes = np.unique(sample.arm[sample.times > self.times[0]], return_counts=True)
        self.odds = sizes / sizes.sum()
        self.features = {arm: effects.features(forecaster, arm, self.times) for arm in self.arms}
        self.cells = {arm: flow.populations(arm) for arm in self.arms}

    def trained(self, steps: int, on_round: OnRound) -> Field:
        landscape, done = self.landscape, iter(range(1, steps + 1))

        def loss(weights: dict[str, Tensor]) -> Tensor:
            if next(done) % STEPS_PER_ROUND == 0:
                on_round()
            return self._distance(weights) / self.extent + self._penalty(weights)

        first = {
            "production": torch.zeros_like(landscape.region_weight.T).contiguous(),
            "bias": torch.zeros_like(landscape.bias_weight),
            "growth": landscape.growth,
            "pushes": landscape.responses,
        }
        found = train(first, loss, LEARNING_RATES, steps)
        landscape = replace(
            landscape.moved(self._production_changes(found)),
            responses=self.extent * found["pushes"],
            bias_weight=self._bias(found),
            growth=self._growth(found),
        )
        return replace(self.field, landscape=landscape)

    def _production_changes(self, weights: dict[str, Tensor]) -> Tensor:
        return self.extent * weights["production"] @ self.reduced.blur

    def _bias(self, weights: dict[str, Tensor]) -> Tensor:
        return self.landscape.bias_weight.addmm(weights["bias"], self.landscape.bias_weight)

    def _growth(self, weights: dict[str, Tensor]) -> Tensor:
        return weights["growth"] @ self.reduced.blur / float(np.ptp(self.times))

    def _penalty(self, weights: dict[str, Tensor]) -> Tensor:
        return (
            PRODUCTION_PENALTY * weights["production"].square().sum(0).mean()
            + BIAS_PENALTY * weights["bias"].square().sum(0).mean()
            + GROWTH_PENALTY * weights["growth"].square().mean()
            + PUSH_PENALTY * weights["pushes"].square().sum() / len(self.arms)
        )

    def _distance(self, weights: dict[str, Tensor]) -> Tensor:
        count = min(ARMS_PER_STEP, len(self.arms))
        arms = self.generator.choice(self.arms, count, replace=False, p=self.odds)
        each = round(CELLS_PER_STEP / count**0.7)
        moved = self.reduced.landscape.moved(self._production_changes(weights))
        system, growth = self.reduced, self._growth(weights)
        axes, clamps = system.axes, self._clamps(arms.repeat(each))
        features = torch.stack([self.features[arm] for arm in arms], 2)
        by_arm = (self.extent * weights["pushes"] @ features).repeat_interleave(each, 2)

        def growing(now: Tensor) -> Tensor:
            return growth @ moved.regions(now[:axes], system.activities(now))

        cells = self._draw(arms, 0, each)
        states, offsets = self.states[:, cells], self.offsets[:, cells]
        grown, compared = states.new_zeros(len(cells)), []
        for step, (before, after) in enumerate(pairwise(self.times.tolist()), 1):
            pushes = by_arm[step - 1 : step + 1].mean(0).addmm(self._bias(weights), offsets)

            def production(now: Tensor, share: float, pushes: Tensor = pushes) -> Tensor:
                return system.production(moved, now, pushes, clamps)

            earlier, wait = states, after - before
            states = EqualSteps().advance(production, system.rates, states, np.array([wait]))
            grown = grown + growing((earlier + states) / 2) * wait
            cells = self._draw(arms, step, each)
            seen = [len(self.cells[arm][step]) > 0 for arm in arms]
            forecast = states[:axes] + offsets + self.noise[:, self._draw(arms, step, each)]
            sets = torch.cat([forecast, self.measured[:, cells], grown[None]])
            compared.append(sets.T.view(count, each, -1)[seen])
            # Training on whole trajectories alone would leave the late regions untrained at first.
            drawn = np.outer(seen, self.generator.random(each) < FRESH_SHARE).ravel()
            fresh = torch.from_numpy(drawn).to(states.device)
            states = self.states[:, cells].where(fresh, states)
            offsets = self.offsets[:, cells].where(fresh, offsets)
            grown = grown.mean().where(fresh, grown)
        forecast, measured, grown = torch.cat(compared).split([axes, axes, 1], 2)
        return energy_distances(forecast, measured, grown[..., 0].softmax(1)).mean()

    def _clamps(self, arms: np.ndarray) -> Clamps | None:
        kept, added = (part[self.reduced.followed][:, arms] for part in self.clamps[:2])
        return Clamps(kept, added, self.clamps.held) if (kept < 1).any() else None

    def _draw(self, arms: np.ndarray, step: int, each: int) -> np.ndarray:
        """An arm that was not sampled then gets cells that nothing is compared with."""
        pools = (self.cells[arm][step if len(self.cells[arm][step]) else 0] for arm in arms)
        return np.concatenate([self.generator.choice(pool, each) for pool in pools])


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
