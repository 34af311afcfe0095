"""How far two networks agree."""

import numpy as np


def overlap(first: np.ndarray, second: np.ndarray) -> float:
    """Return the Jaccard index of two masks; 1 if both are empty."""
    either = np.count_nonzero(first | second)
    return np.count_nonzero(first & second) / either if either else 1.0
