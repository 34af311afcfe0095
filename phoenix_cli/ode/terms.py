"""The field's terms, each with its value on tensors and its slopes at the centre on arrays."""

from dataclasses import dataclass

import numpy as np

from phoenix_cli.expression.transform import CENTRE
from phoenix_cli.tensors.device import Array
from phoenix_cli.tensors.sparse import Sparse, spans

# Caps a product at 2^6 far outside the training range, where it would otherwise overflow.
LARGEST_EXPONENT = 6.0


def saturated(states: Array) -> Array:
    """The paper's s(x) = (x - 0.5) / (1 + |x - 0.5|)."""
    centred = states - CENTRE
    return centred / (1 + abs(centred))


def _products(powers: Array, factors: Array) -> Array:
    """Return the paper's product units: for each row of `powers`, the product of (1 + x)^power."""
    logs = (factors + (1 + 2**-23)).log2()  # never of 0, however low a start
    return (powers @ logs).clamp(max=LARGEST_EXPONENT).exp2_()


@dataclass(frozen=True)
class Activity:
    """a = mrna * s(x) + z + level + what time, inputs and conditions add, a row per regulator.

    z follows lagged * s(x) at the protein's rate. An unmeasured regulator has neither part.
    """

    genes: Array  # int64: its own; any one for an unmeasured regulator
    mrna: Array
    lagged: Array
    level: Array
    responses: Array  # to the features of time, inputs, conditions and perturbations
    floor: Array  # where a knock-out holds it
    ceiling: Array  # where over-expression does
    remains: Array  # the share of its distance from the floor that a knock-down leaves

    def value(self, own_states: Array, proteins: Array, driven: Array) -> tuple[Array, Array]:
        """Return the activities, and the production of the lagging parts."""
        own = saturated(own_states)
        return (driven + proteins).addcmul_(own, self.mrna[:, None]), own * self.lagged[:, None]


@dataclass(frozen=True)
class Direct:
    """Direct edges: a weighted sum of activities, and products of powers of 1 + activity.

    The products curve a response and let regulators interact, as in AND and OR. `gains` reads the
    activities, then the products' factors, and then the products.
    """

    gains: Sparse  # genes x (2 * regulators + products)
    powers: Sparse  # products x regulators
    # Per regulator. Products see scale * activity within these bounds, and are flat beyond them.
    lowest: Array
    highest: Array
    scale: Array

    def value(self, activities: Array) -> Array:
        import torch

        bounded = activities.clamp(self.lowest[:, None], self.highest[:, None])
        bounded.mul_(self.scale[:, None])
        return self.gains @ torch.cat([activities, bounded, _products(self.powers, bounded)])

    def slopes(self) -> Sparse:
        """Return d production / d activity at activities of 0, regulators x genes."""
        count, gains, powers = len(self.scale), self.gains, self.powers
        is_product = gains.columns >= 2 * count
        units = gains.columns[is_product] - 2 * count
        sizes = np.diff(powers.offsets)[units]
        factors = spans(powers.offsets[units], sizes)
        columns = np.append(gains.columns[~is_product], powers.columns[factors] + count)
        genes = np.append(gains.rows[~is_product], np.repeat(gains.rows[is_product], sizes))
        of_products = np.repeat(gains.values[is_product], sizes) * powers.values[factors]
        values = np.append(gains.values[~is_product], of_products)
        scales = np.append(np.ones(count), self.scale)
        return Sparse.of(columns % count, genes, values * scales[columns], count)


@dataclass(frozen=True)
class Hidden:
    """The paper's sum and product units, which every gene feeds and reads.

    They need no biases: a sum's is part of the baseline, a product's of its output weights.
    """

    sum_weight: Array  # units x genes
    product_weight: Array  # units x genes
    output_weight: Array  # genes x (2 * units)

    def value(self, states: Array) -> Array:
        import torch

        inputs = saturated(states)
        products = _products(self.product_weight, inputs)
        return self.output_weight @ torch.cat([self.sum_weight @ inputs, products])

    def slopes(self, sources: np.ndarray) -> np.ndarray:
        """Return d production / d x at the centre, where every product is 1: sources x genes."""
        inputs = np.vstack([self.sum_weight[:, sources], self.product_weight[:, sources]])
        return inputs.T @ self.output_weight.T


@dataclass(frozen=True)
class Saturation:
    """A promoter's limits: u becomes level + height * tanh(steepness * (u - midpoint)), per gene.

    A great height with a small steepness leaves production as it is.
    """

    level: Array
    height: Array
    steepness: Array
    midpoint: Array

    def value(self, production: Array) -> Array:
        from phoenix_cli.tensors.operations import tanh_

        # `addcmul` is not vectorised if two of its parts are broadcast.
        scaled = (production - self.midpoint[:, None]).mul_(self.steepness[:, None])
        return (tanh_(scaled) * self.height[:, None]).add_(self.level[:, None])

    def slopes(self, production: np.ndarray) -> np.ndarray:
        saturating = np.tanh(self.steepness * (production - self.midpoint))
        return self.height * self.steepness * (1 - saturating**2)
