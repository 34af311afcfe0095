"""Multiple testing: Benjamini and Hochberg's false discovery rate, and Simes's rule."""

import numpy as np

FDR_LEVEL = 0.05
SMALLEST = float(np.finfo(float).tiny)  # a p-value is never 0, so that it has a logarithm


def false_discovery_rates(p_values: np.ndarray) -> np.ndarray:
    """Return Benjamini and Hochberg's adjusted p-values. NaN marks a test that was not made."""
    # scipy.stats has this too, but takes longer to import than `diff-grn` takes to run.
    rates, order = np.full(len(p_values), np.nan), np.argsort(p_values, kind="stable")
    order = order[: np.count_nonzero(~np.isnan(p_values))]
    scaled = p_values[order] * (len(order) / np.arange(1, len(order) + 1))
    rates[order] = np.minimum.accumulate(scaled[::-1])[::-1].clip(max=1)
    return rates


def simes_p_values(p_values: np.ndarray) -> np.ndarray:
    """Join each column's tests by Simes's rule, which also holds if they rise and fall together."""
    ranks = np.arange(1, len(p_values) + 1)[:, None]
    return (np.sort(p_values, axis=0) * len(ranks) / ranks).min(0).clip(min=SMALLEST)
