"""A promoter's limits: production u becomes centre + tanh(bend * (u - centre)) / bend."""

from dataclasses import dataclass

import numpy as np

from phoenix_cli.core.arrays import Array


@dataclass(frozen=True)
class Saturation:
    """Per gene."""

    centre: Array
    bend: Array  # above 0: the inverse of the furthest that production gets from the centre

    def value(self, production: Array) -> Array:
        centre, bend = self.centre[:, None], self.bend[:, None]
        return centre.addcdiv((production - centre).mul(bend).tanh(), bend)

    def slopes(self, production: np.ndarray) -> np.ndarray:
        return 1 - np.tanh(self.bend * (production - self.centre)) ** 2
