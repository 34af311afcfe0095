"""Sets of pairs as ascending integers. NumPy's set routines hash, and are much slower here."""

import numpy as np


def union(*parts: np.ndarray) -> np.ndarray:
    pairs = np.sort(np.concatenate(parts))
    return pairs[np.diff(pairs, prepend=-1) > 0]


def among(pairs: np.ndarray, ascending: np.ndarray) -> np.ndarray:
    return np.append(ascending, -1)[np.searchsorted(ascending, pairs)] == pairs


def looked_up(pairs: np.ndarray, ascending: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return each pair's value, or 0 if it is not among the ascending pairs."""
    places = np.where(among(pairs, ascending), np.searchsorted(ascending, pairs), -1)
    return np.append(values, values.dtype.type(0))[places]


def jaccard_index(first: np.ndarray, second: np.ndarray) -> float:
    """Return the Jaccard index of two masks; 1 if both are empty."""
    either = np.count_nonzero(first | second)
    return np.count_nonzero(first & second) / either if either else 1.0
