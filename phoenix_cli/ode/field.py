"""The vector field. A gene's expression is x = y + responses @ features(t), with

    dy/dt = rate * (saturation(baseline + direct(a) + hidden(y) + landscape(a, y)) - y).

y is the part that regulation explains. The rest is a fitted response to time, inputs, conditions
and measured perturbations. The paper's model has only `hidden`, and only a fit of single cells has
a `landscape`. States stack y on the activities' lagging parts, and have a column for each forecast.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from phoenix_cli.constants import PROTEIN_RATE
from phoenix_cli.ode.landscape import Landscape
from phoenix_cli.ode.terms import Activity, Direct, Hidden, Saturation
from phoenix_cli.tensors.device import Array
from phoenix_cli.tensors.sparse import Sparse


class Drive(NamedTuple):
    """What acts on the regulators from outside at one moment, as regulators x columns."""

    expression: Array  # x - y of their own genes
    activity: Array
    pushes: Array  # along the landscape's axes


class Clamps(NamedTuple):
    """An activity a becomes kept * a + added, and some genes stay where they are."""

    kept: Array  # regulators x columns
    added: Array
    held: tuple[Array, Array]  # genes and their columns


@dataclass(frozen=True)
class Field:
    rate: Array  # per gene, at least 0
    baseline: Array
    responses: Array  # genes x features
    activity: Activity | None = None
    direct: Direct | None = None  # needs `activity`
    hidden: Hidden | None = None
    landscape: Landscape | None = None  # needs `direct`
    saturation: Saturation | None = None  # the same

    @property
    def state_rates(self) -> Array:
        lagging = 0 if self.activity is None else len(self.activity.genes)
        rates = self.rate.new_full((len(self.rate) + lagging,), PROTEIN_RATE)
        rates[: len(self.rate)] = self.rate
        return rates

    def activities(self, states: Array, drive: Drive, clamps: Clamps | None) -> tuple[Array, Array]:
        """Return the activities, and the production of their lagging parts."""
        assert self.activity is not None
        own = states.index_select(0, self.activity.genes).add_(drive.expression)
        values, production = self.activity.value(own, states[len(self.rate) :], drive.activity)
        return values if clamps is None else values.mul_(clamps.kept).add_(clamps.added), production

    def production(
        self, states: Array, drive: Drive | None = None, clamps: Clamps | None = None
    ) -> Array:
        """Return what each state is heading for."""
        import torch

        genes, production = len(self.rate), self.baseline[:, None]
        if self.hidden is not None:
            production = self.hidden.value(states[:genes]) + production
        if self.direct is not None and drive is not None:
            activities, lagging = self.activities(states, drive, clamps)
            if self.landscape is not None:
                free, _ = self.activities(states, drive, None)
                places = self.landscape.projection @ states[:genes]
                by_region = self.landscape.value(places, free, activities, drive.pushes)
                production = by_region + production
            production = self.direct.value(activities).add_(production)
            if self.saturation is not None:
                production = self.saturation.value(production)
            production = torch.cat([production, lagging])
        elif self.hidden is None:
            production = production.repeat(1, states.shape[1])
        if clamps is not None and len(clamps.held[0]):
            production[clamps.held] = states[clamps.held]
        return production

    def effects(self, sources: np.ndarray, own_genes: np.ndarray) -> np.ndarray:
        """Return d(dx/dt) / d activity at the centre, as these regulators x genes, on arrays."""
        slopes = np.zeros((len(sources), len(self.rate)), np.float32)
        if self.hidden is not None:
            slopes += self.hidden.slopes(own_genes)
        if self.direct is not None:
            edges = self.edge_slopes
            for row, source in zip(slopes, sources, strict=True):
                span = slice(*edges.offsets[source : source + 2])
                row[edges.columns[span]] += edges.values[span]
        return slopes * self.rate

    @cached_property
    def edge_slopes(self) -> Sparse:
        assert self.direct is not None
        slopes, gains = self.direct.slopes(), self.direct.gains
        if self.saturation is None:
            return slopes
        products = gains.values * (gains.columns >= 2 * len(self.direct.scale))  # each is 1 there
        production = self.baseline + np.bincount(gains.rows, products, len(self.rate))
        flattening = self.saturation.slopes(production).astype(np.float32)
        return replace(slopes, values=slopes.values * flattening[slopes.columns])
