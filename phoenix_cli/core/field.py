"""The vector field dx/dt = rate * (production(x) - x). States are genes x batch.

A gene acts through its activity s(x) = (x - 0.5) / (1 + |x - 0.5|). A sum unit is a weighted sum
of activities, and a product unit a product of powers of 1 + s(x), computed through logarithms.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from phoenix_cli.core.tensors import map_tensors
from phoenix_cli.core.wiring import Wiring, sparse_product, wiring_of

CENTRE = 0.5
# Caps a product at 2^6 far outside the training range, where it would otherwise overflow.
LARGEST_EXPONENT = 6.0


@dataclass(frozen=True)
class Hidden:
    """The paper's sum and product units, which every gene feeds and reads.

    They need no biases: a sum's is part of the field's baseline, a product's of its output weights.
    """

    sum_weight: Tensor  # units x genes
    product_weight: Tensor  # units x genes
    output_weight: Tensor  # genes x (2 * units)

    def units(self, features: Tensor) -> Tensor:
        products = (self.product_weight @ features[1]).clamp_(max=LARGEST_EXPONENT).exp2_()
        return torch.cat([self.sum_weight @ features[0], products])

    def input_slopes(self) -> Tensor:
        """Return each unit's derivative by each gene at the centre, where every product is 1."""
        return torch.cat([self.sum_weight, self.product_weight])


@dataclass(frozen=True)
class Direct:
    """One sum and two products per gene over its own regulators, as edges sorted by target."""

    sources: Tensor  # per edge, int64
    offsets: Tensor  # genes + 1: where each target's edges start
    weights: Tensor  # 3 x edges: the sum's, then the products'
    gains: Tensor  # 2 x genes: the products' output weights; a gene without edges has no units

    @cached_property
    def wiring(self) -> Wiring:
        return wiring_of(self.sources, self.offsets)

    @cached_property
    def unit_gains(self) -> Tensor:
        """Return the output weights, regulated genes x 3; the sum's is 1."""
        return pad(self.gains.detach().T[self.wiring.regulated], (1, 0), value=1.0).contiguous()

    def units(self, features: Tensor) -> Tensor:
        """Return the sums and products, 3 x regulated genes x batch."""
        wiring, weights = self.wiring, self.weights.detach().view(-1)
        units = sparse_product(wiring.inputs, wiring.unit_offsets, weights, features.flatten(0, 1))
        units[len(wiring.regulated) :].clamp_(max=LARGEST_EXPONENT).exp2_()
        return units.view(3, len(wiring.regulated), features.shape[2])

    def production(self, units: Tensor) -> Tensor:
        wiring, gains = self.wiring, self.unit_gains.view(-1)
        return sparse_product(wiring.units_by_gene, wiring.gene_offsets, gains, units.flatten(0, 1))

    def slopes(self) -> Tensor:
        """Return each edge's derivative at the centre."""
        return self.weights[0] + (self.gains[:, self.wiring.targets] * self.weights[1:]).sum(0)


class Evaluation(NamedTuple):
    """A production, with the intermediate values that its derivatives need."""

    production: Tensor
    states: Tensor
    divisor: Tensor  # 1 + |x - 0.5|
    factors: Tensor  # 1 + s(x)
    features: Tensor  # s(x) and log2(1 + s(x)), 2 x genes x batch
    hidden_units: Tensor | None
    direct_units: Tensor | None


@dataclass(frozen=True)
class Field:
    rate: Tensor  # per gene, at least 0
    baseline: Tensor  # per gene: the production's constant part
    hidden: Hidden | None
    direct: Direct | None

    def evaluate(self, states: Tensor) -> Evaluation:
        """Compute the production in place, outside autograd: `adjoint` has its derivatives."""
        features = states.new_empty(2, *states.shape)
        activity, logarithm = features.unbind()
        divisor = torch.sub(states, CENTRE, out=activity).abs().add_(1)
        factors = activity.div_(divisor).add(1 + 2**-23)  # never 0, however low a start
        torch.log2(factors, out=logarithm)
        hidden_units = direct_units = None
        production = self.baseline.unsqueeze(1).expand_as(states)
        if self.direct is not None:
            direct_units = self.direct.units(features)
            production = self.direct.production(direct_units).add_(production)
        if self.hidden is not None:
            hidden_units = self.hidden.units(features)
            production = (self.hidden.output_weight @ hidden_units).add_(production)
        return Evaluation(
            production, states, divisor, factors, features, hidden_units, direct_units
        )

    def production(self, states: Tensor) -> Tensor:
        return self.evaluate(states).production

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
            slopes[rows[asked], self.direct.wiring.targets[asked]] += self.direct.slopes()[asked]
        return slopes.mul_(self.rate)

    def holding(self, genes: Tensor) -> Self:
        """Return the field in which these genes keep their starting values."""
        return replace(self, rate=self.rate.index_fill(0, genes, 0.0))

    def to(self, device: torch.device) -> Self:
        return map_tensors(self, lambda tensor: tensor.to(device))
