"""Statistics that several analyses share."""

import numpy as np

FDR_LEVEL = 0.05
SMALLEST = float(np.finfo(float).tiny)  # a p-value is never 0, so that it has a logarithm


def false_discovery_rates(p_values: np.ndarray) -> np.ndarray:
    """Return Benjamini and Hochberg's adjusted p-values. NaN marks a test that was not made.

    SciPy has this too, but importing `scipy.stats` takes longer than testing every pathway.
    """
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    scaled = p_values[order] * len(order) / np.arange(1, len(order) + 1)
    rates = np.full(len(p_values), np.nan)
    rates[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return rates


def joined_p_values(p_values: np.ndarray) -> np.ndarray:
    """Join each column's tests by Simes's rule, which also holds if they rise and fall together."""
    ranks = np.arange(1, len(p_values) + 1)[:, None]
    return (np.sort(p_values, axis=0) * len(ranks) / ranks).min(0).clip(min=SMALLEST)
