"""How a perturbation that was not measured spreads beyond its edges.

    change = weight_0 * (along the edges + carried) + latent factors @ (weights @ parts) * onset(t)

Latent factors are the principal components. Among end points, `carried` is the rest of each
response whose explained part looks like this regulator's. Two parts belong to the regulator: its
direct effects passed through the genes' covariance, and what varies with its activity among like
samples. Two belong to the treatment: what its other perturbations do, and the loss of what sets it
apart.
"""

from dataclasses import dataclass, replace
from typing import get_args

import numpy as np

from phoenix_cli.experiment.arms import Arm
from phoenix_cli.options.input_files import Mode

MODES: tuple[Mode, ...] = get_args(Mode)
PARTS = ("edges", "covariance", "activity", "others", "treatment")
FIRST_WEIGHTS = (1.0, 0.0, 0.0, 0.0, 0.0)  # until held-out perturbations say more


@dataclass(frozen=True)
class Propagation:
    """Arrays with a row for each treatment have one more, the last, for any other."""

    treatments: tuple[Arm, ...]  # an example of each
    onsets: np.ndarray  # treatments x modes: the time by which an effect has built up
    of_regulators: np.ndarray  # regulators x 2 parts x latent factors, for a fall in activity
    of_treatments: np.ndarray  # treatments x modes x 2 parts x latent factors
    weights: np.ndarray  # treatments x modes x PARTS
    carried: np.ndarray | None = None  # regulators x latent factors, for a fall in activity

    @classmethod
    def unweighted(
        cls,
        treatments: tuple[Arm, ...],
        onsets: np.ndarray,
        of_regulators: np.ndarray,
        of_treatments: np.ndarray,
    ) -> "Propagation":
        """`onsets` has one for each mode."""
        shape = of_treatments.shape[:2]
        weights = np.tile(FIRST_WEIGHTS, (*shape, 1))
        onsets = np.broadcast_to(onsets, shape)
        return cls(treatments, onsets, of_regulators, of_treatments, weights)

    @property
    def kinds(self) -> list[tuple[int, int]]:
        """Each treatment's row and mode's place, in the order of `weights`."""
        return list(np.ndindex(self.weights.shape[:2]))

    def with_weights(self, weights: np.ndarray) -> "Propagation":
        return replace(self, weights=weights.reshape(self.weights.shape))

    def parts(self, treatment: int, regulator: int, mode: Mode, times: np.ndarray) -> np.ndarray:
        """Return times x the parts after the edges' x latent factors."""
        place = treatment, MODES.index(mode)
        own = self.of_regulators[regulator] * (-1 if mode == "oe" else 1)
        onset = np.minimum(times / self.onsets[place], 1)
        return onset[:, None, None] * np.vstack([own, self.of_treatments[place]])
