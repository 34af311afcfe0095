"""The field on the landscape's axes and the regulators' genes alone.

All genes share one rate, so those form a closed system, whose cost does not grow with the genes.
"""

from copy import copy
from dataclasses import replace

import torch
from torch import Tensor

from phoenix_cli.core.field import Clamps, Field
from phoenix_cli.core.terms.activity import saturated

MOST_REGULATORS = 96  # that are followed; the others are taken to be as the regions expect


class Reduced:
    """A state is a cell's place on the axes, and then its followed regulators' genes."""

    def __init__(self, field: Field, clamps: Clamps) -> None:
        whole, activity, direct = field.landscape, field.activity, field.direct
        assert whole is not None and activity is not None and direct is not None
        self.projection, self.axes, count = (
            whole.projection,
            len(whole.projection),
            len(activity.genes),
        )
        reach = torch.zeros_like(activity.floor)
        reach.index_add_(0, direct.gains.columns - count, direct.gains.values.abs())
        both = torch.stack([reach, whole.activity_weight.std(0)]) * (direct.highest - direct.lowest)
        worth = (both / (both.amax(1, keepdim=True) + 1e-9)).sum(0) + (clamps.kept < 1).any(1)
        self.followed = followed = worth.topk(min(count, MOST_REGULATORS)).indices
        self.genes, self.signs = activity.genes[followed], activity.mrna[followed, None]
        self.lowest, self.highest = direct.lowest[followed, None], direct.highest[followed, None]

        def by_edges(activities: Tensor) -> Tensor:
            return self.of(direct.gains @ (activities * direct.scale[:, None]).repeat(2, 1))

        states = whole.metacells.states
        places, others = (
            self.projection @ states,
            activity.mrna[:, None] * saturated(states[activity.genes]),
        )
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
        self.gains = by_edges(
            (torch.arange(count, device=reach.device)[:, None] == followed).float()
        )
        self.rates = field.rate[:1].expand(len(output))

    def of(self, rows: Tensor) -> Tensor:
        """Reduce genes x columns."""
        return torch.cat([self.projection @ rows, rows[self.genes]])

    def with_goals(self, changes: Tensor) -> "Reduced":
        """Move the regions' goals along the axes."""
        moved = copy(self)
        moved.landscape = self.landscape.moved(changes)
        return moved

    def activities(self, states: Tensor) -> Tensor:
        return self.signs * saturated(states[self.axes :])

    def goals(self, states: Tensor, pushes: Tensor, clamps: Clamps | None) -> Tensor:
        """`clamps` have a row for each followed regulator."""
        activities = free = self.activities(states)
        if clamps is not None:
            activities = torch.addcmul(clamps.added, clamps.kept, free)
        goals = self.landscape.value(states[: self.axes], free, activities, pushes)
        return goals.addmm(self.gains, activities.clamp(self.lowest, self.highest))
