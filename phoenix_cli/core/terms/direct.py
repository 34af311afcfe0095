"""Direct edges: a weighted sum of activities, and products of powers of 1 + activity.

The products bend a response and let regulators interact, as in AND and OR.
"""

from dataclasses import dataclass

import numpy as np

from phoenix_cli.core.arrays import Array
from phoenix_cli.core.sparse import Sparse

# Caps a product at 2^6 far outside the training range, where it would otherwise overflow.
LARGEST_EXPONENT = 6.0


def product_units(exponents: Array) -> Array:
    return exponents.clamp(max=LARGEST_EXPONENT).exp2_()


def log_factors(activities: Array) -> Array:
    return (activities + (1 + 2**-23)).log2()  # never of 0, however low a start


@dataclass(frozen=True)
class Direct:
    """`gains` reads the activities, then the products' factors, and then the products."""

    gains: Sparse  # genes x (2 * regulators + products)
    powers: Sparse  # products x regulators
    # Per regulator. Products see scale * activity within these bounds, and are flat beyond them.
    lowest: Array
    highest: Array
    scale: Array

    def value(self, activities: Array) -> Array:
        import torch

        bounded = activities.clamp(self.lowest[:, None], self.highest[:, None]).mul_(
            self.scale[:, None]
        )
        products = product_units(self.powers @ log_factors(bounded))
        return self.gains @ torch.cat([activities, bounded, products])

    def slopes(self) -> Sparse:
        """Return d production / d activity at activities of 0, regulators x genes."""
        count, gains, powers = len(self.scale), self.gains, self.powers
        is_product = gains.columns >= 2 * count
        units = gains.columns[is_product] - 2 * count
        sizes = np.diff(powers.offsets)[units]
        factors = np.repeat(powers.offsets[units] - np.cumsum(sizes) + sizes, sizes) + np.arange(
            sizes.sum()
        )
        columns = np.append(gains.columns[~is_product], powers.columns[factors] + count)
        genes = np.append(gains.rows[~is_product], np.repeat(gains.rows[is_product], sizes))
        values = np.append(
            gains.values[~is_product],
            np.repeat(gains.values[is_product], sizes) * powers.values[factors],
        )
        return Sparse.of(
            columns % count, genes, values * np.append(np.ones(count), self.scale)[columns], count
        )
