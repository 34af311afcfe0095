"""The paper's sum and product units, which every gene feeds and reads."""

from dataclasses import dataclass

import numpy as np

from phoenix_cli.core.arrays import Array
from phoenix_cli.core.terms.activity import saturated
from phoenix_cli.core.terms.direct import log_factors, product_units


@dataclass(frozen=True)
class Hidden:
    """They need no biases: a sum's is part of the baseline, a product's of its output weights."""

    sum_weight: Array  # units x genes
    product_weight: Array  # units x genes
    output_weight: Array  # genes x (2 * units)

    def value(self, states: Array) -> Array:
        import torch

        inputs = saturated(states)
        products = product_units(self.product_weight @ log_factors(inputs))
        return self.output_weight @ torch.cat([self.sum_weight @ inputs, products])

    def slopes(self, sources: np.ndarray) -> np.ndarray:
        """Return d production / d x at the centre, where every product is 1: sources x genes."""
        inputs = np.vstack([self.sum_weight[:, sources], self.product_weight[:, sources]])
        return inputs.T @ self.output_weight.T
