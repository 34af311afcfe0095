"""The three questions, answered from what each fold's fit made of the samples that it never saw."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

BASELINES = ("no_change", "gene_mean", "decay", "flat", "time_mean")
FORECAST_LEVEL = 0.025
WIRING_LEVEL = 0.01  # for each of the two ways in which the wiring can show
PERTURBATION_LEVEL = 0.05
LEAST_GAIN = 0.02  # a smaller share of the error is not worth a claim, however sure
FEWEST_PERTURBATIONS = 3
SHARE_DEVIATION = 0.5  # around 1, before any perturbation has been held out
LEAST_REACH = 0.2  # a knock-out always shows in its probable targets


@dataclass(frozen=True)
class Gain:
    """A fall in squared error, and its variance by chance alone."""

    size: float
    variance: float
    of: float  # the error that it fell from


@dataclass(frozen=True)
class Unseen:
    """A held-out perturbation's measured change, against what was predicted."""

    # Over genes: the edges' part, the spillover's, the measured change, and the others' mean.
    covariances: np.ndarray
    complete: bool  # False for a knock-down, of which nobody knows beforehand how much it leaves

    def correlation(self, weights: Sequence[float]) -> float:
        """Of the measured change with this mix of the four."""
        mix, products = np.array(weights), self.covariances.astype(np.float64)
        return float(
            mix @ products[2] / (max(mix @ products @ mix * products[2, 2], 0) ** 0.5 + 1e-30)
        )


@dataclass(frozen=True)
class FoldScores:
    """Sums over a fold's held-out samples, in the field's x."""

    intervals: int
    values: float  # how many were observed
    error: float
    gains: tuple[Gain, ...]  # over each of BASELINES
    wiring: Gain | None  # over the wiring of other cultures; None where none was followed
    perturbations: tuple[Unseen, ...]
    gene_errors: np.ndarray  # of whole forecasts
    gene_counts: np.ndarray


@dataclass(frozen=True)
class Validation:
    """Errors are mean squares of held-out one-interval forecasts, on the transformed scale."""

    mse: float
    no_change_mse: float
    gene_mean_mse: float
    decay_mse: float
    beats_baselines: bool
    held_out: str  # in words, such as "each of 3 replicates in turn"
    intervals: int
    time_mean_mse: float | None = None
    regulation_supported: bool | None = None
    perturbations_supported: bool | None = None  # None where there are too few to test
    beats_simple_baselines: bool | None = None  # all but the mean at each time
    prior_p_value: float | None = None
    wiring_p_value: float | None = None
    perturbation_r: float | None = None
    others_mean_r: float | None = None

    @staticmethod
    def passes(p_value: float | None) -> bool:
        return p_value is not None and p_value <= WIRING_LEVEL


def judge(
    scores: Sequence[FoldScores], prior_p_value: float | None, spread: float, held_out: str
) -> Validation | None:
    intervals, values = sum(each.intervals for each in scores), sum(each.values for each in scores)
    unseen = [each for fold in scores for each in fold.perturbations]
    pairs = np.array(
        [
            (
                each.correlation([*shares_of(unseen[:n] + unseen[n + 1 :]), 0, 0]),
                each.correlation([0, 0, 0, 1]),
            )
            for n, each in enumerate(unseen)
        ]
    )
    if not values:
        return None
    gains = [_total([each.gains[number] for each in scores]) for number in range(len(BASELINES))]
    beats = [_p_value(gain, intervals) < FORECAST_LEVEL for gain in gains]
    wirings = [each.wiring for each in scores if each.wiring is not None]
    wiring_p_value = _p_value(_total(wirings), intervals) if wirings else None
    tested = len(pairs) >= FEWEST_PERTURBATIONS
    no_change, gene_mean, decay, _, time_mean = (gain.of * spread**2 / values for gain in gains)
    return Validation(
        mse=sum(each.error for each in scores) * spread**2 / values,
        no_change_mse=no_change,
        gene_mean_mse=gene_mean,
        decay_mse=decay,
        beats_baselines=all(beats),
        held_out=held_out,
        intervals=intervals,
        time_mean_mse=time_mean,
        regulation_supported=Validation.passes(prior_p_value) or Validation.passes(wiring_p_value),
        perturbations_supported=_predicts_perturbations(pairs) if tested else None,
        beats_simple_baselines=all(beats[:-1]),
        prior_p_value=prior_p_value,
        wiring_p_value=wiring_p_value,
        perturbation_r=float(pairs[:, 0].mean()) if tested else None,
        others_mean_r=float(pairs[:, 1].mean()) if tested else None,
    )


def shares_of(unseen: Sequence[Unseen]) -> tuple[float, float]:
    """Return how much of the edges' prediction came true, and the rest, for the spillover.

    Each was fitted to predict the whole change, so the two shares add up to 1.
    """
    products = np.array([each.covariances for each in unseen if each.complete], np.float64)
    if len(products) < FEWEST_PERTURBATIONS:
        return 1.0, 1.0
    grams, matches = products[:, :2, :2], products[:, :2, 2]
    inverse = np.linalg.pinv(grams.sum(0))
    shares = inverse @ matches.sum(0)
    variances = np.square((matches - grams @ shares) @ inverse).sum(0)
    known = (grams[:, 0, 0].sum() > 0) / (1 + variances[0] / SHARE_DEVIATION**2)
    reach = float(np.clip(1 + known * (shares[0] - 1), LEAST_REACH, 1))
    return reach, 1 - reach


def _total(gains: Sequence[Gain]) -> Gain:
    return Gain(*np.sum([(gain.size, gain.variance, gain.of) for gain in gains], axis=0).tolist())


def _p_value(gain: Gain, freedom: int) -> float:
    from scipy.special import stdtr

    if gain.size <= LEAST_GAIN * gain.of:
        return 1.0
    return float(stdtr(max(freedom, 1), -gain.size / max(gain.variance, 1e-30) ** 0.5))


def _predicts_perturbations(pairs: np.ndarray) -> bool:
    gains = pairs[:, 0] - pairs[:, 1]
    gain = Gain(float(gains.mean()), float(gains.var(ddof=1)) / len(gains), 1.0)
    return _p_value(gain, len(gains) - 1) < PERTURBATION_LEVEL
