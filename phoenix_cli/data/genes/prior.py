"""A prior network, matched to the measured genes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from phoenix_cli.data.experiment import Perturbation


@dataclass(frozen=True)
class Prior:
    """Distinct edges as positions, sorted by source and then by target.

    A source's position counts through the genes and then on through the unmeasured regulators.
    """

    sources: np.ndarray  # int64
    targets: np.ndarray  # int64
    weights: np.ndarray  # float32, above 0
    signs: np.ndarray  # int8: 1, -1, or 0 where unknown, as throughout an unsigned prior

    def pushes(self, perturbations: Sequence[Perturbation], genes: int) -> np.ndarray:
        """Return the change that the prior alone predicts: targets follow their regulator."""
        pattern = np.zeros(genes)
        for each in perturbations:
            edges = slice(*np.searchsorted(self.sources, [each.regulator, each.regulator + 1]))
            pushes = self.weights[edges] * np.where(self.signs[edges] < 0, -1, 1)
            pattern[self.targets[edges]] += pushes if each.mode == "oe" else -pushes
        return pattern
