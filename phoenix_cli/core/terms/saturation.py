"""A promoter's limits: production u becomes level + height * tanh(steepness * (u - midpoint))."""

from dataclasses import dataclass

import numpy as np

from phoenix_cli.core.arrays import Array


@dataclass(frozen=True)
class Saturation:
    """Per gene. A great height with a small steepness leaves production as it is."""

    level: Array
    height: Array
    steepness: Array
    midpoint: Array

    def value(self, production: Array) -> Array:
        bent = (production - self.midpoint[:, None]).mul(self.steepness[:, None]).tanh()
        return self.level[:, None].addcmul(self.height[:, None], bent)

    def slopes(self, production: np.ndarray) -> np.ndarray:
        bent = np.tanh(self.steepness * (production - self.midpoint))
        return self.height * self.steepness * (1 - bent**2)
