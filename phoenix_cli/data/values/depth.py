"""Size factors: how deeply each sample was measured, relative to a typical one.

The usual median of ratios drifts where most genes change with time, and the drift then looks like
regulation of every gene. Here all genes level the series' first samples with each other, before any
response, and the genes that stay steady along a series level its later samples with its first.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

FEWEST_GENES = 10  # with fewer, depth cannot be told from regulation
MOST_GENES = 2000
ROUNDS = 3


@dataclass(frozen=True)
class Places:
    """Per sample, the number of its series and whether it lies at that series' first time."""

    series: np.ndarray
    first: np.ndarray


@dataclass(frozen=True)
class DepthReference:
    """Well-expressed genes and their levels, averaged over all samples."""

    genes: tuple[str, ...]
    levels: np.ndarray  # float64, above 0
    weights: np.ndarray | None = None  # None for cells, whose zeros leave only totals to go by
    deviation: float = 0.0  # of a typical gene's log level

    def size_factors(self, values: np.ndarray, places: Places | None = None) -> np.ndarray:
        """One factor per sample, from the values of `genes` (NaN where unknown).

        Without `places`, each sample is the first of a series of its own.
        """
        if self.weights is None:
            expected = self.levels @ ~np.isnan(values)
            totals = np.nansum(values, axis=0, dtype=np.float64)
            return np.divide(totals, expected, out=np.ones_like(totals), where=totals > 0)
        ratios = _logs(values) - np.log(self.levels)[:, None]
        start = _median(ratios)
        overall = _robust_mean(ratios, np.ones(len(ratios)), self.deviation, start)
        if places is None:
            return np.exp(overall)
        steady = _robust_mean(ratios, self.weights, self.deviation, start)
        gaps = pd.Series(overall - steady).where(places.first)
        return np.exp(steady + gaps.groupby(places.series).transform("mean").fillna(0).to_numpy())

    def tells_apart(self, factors: np.ndarray) -> bool:
        """Whether the factors differ by more than the genes' own changes could make them."""
        if self.weights is None:
            return True
        error = self.deviation * np.linalg.norm(self.weights) / self.weights.sum()
        return bool(np.log(factors).std() > 3 * error)


def choose_reference(
    genes: Sequence[str], values: np.ndarray, places: Places | None
) -> tuple[DepthReference, np.ndarray] | None:
    """The reference and its genes' rows, or None where too few genes are expressed.

    Bins of cells have no `places`.
    """
    means = np.nansum(values, axis=1, dtype=np.float64) / values.shape[1]
    detected = np.mean(values > 0, axis=1)
    usable = np.flatnonzero(detected > (0 if places is None else 0.5))
    rows = np.sort(usable[np.argsort(-means[usable], kind="stable")[:MOST_GENES]])
    if len(rows) < FEWEST_GENES:
        return None
    names = tuple(genes[row] for row in rows)
    if places is None:
        return DepthReference(names, means[rows]), rows
    logs = _logs(values[rows])
    shift = _median(logs - np.nanmean(logs, axis=1, keepdims=True))
    for _ in range(ROUNDS):
        level = logs - shift
        centres = np.nanmean(level, axis=1)
        deviation = max(float(np.median(np.nanstd(level, axis=1))), 0.01)
        along = level - pd.DataFrame(level.T).groupby(places.series).transform("mean").to_numpy().T
        changes = np.nanmean(along**2, axis=1)
        # Without a floor, the steadiest gene would take all the weight and explain itself.
        floor = np.quantile(changes, max(0.1, 5 / len(rows)))
        weights = 1 / np.maximum(changes, max(floor, 1e-4))
        shift = _robust_mean(logs - centres[:, None], weights, deviation, shift)
    return DepthReference(names, np.exp(centres + shift.mean()), weights, deviation), rows


def _logs(values: np.ndarray) -> np.ndarray:
    return np.log(np.where(values > 0, values, np.nan), dtype=np.float64)


def _median(ratios: np.ndarray) -> np.ndarray:
    return np.nanmedian(np.where(np.isnan(ratios).all(axis=0), 0, ratios), axis=0)


def _robust_mean(
    ratios: np.ndarray, weights: np.ndarray, deviation: float, start: np.ndarray
) -> np.ndarray:
    """Per sample, Huber's weighted mean: a gene two deviations out pulls no harder for more."""
    known, ratios, mean = ~np.isnan(ratios), np.nan_to_num(ratios), start
    for _ in range(ROUNDS):
        pull = known / np.maximum(np.abs(ratios - mean), 2 * deviation)
        mean = weights @ (pull * ratios) / np.maximum(weights @ pull, 1e-12)
    return mean
