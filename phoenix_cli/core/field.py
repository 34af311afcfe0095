"""The vector field dx/dt = rate * (production(x) - x). States are genes x batch."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, softsign

from phoenix_cli.core.tensors import map_tensors

CENTRE = 0.5
# Caps a product far outside the training range, where it would otherwise overflow.
LARGEST_EXPONENT = 4.0


@dataclass(frozen=True)
class Hidden:
    """The paper's sum and product units, which every gene feeds and reads.

    They need no biases: a sum's is part of the field's baseline, a product's of its output weights.
    """

    sum_weight: Tensor  # units x genes
    product_weight: Tensor  # units x genes
    output_weight: Tensor  # genes x (2 * units)

    def production(self, activity: Tensor, log_activity: Tensor) -> Tensor:
        products = (self.product_weight @ log_activity).clamp(max=LARGEST_EXPONENT).exp()
        return self.output_weight @ torch.cat([self.sum_weight @ activity, products])

    def input_slopes(self) -> Tensor:
        """Return each unit's derivative by each gene at the centre, where every product is 1."""
        return torch.cat([self.sum_weight, self.product_weight])


@dataclass(frozen=True)
class Direct:
    """A sum and some products per gene over its own regulators, as edges sorted by target."""

    sources: Tensor  # per edge, int64
    offsets: Tensor  # genes + 1: where each target's edges start
    sum_weight: Tensor  # per edge
    product_weight: Tensor  # products x edges
    product_gain: Tensor  # products x genes

    def targets(self) -> Tensor:
        return torch.repeat_interleave(self.offsets.diff(), output_size=len(self.sources))

    def keys(self) -> Tensor:
        """Return target * genes + source for each edge, which ascends."""
        return self.targets() * (len(self.offsets) - 1) + self.sources

    def production(self, activity: Tensor, log_activity: Tensor) -> Tensor:
        total = self.gather(self.sum_weight, activity)
        for weights, gains in zip(self.product_weight, self.product_gain, strict=True):
            exponents = self.gather(weights, log_activity).clamp(max=LARGEST_EXPONENT)
            total = torch.addcmul(total, gains[:, None], exponents.exp())
        return total

    def slopes(self) -> Tensor:
        """Return each edge's derivative at the centre."""
        return self.sum_weight + (self.product_gain[:, self.targets()] * self.product_weight).sum(0)

    def gather(self, weights: Tensor, rows: Tensor) -> Tensor:
        """Return, for each gene, the weighted sum of its regulators' rows."""
        return embedding_bag(
            self.sources,
            rows,
            self.offsets,
            mode="sum",
            per_sample_weights=weights,
            include_last_offset=True,
        )


@dataclass(frozen=True)
class Field:
    rate: Tensor  # per gene, at least 0
    baseline: Tensor  # per gene: the production's constant part
    hidden: Hidden | None
    direct: Direct | None

    def production(self, states: Tensor) -> Tensor:
        total = self.baseline[:, None].expand_as(states)
        activity = softsign(states - CENTRE)
        log_activity = activity.log1p()
        for term in (self.hidden, self.direct):
            if term is not None:
                total = total + term.production(activity, log_activity)
        return total

    def derivative(self, states: Tensor) -> Tensor:
        return self.rate[:, None] * (self.production(states) - states)

    def effects(self, sources: Tensor) -> Tensor:
        """Return d(dx_target/dt)/dx_source at the centre, sources x genes, without the decay.

        `sources` are distinct gene positions.
        """
        slopes = self.rate.new_zeros(len(sources), len(self.rate))
        if self.hidden is not None:
            slopes.addmm_(self.hidden.input_slopes()[:, sources].T, self.hidden.output_weight.T)
        if self.direct is not None:
            row_of_gene = sources.new_full(self.rate.shape, -1)
            row_of_gene[sources] = torch.arange(len(sources), device=sources.device)
            rows = row_of_gene[self.direct.sources]
            asked = rows >= 0
            slopes[rows[asked], self.direct.targets()[asked]] += self.direct.slopes()[asked]
        return slopes.mul_(self.rate)

    def holding(self, genes: Tensor) -> Self:
        """Return the field in which these genes keep their starting values."""
        return replace(self, rate=self.rate.index_fill(0, genes, 0.0))

    def to(self, device: torch.device) -> Self:
        return map_tensors(self, lambda tensor: tensor.to(device))
