"""The affine map between transformed values and the model's state x."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from phoenix_cli.constants import SATURATION

CENTRE = 0.5
UNIT = 1 / SATURATION  # a pooled standard deviation, in x


@dataclass(frozen=True)
class Scaling:
    """Computed over all conditions, so that their models can be compared."""

    means: np.ndarray  # per gene, float32
    spread: float  # four standard deviations, pooled over genes
    lowest: np.ndarray  # per gene, the observed range of the transformed values
    highest: np.ndarray
    time_unit: float  # a typical interval: the model's time is the user's divided by this

    def to_state(self, values: np.ndarray) -> np.ndarray:
        """Map transformed values (genes x samples) to x."""
        return (values - self.means[:, None]) / self.spread + CENTRE

    def from_state(self, states: np.ndarray) -> np.ndarray:
        """Map x (genes x samples) back to transformed values."""
        return (states - CENTRE) * self.spread + self.means[:, None]


def scaling_of(blocks: Iterable[np.ndarray], time_unit: float) -> Scaling:
    """From transformed values, some samples at a time.

    Constant genes are kept out of the spread, so that adding one changes nothing else.
    """
    parts = []
    for block in blocks:
        known = ~np.isnan(block)
        values = np.where(known, block, np.float64(0))
        sums = [known.sum(axis=1), values.sum(axis=1), np.einsum("ij,ij->i", values, values)]
        parts.append([*sums, np.fmin.reduce(block, axis=1), np.fmax.reduce(block, axis=1)])
    counts, sums, squares, lows, highs = np.array(parts).transpose(1, 0, 2)
    counts = np.maximum(counts.sum(axis=0), 1)
    means = sums.sum(axis=0) / counts
    lowest, highest = (
        np.fmin.reduce(lows).astype(np.float32),
        np.fmax.reduce(highs).astype(np.float32),
    )
    variances = (squares.sum(axis=0) / counts - means**2)[highest > lowest]
    spread = SATURATION * float(np.float32(np.sqrt(variances.mean())))
    return Scaling(means.astype(np.float32), spread, lowest, highest, time_unit)
