"""Size factors: how deeply each sample was measured, relative to a typical one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

FEWEST_GENES = 10  # with fewer, depth cannot be told from regulation
MOST_GENES = 2000
ROUNDS = 4


@dataclass(frozen=True)
class DepthReference:
    """Well-expressed genes and their levels, averaged over all samples."""

    genes: tuple[str, ...]
    levels: np.ndarray  # float64, above 0
    deviations: np.ndarray | None  # of each gene's log level; None for cells, which use totals

    def size_factors(self, values: np.ndarray) -> np.ndarray:
        """One factor per sample, from the values of `genes` (NaN where unknown)."""
        if self.deviations is None:
            expected = self.levels @ ~np.isnan(values)
            totals = np.nansum(values, axis=0, dtype=np.float64)
            return np.divide(totals, expected, out=np.ones_like(totals), where=totals > 0)
        ratios = _logs(values) - np.log(self.levels)[:, None]
        return np.exp(_common_shift(ratios, self.deviations))


def choose_reference(
    genes: Sequence[str], values: np.ndarray, *, cells: bool
) -> tuple[DepthReference, np.ndarray] | None:
    """The reference and its genes' rows, or None where too few genes are expressed."""
    means = np.nansum(values, axis=1, dtype=np.float64) / values.shape[1]
    detected = np.mean(values > 0, axis=1)
    usable = np.flatnonzero(detected > (0 if cells else 0.5))
    rows = np.sort(usable[np.argsort(-means[usable], kind="stable")[:MOST_GENES]])
    if len(rows) < FEWEST_GENES:
        return None
    names = tuple(genes[row] for row in rows)
    if cells:
        return DepthReference(names, means[rows], None), rows
    logs = _logs(values[rows])
    shift, deviations = np.zeros(values.shape[1]), np.ones(len(rows))
    for _ in range(ROUNDS):
        levels = np.nanmean(logs - shift, axis=1)
        shift = _common_shift(logs - levels[:, None], deviations)
        deviations = np.nanstd(logs - shift, axis=1)
        # Without a floor, the steadiest gene would take all the weight and explain itself.
        deviations = np.maximum(deviations, max(np.quantile(deviations, 0.2), 0.01))
    return DepthReference(names, np.exp(levels + shift.mean()), deviations), rows


def depth_varies(reference: DepthReference, factors: np.ndarray) -> bool:
    """Whether the factors differ by more than the genes' own changes could make them."""
    if reference.deviations is None:
        return True
    return bool(np.log(factors).std() > 3 / np.sqrt(np.sum(reference.deviations**-2.0)))


def _logs(values: np.ndarray) -> np.ndarray:
    return np.log(np.where(values > 0, values, np.nan), dtype=np.float64)


def _common_shift(ratios: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """Per sample, Huber's robust mean of the log ratios, with steady genes weighted most.

    It starts from the usual median of ratios, which is noisy when most genes change.
    """
    known = ~np.isnan(ratios)
    shift = np.nanmedian(np.where(known.any(axis=0), ratios, 0), axis=0)
    ratios, spread = np.nan_to_num(ratios), deviations[:, None]
    for _ in range(ROUNDS):
        weights = known / (spread * np.maximum(np.abs(ratios - shift), 1.5 * spread))
        shift = (weights * ratios).sum(axis=0) / np.maximum(weights.sum(axis=0), 1e-12)
    return shift
