"""Pearson's correlation and the mean squared error, for data with gaps."""

import numpy as np


def correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Correlate along the last axis where both are known; NaN where either is constant."""
    known = ~np.isnan(first + second)
    first, second = _centred(first, known), _centred(second, known)
    scale = np.sqrt((first**2).sum(-1) * (second**2).sum(-1))
    return (first * second).sum(-1) / np.where(scale > 0, scale, np.nan)


def _centred(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    values = np.where(known, values, 0).astype(np.float64)
    return (values - values.sum(-1, keepdims=True) / known.sum(-1, keepdims=True).clip(1)) * known


def mean_squared_error(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Along the last axis, where both are known; NaN where they never are."""
    squares = np.square(first - second)
    known = (~np.isnan(squares)).sum(-1)
    return np.nansum(squares, axis=-1, dtype=np.float64) / np.where(known, known, np.nan)
