"""The three questions, answered from what each fold model made of the samples that it never saw.

A gain over a baseline gets a one-sided t-test: t = gain / its standard deviation by chance. The
degrees of freedom count cultures, folds or perturbations, and never genes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from phoenix_cli.constants import FEWEST_PERTURBATIONS, LEAST_GAIN, LEVEL
from phoenix_cli.validation.stacking import MEASURED, ROWS, HeldOutPerturbation, left_out_weights

BASELINES = ("no_change", "gene_mean", "decay", "flat", "time_mean")


@dataclass(frozen=True)
class Gain:
    """A fall in squared error, and its variance by chance alone."""

    size: float
    variance: float
    of: float  # the error that it fell from


@dataclass(frozen=True)
class FoldScores:
    """Sums over a fold's held-out samples, in the field's x."""

    intervals: int
    cultures: int  # or blocks of time: the independent units among those
    values: float  # how many were observed
    error: float
    gains: tuple[Gain, ...]  # over each of BASELINES
    wiring: Gain | None  # over the wiring of other cultures; None where none was followed
    perturbations: tuple[HeldOutPerturbation, ...]
    gene_errors: np.ndarray  # of whole forecasts
    gene_counts: np.ndarray


@dataclass(frozen=True)
class Validation:
    """Errors are mean squares of held-out one-interval forecasts, on the transformed scale."""

    mse: float | None  # None where only perturbations were held out
    no_change_mse: float | None
    gene_mean_mse: float | None
    decay_mse: float | None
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
    prior_r: float | None = None

    def without_forecasts(self) -> "Validation":
        return replace(
            self,
            mse=None,
            no_change_mse=None,
            gene_mean_mse=None,
            decay_mse=None,
            time_mean_mse=None,
            beats_baselines=False,
            beats_simple_baselines=None,
        )

    @staticmethod
    def passes(p_value: float | None) -> bool:
        return p_value is not None and p_value < LEVEL / 2  # the wiring has two ways to show


def judge(
    scores: Sequence[FoldScores], prior_p_value: float | None, spread: float, held_out: str
) -> Validation | None:
    values = sum(each.values for each in scores)
    degrees_of_freedom = sum(each.cultures for each in scores) - 1
    unseen = [each for fold in scores for each in fold.perturbations]
    tested = len(unseen) >= FEWEST_PERTURBATIONS
    if not values and not tested:
        return None
    gains = [_total([each.gains[number] for each in scores]) for number in range(len(BASELINES))]
    beats = [_p_value(gain, degrees_of_freedom) < LEVEL / 2 for gain in gains]
    wiring_p_value = _of_wiring([each.wiring for each in scores if each.wiring], degrees_of_freedom)
    errors = sum(each.error for each in scores), *(gain.of for gain in gains)
    mse, no_change, gene_mean, decay, _, time_mean = (
        each * spread**2 / values if values else None for each in errors
    )
    validation = Validation(
        mse=mse,
        no_change_mse=no_change,
        gene_mean_mse=gene_mean,
        decay_mse=decay,
        beats_baselines=all(beats),
        held_out=held_out,
        intervals=sum(each.intervals for each in scores),
        time_mean_mse=time_mean,
        regulation_supported=Validation.passes(prior_p_value) or Validation.passes(wiring_p_value),
        beats_simple_baselines=all(beats[:-1]),
        prior_p_value=prior_p_value,
        wiring_p_value=wiring_p_value,
    )
    return _with_perturbations(validation, unseen) if tested else validation


def _of_wiring(gains: Sequence[Gain], degrees_of_freedom: int) -> float | None:
    """Gains that bring no variance have it from their scatter, and count once for each fold."""
    if not gains:
        return None
    if (total := _total(gains)).variance:
        return _p_value(total, degrees_of_freedom)
    if len(gains) < 2:
        return 1.0
    scatter = len(gains) * float(np.var([gain.size for gain in gains], ddof=1))
    return _p_value(replace(total, variance=scatter), len(gains) - 1)


def _with_perturbations(
    validation: Validation, unseen: Sequence[HeldOutPerturbation]
) -> Validation:
    """Each is predicted with the weights that the others give, and must beat every baseline."""
    baselines = np.eye(len(ROWS))[MEASURED + 1 :]
    correlations = [
        [each.correlation(mix) for mix in (weights, *baselines)]
        for each, weights in zip(unseen, left_out_weights(unseen), strict=True)
    ]
    ours, *theirs = np.transpose(correlations)
    gains = [Gain(x.mean(), x.var(ddof=1) / len(x), 1.0) for x in ours - np.array(theirs)]
    p_value = max(_p_value(gain, len(ours) - 1) for gain in gains)
    return replace(
        validation,
        perturbations_supported=p_value < LEVEL,
        perturbation_r=float(ours.mean()),
        others_mean_r=float(theirs[0].mean()),
        prior_r=float(theirs[1].mean()),
    )


def _total(gains: Sequence[Gain]) -> Gain:
    return Gain(*np.sum([(gain.size, gain.variance, gain.of) for gain in gains], axis=0).tolist())


def _p_value(gain: Gain, degrees_of_freedom: int) -> float:
    from scipy.special import stdtr

    if gain.size <= LEAST_GAIN * gain.of:
        return 1.0
    return float(stdtr(max(degrees_of_freedom, 1), -gain.size / max(gain.variance, 1e-30) ** 0.5))
