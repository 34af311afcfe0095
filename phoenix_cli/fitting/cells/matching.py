"""Train the landscape through the solver, until forecast cells are distributed as measured ones.

All genes share one rate, so the landscape's axes and the regulators' genes form a closed system.
Training solves only that, and its cost does not depend on the number of genes or of cells.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.core.field import Clamps, Field
from phoenix_cli.core.solver import advance
from phoenix_cli.core.terms.activity import saturated
from phoenix_cli.core.terms.landscape import STEERING, STEP_LENGTH
from phoenix_cli.core.training import train
from phoenix_cli.fitting.cells.distances import energy_distances
from phoenix_cli.fitting.cells.sample import Sample
from phoenix_cli.fitting.cells.transport import earliest_cells

CELLS_PER_STEP, ARMS_PER_STEP = 192, 4
FRESH_SHARE = 0.2  # of the forecast cells, that measured ones replace at each time
MOST_REGULATORS = 128  # whose edges are followed; the others' are taken as the regions expect
GOAL_RATE, BIAS_RATE, GROWTH_RATE, PUSH_RATE = 0.03, 0.03, 0.02, 0.01
GOAL_PENALTY, BIAS_PENALTY, GROWTH_PENALTY, PUSH_PENALTY = 0.01, 0.001, 0.02, 0.01

Features = Callable[[int, np.ndarray], np.ndarray]
"""Takes an arm's number and times, and returns times x features."""


def match_distributions(
    field: Field,
    sample: Sample,
    features: Features,
    clamps: Clamps,
    steps: int,
    generator: np.random.Generator,
    on_step: Callable[[], None],
) -> Field:
    """`clamps` have a column for each arm."""
    matching, landscape = _Matching(field, sample, features, clamps, generator), field.landscape
    assert landscape is not None

    def loss(weights: dict[str, Tensor]) -> Tensor:
        on_step()
        return matching.loss(weights)

    axes = len(landscape.projection)
    first = {
        "goals": landscape.growth.new_zeros(axes, len(landscape.growth)),
        "bias": landscape.bias_weight,
        "growth": landscape.growth,
        "pushes": landscape.responses,
    }
    rates = {"goals": GOAL_RATE, "bias": BIAS_RATE, "growth": GROWTH_RATE, "pushes": PUSH_RATE}
    found = train(first, loss, rates, steps)
    goals, lift = landscape.output_weight.tensor_split([-axes], 1)
    trained = replace(
        landscape,
        output_weight=torch.cat([goals + lift @ matching.goal_changes(found), lift], 1),
        responses=found["pushes"] * matching.extent,
        bias_weight=found["bias"],
        growth=matching.growth(found),
    )
    return replace(field, landscape=trained)


class _Matching:
    """A reduced state is a cell's place on the axes, and then its regulators' genes."""

    def __init__(
        self,
        field: Field,
        sample: Sample,
        features: Features,
        clamps: Clamps,
        generator: np.random.Generator,
    ) -> None:
        landscape, activity, direct = field.landscape, field.activity, field.direct
        assert landscape is not None and activity is not None and direct is not None
        self.landscape, self.generator, self.axes = landscape, generator, len(landscape.projection)
        count, lasting = len(activity.genes), landscape.metacells.lasting[:, None]
        sources = direct.gains.columns - count
        reach = torch.zeros_like(activity.floor).index_add_(0, sources, direct.gains.values.abs())
        reach *= (activity.ceiling - activity.floor) * (1 + 1e3 * (clamps.kept < 1).any(1))
        steering = landscape.activity_weight.std(0) * (activity.ceiling - activity.floor)
        reach = reach / (reach.max() + 1e-9) + steering / (steering.max() + 1e-9)
        followed = reach.topk(int((reach > 0).sum().clamp(max=MOST_REGULATORS))).indices
        self.genes = activity.genes[followed]
        self.signs, self.floor, self.ceiling = (
            each[followed, None] for each in (activity.mrna, activity.floor, activity.ceiling)
        )
        self.kept, self.added = clamps.kept[followed], clamps.added[followed]

        def edges_of(activities: Tensor) -> Tensor:
            scaled = activities * direct.scale[:, None]
            return self.reduced(direct.gains @ torch.cat([scaled, scaled]))

        others = activity.mrna[:, None] * saturated(landscape.metacells.states[activity.genes])
        places = landscape.projection @ landscape.metacells.states
        self.smoothing = landscape.regions(places, others)
        others[followed] = 0
        # What the regulators that are not followed say of the region, the places say in their stead.
        design = torch.cat([places, torch.ones_like(places[:1])]).T
        instead = landscape.activity_weight @ others @ torch.linalg.pinv(design).T
        self.landscape = replace(
            landscape,
            region_weight=landscape.region_weight + instead[:, :-1],
            activity_weight=landscape.activity_weight[:, followed],
            region_level=landscape.region_level + instead[:, -1],
        )
        self.output = self.reduced(landscape.output_weight)
        self.output[:, : -self.axes] += edges_of(others) + self.reduced(field.baseline[:, None])
        picks = (torch.arange(count, device=sample.device)[:, None] == followed).float()
        self.gains = edges_of(picks) if len(followed) else self.output[:, :0]
        self.rate = float(field.rate[0])
        self.rates = field.rate.new_full((len(self.output),), self.rate)

        states, deviations, _ = landscape.read(sample.values)
        self.states = self.reduced(states)
        self.offsets = landscape.projection @ (lasting * deviations)
        self.noise = landscape.projection @ ((1 - lasting**2).sqrt() * deviations)
        self.measured = self.states[: self.axes] + landscape.projection @ deviations
        self.extent = float(self.measured.var(1).sum().sqrt())

        self.times, self.arms = (
            np.unique(sample.times),
            np.unique(sample.arm[sample.times > sample.times.min()]),
        )
        self.cells = {
            (arm, step): cells
            for arm in self.arms
            for step, time in enumerate(self.times)
            if len(
                cells := np.flatnonzero((sample.arm == arm) & (sample.times == time))
                if step
                else earliest_cells(sample, arm)
            )
        }
        self.sizes = np.bincount(sample.arm)[self.arms]
        self.features = {arm: sample.tensor(features(arm, self.times)) for arm in self.arms}

    def reduced(self, rows: Tensor) -> Tensor:
        return torch.cat([self.landscape.projection @ rows, rows[self.genes]])

    def goal_changes(self, weights: dict[str, Tensor]) -> Tensor:
        return self.extent * weights["goals"] @ self.smoothing

    def growth(self, weights: dict[str, Tensor]) -> Tensor:
        return weights["growth"] @ self.smoothing / float(np.ptp(self.times))

    def loss(self, weights: dict[str, Tensor]) -> Tensor:
        generator, axes, landscape = self.generator, self.axes, self.landscape
        arms = generator.choice(
            self.arms,
            min(ARMS_PER_STEP, len(self.arms)),
            replace=False,
            p=self.sizes / self.sizes.sum(),
        )
        each = round(CELLS_PER_STEP / len(arms) ** 0.7)
        lift = self.output[:, -axes:]
        output = self.output[:, :-axes] + lift @ self.goal_changes(weights)
        output, growth = torch.cat([output, self.gains], 1), self.growth(weights)
        columns = torch.from_numpy(np.repeat(arms, each)).to(lift.device)
        kept, added = self.kept[:, columns] * self.signs, self.added[:, columns]
        steered = self.signs.lerp(kept, STEERING), STEERING * added
        features = torch.stack([self.features[arm] for arm in arms], 2)
        by_arm = (lift @ weights["pushes"] * self.extent @ features).repeat_interleave(each, 2)

        def draw(step: int) -> tuple[Tensor, np.ndarray]:
            seen = np.array([(arm, step) in self.cells for arm in arms])
            pools = [self.cells[arm, step * known] for arm, known in zip(arms, seen, strict=True)]
            cells = np.concatenate(
                [pool[generator.integers(len(pool), size=each)] for pool in pools]
            )
            return torch.from_numpy(cells).to(lift.device), seen

        cells, _ = draw(0)
        states, offsets = self.states[:, cells], self.offsets[:, cells]
        log_weights, compared = states.new_zeros(len(cells)), []

        def units(now: Tensor) -> tuple[Tensor, Tensor]:
            own = saturated(now[axes:])
            regions = landscape.regions(now[:axes], torch.addcmul(steered[1], steered[0], own))
            return regions, torch.addcmul(added, kept, own).clamp(self.floor, self.ceiling)

        growing = growth @ units(states)[0]
        for step, (before, after) in enumerate(pairwise(self.times), 1):
            pushes = torch.addmm(
                (by_arm[step - 1] + by_arm[step]) / 2, lift @ weights["bias"], offsets
            )

            def goals(now: Tensor, share: float, pushes: Tensor = pushes) -> Tensor:
                return torch.addmm(pushes, output, torch.cat(units(now)))

            count = int(np.ceil((after - before) * self.rate / STEP_LENGTH - 0.1).clip(1))
            states = advance(goals, self.rates, states, np.array([after - before]), count)
            earlier, growing = growing, growth @ units(states)[0]
            log_weights = log_weights + (earlier + growing) * float(after - before) / 2
            cells, seen = draw(step)
            forecast = states[:axes] + offsets + self.noise[:, draw(step)[0]]
            compared.append(
                [
                    forecast,
                    self.measured[:, cells],
                    log_weights[None],
                    lift.new_tensor(np.repeat(seen, each))[None],
                ]
            )
            fresh = torch.from_numpy(
                np.outer(seen, generator.random(each) < FRESH_SHARE).ravel()
            ).to(lift.device)
            states = self.states[:, cells].where(fresh, states)
            offsets = self.offsets[:, cells].where(fresh, offsets)
            log_weights = log_weights.mean().where(fresh, log_weights)
        forecast, measured, logs, seen_ = (
            torch.cat(part, 1).T.unflatten(0, (-1, each)) for part in zip(*compared, strict=True)
        )
        distances = energy_distances(forecast, measured, logs[..., 0].softmax(1))
        return (
            distances @ seen_[:, 0, 0] / (seen_[:, 0, 0].sum() * self.extent)
            + GOAL_PENALTY * weights["goals"].square().sum(0).mean()
            + BIAS_PENALTY * (weights["bias"] - landscape.bias_weight).square().sum() / axes
            + GROWTH_PENALTY * weights["growth"].square().mean()
            + PUSH_PENALTY * weights["pushes"].square().sum() / len(self.arms)
        )
