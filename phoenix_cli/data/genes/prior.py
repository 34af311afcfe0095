"""A prior network, matched to the measured genes."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Prior:
    """Distinct edges as positions, sorted by source and then by target.

    A source's position counts through the genes and then on through the unmeasured regulators.
    """

    sources: np.ndarray  # int64
    targets: np.ndarray  # int64
    weights: np.ndarray  # float32, above 0
    signs: np.ndarray  # int8: 1, -1, or 0 where unknown, as throughout an unsigned prior
