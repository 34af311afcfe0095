"""The affine map between transformed values and the model's state x."""

from dataclasses import dataclass

import numpy as np

CENTRE = 0.5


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
