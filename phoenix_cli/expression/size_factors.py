"""Size factors: a Huber mean of log ratios to reference genes, as in DESeq's median of ratios.

    log size factor_s = Huber mean over g of log(x_gs / level_g)

A whole transcriptome is normalised by its typical gene. In a panel most genes may respond, and that
level would drift, so it is normalised by the genes that change least over the experiment. A
sample's factor depends on its own values alone, so a later command finds the one that the fit used.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

FEWEST_GENES = 10  # with fewer, depth cannot be told from regulation
MOST_GENES = 2000
LARGEST_PANEL = 5000  # a table with more expressed genes was not preselected
NEAR_MEDIAN = 0.05  # Huber's mean is about the median at so small a deviation
ROUNDS = 3  # of iteratively reweighted least squares


@dataclass(frozen=True)
class DepthReference:
    """Genes that normalise the samples, and their values in a typical sample."""

    genes: tuple[str, ...]
    levels: np.ndarray  # float64, above 0
    deviation: float = 0.0  # of a typical gene's log level
    by_totals: bool = False  # for cells, whose zeros leave only their totals to go by

    def size_factors(self, values: np.ndarray) -> np.ndarray:
        """One factor per bulk sample, from the values of `genes` (NaN where unknown)."""
        ratios = _logs(values) - np.log(self.levels)[:, None]
        return np.exp(_huber_mean(ratios, self.deviation, _median(ratios)))


def totals_reference(
    genes: Sequence[str], means: np.ndarray, *, counts: bool
) -> tuple[DepthReference | None, str]:
    """The reference for cells, which is all their genes; or None and the reason."""
    rows = np.flatnonzero(means > 0)
    if not counts:
        return None, "the cells are normalised already"
    if len(rows) < FEWEST_GENES:
        return None, f"fewer than {FEWEST_GENES} genes are expressed"
    names = tuple(genes[row] for row in rows.tolist())
    return DepthReference(names, means[rows], by_totals=True), ""


def choose_reference(
    genes: Sequence[str], values: np.ndarray, contrasts: Any, *, counts: bool
) -> tuple[DepthReference | None, str]:
    """The reference for bulk samples, or None and the reason. Counts are always raw.

    Each row of `contrasts` weighs samples that should agree, such as replicates, and sums to 0.
    """
    usable = np.flatnonzero(np.mean(values > 0, axis=1) > 0.5)
    means = np.nanmean(values[usable], axis=1, dtype=np.float64)
    ranked, is_panel = usable[np.argsort(-means, kind="stable")], len(usable) <= LARGEST_PANEL
    # The most abundant genes of a transcriptome share latent factors, such as growth.
    always = max(MOST_GENES, np.sum(np.mean(values[usable] > 0, axis=1) > 0.99))
    rows = np.sort(ranked[:MOST_GENES] if is_panel else ranked[: always : always // MOST_GENES])
    if len(rows) < FEWEST_GENES:
        return None, f"fewer than {FEWEST_GENES} genes are well expressed"
    logs = _logs(values[rows])
    shift = start = _median(logs - np.nanmean(logs, axis=1, keepdims=True))
    for _ in range(2 * ROUNDS):
        steady = _steadiest(np.nanvar(logs - shift, axis=1))
        shift, deviation = _refit_shift(logs[steady], shift)
    # Where none stand out as steady, the steadiest only share a latent factor, and all do better.
    if not is_panel or 2 * deviation**2 > np.median(np.nanvar(logs - shift, axis=1)):
        steady[:] = True
        shift, deviation = _refit_shift(logs, start)
    centres = np.nanmean(logs - shift, axis=1)
    residuals = np.nan_to_num(logs - shift - centres[:, None])
    error = deviation / np.sqrt(steady.sum())
    flat = shift.std() < 3 * error
    if not counts and (_is_normalised(shift, residuals, contrasts, error) if is_panel else flat):
        return None, "the samples are normalised already, so a change that genes share is kept"
    names = tuple(genes[row] for row in rows[steady])
    deviation = deviation if is_panel else min(deviation, NEAR_MEDIAN)
    return DepthReference(names, np.exp(centres[steady] + shift.mean()), deviation), ""


def _refit_shift(logs: np.ndarray, shift: np.ndarray) -> tuple[np.ndarray, float]:
    """A better shift of each sample, and the typical deviation of these genes."""
    deviation = max(float(np.median(np.nanstd(logs - shift, axis=1))), 0.01)
    centres = np.nanmean(logs - shift, axis=1, keepdims=True)
    return _huber_mean(logs - centres, deviation, shift), deviation


def _steadiest(variances: np.ndarray) -> np.ndarray:
    """A mask of as many of the steadiest genes as give their mean the least variance."""
    ordered = np.sort(variances)
    of_mean = np.cumsum(ordered) / np.arange(1, len(ordered) + 1) ** 2
    # Without a floor, one gene would explain itself.
    fewest = max(FEWEST_GENES // 2, len(ordered) // 20)
    return variances <= ordered[fewest - 1 + np.argmin(of_mean[fewest - 1 :])]


def _is_normalised(shift: np.ndarray, residuals: np.ndarray, contrasts: Any, error: float) -> bool:
    """In a panel, depth shows only between samples that should agree. The rest may be biology."""
    if not contrasts.shape[0]:
        return True
    scatter = np.median(np.abs(contrasts @ shift))
    gene_scatter = np.median(np.abs(contrasts @ residuals.T))
    return bool(scatter <= max(gene_scatter, 2 * error))


def _logs(values: np.ndarray) -> np.ndarray:
    return np.log(np.where(values > 0, values, np.nan), dtype=np.float64)


def _median(ratios: np.ndarray) -> np.ndarray:
    return np.nanmedian(np.where(np.isnan(ratios).all(axis=0), 0, ratios), axis=0)


def _huber_mean(ratios: np.ndarray, deviation: float, start: np.ndarray) -> np.ndarray:
    """Per sample, Huber's mean: a gene two deviations out pulls no harder for more."""
    known, ratios, mean = ~np.isnan(ratios), np.nan_to_num(ratios), start
    for _ in range(ROUNDS):
        pull = known / np.maximum(np.abs(ratios - mean), 2 * deviation)
        mean = (pull * ratios).sum(axis=0) / np.maximum(pull.sum(axis=0), 1e-12)
    return mean
