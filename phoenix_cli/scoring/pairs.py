"""Sets of pairs as ascending integers. NumPy's set routines hash, and are much slower here."""

import numpy as np


def union(*parts: np.ndarray) -> np.ndarray:
    pairs = np.sort(np.concatenate(parts))
    return pairs[np.diff(pairs, prepend=-1) > 0]


def among(pairs: np.ndarray, ascending: np.ndarray) -> np.ndarray:
    return np.append(ascending, -1)[np.searchsorted(ascending, pairs)] == pairs
