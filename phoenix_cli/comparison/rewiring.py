"""Rewiring: a t test of whether a target follows its regulator with another slope in one arm.

    t^2 = (slope in one - slope in the other)^2 / (their variances + what saturation would give)

A slope shows only where the activity moves over time. An edge whose source is still in either arm
therefore gets a wide error, and counts as unchanged. A comparison of two models shares the tables,
and the joining of a regulator's edges by Fisher's method.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import gammaincc, stdtr

from phoenix_cli.comparison.contrast import Contrast, Strata
from phoenix_cli.comparison.contributions import Contributions
from phoenix_cli.model import Model
from phoenix_cli.p_values import SMALLEST, false_discovery_rates
from phoenix_cli.profiles import Replicated

FEWEST_TIMES = 4
MEDIAN_CHI_SQUARE = 0.455  # with one degree of freedom
SLOPE_CHANGE = 2.0  # the share by which a slope may change, per unit of its target's x
SHAPE_SHARE = 0.1  # of an activity's error: the rest concerns its level, and not its shape
MOST_EVIDENCE = 6.0  # -log p of one edge
MOST_EDGES = 10  # that a regulator's edges count as
CHANCE_SQUARE = 4.0  # a difference within two standard errors is shrunk to nothing
# In a fold change, a strength below this share of the mean strength counts as that much.
FLOOR_SHARE = 0.05


@dataclass(frozen=True)
class Rewiring:
    """For the edges of `Contributions`."""

    changes: np.ndarray  # the target's and the reference's, from the fitted slope
    p_values: np.ndarray  # NaN where there is no test


def compare_slopes(edges: Contributions, contrast: Contrast, means: np.ndarray) -> Rewiring | None:
    """`means` is genes x groups. Return None where too few times are left to show a slope."""
    summary, tested = contrast.profiles.genes, contrast.replicated()
    if summary is None or len(tested.target) < FEWEST_TIMES:
        summary, tested = None, contrast
    if (times := len(tested.target)) < FEWEST_TIMES or not edges.probable.any():
        return None
    sides, delayed = [], []
    for arm, groups in zip(contrast.arms, (tested.target, tested.reference), strict=True):
        delayed.append(edges.delayed(arm, groups))
        sides.append(_slopes(edges, delayed[-1], means[:, groups], groups, summary))
    shifts, variances = np.array(sides).transpose(1, 0, 2)
    # Promoters saturate, so slopes differ anyway where the regulators hold a gene at other levels.
    moves = np.abs(edges.slopes) * np.square(delayed[0] - delayed[1]).mean(1) ** 0.5 / edges.spread
    by_saturation = SLOPE_CHANGE * edges.slopes * np.bincount(edges.targets, moves)[edges.targets]
    squares = (shifts[0] - shifts[1]) ** 2 / (variances.sum(0) + by_saturation**2)
    # What shows in the typical edge is a flaw of the linear view, and no rewiring.
    squares /= max(1, np.median(squares[edges.probable]) / MEDIAN_CHI_SQUARE)
    changes = shifts * (1 - CHANCE_SQUARE / squares.clip(min=CHANCE_SQUARE)) * edges.probable
    if summary is None:
        return Rewiring(changes, np.full(len(squares), np.nan))
    degrees_of_freedom = 2 * (times - 2) + Strata.of(summary, times).degrees_of_freedom[-1]
    p_values = (2 * stdtr(degrees_of_freedom, -(squares**0.5))).clip(min=SMALLEST)
    return Rewiring(changes, np.where(edges.probable, p_values, np.nan))


def _slopes(
    edges: Contributions,
    delayed: np.ndarray,
    means: np.ndarray,
    groups: np.ndarray,
    summary: Replicated | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return how far one arm's data would move each slope, and that estimate's variance."""
    residuals = means.astype(float)
    np.subtract.at(residuals, edges.targets, edges.slopes[:, None] * delayed)
    left = residuals[edges.targets]
    centred, left = (each - each.mean(1, keepdims=True) for each in (delayed, left))
    sizes = np.square(centred).sum(1) + 1e-12
    shifts = (centred * left).sum(1) / sizes
    # Where the edges describe a gene badly, its misfit and not its noise is the error.
    noise = np.square(left - shifts[:, None] * centred).sum(1) / (len(groups) - 2) + 1e-12
    if summary is not None:
        strata = Strata.of(summary, len(groups))
        shares = np.square(strata.shapes @ centred.T) / sizes
        factors = (shares * strata.variances[:, edges.targets]).sum(0)
        factors += (1 - shares.sum(0)) * strata.noise[edges.targets]
        usual = np.interp(means[edges.targets], *summary.trend) / edges.profiles.sizes[groups]
        noise = np.maximum(noise, factors * usual.mean(1))
    # An activity that moves by next to nothing is fitted noise, and so are slopes on it.
    errors = np.square(SHAPE_SHARE * edges.profiles.errors[:, groups]).sum(1)[edges.sources]
    return shifts, noise / sizes * (1 + errors / sizes)


def fisher_p_values(p_values: np.ndarray, sources: np.ndarray, regulators: int) -> np.ndarray:
    """Test whether a regulator's edges differ more than the median edge, by Fisher's method.

    No single edge counts for much: its target may just have gained another regulator. And all share
    their activity's error, so they count as no more than a few.
    """
    tested = ~np.isnan(p_values)
    evidence = -np.log(p_values[tested].clip(min=np.exp(-MOST_EVIDENCE)))
    counts, sums = (np.bincount(sources[tested], each, regulators) for each in (None, evidence))
    # Some null edges join the median, or a small network would be its own yardstick.
    usual = max(1, np.median(np.append(evidence / np.log(2), np.ones(MOST_EDGES))))
    counted = np.minimum(counts, MOST_EDGES)
    joined = gammaincc(counted, sums / usual * counted / counts.clip(min=1))
    return np.where(counts > 0, joined.clip(min=SMALLEST), np.nan)


def strength_table(model: Model, sums: np.ndarray, p_values: np.ndarray) -> pd.DataFrame:
    """The rows of `sums` add up the target's and the reference's effects, and their gaps."""
    strength = sums[:2]
    floored = np.maximum(strength, FLOOR_SHARE * strength.mean() or 1.0)
    return pd.DataFrame(
        {
            "gene": model.regulator_names,
            "strength_target": strength[0] / model.scaling.time_unit,
            "strength_reference": strength[1] / model.scaling.time_unit,
            "log2_fold_change": np.log2(floored[0] / floored[1]),
            "p_value": p_values,
            "fdr": false_discovery_rates(p_values),
            "rewiring": sums[2] / floored.sum(axis=0),
        }
    )


def edge_difference_table(
    model: Model, sources: np.ndarray, targets: np.ndarray, effects: np.ndarray
) -> pd.DataFrame:
    """`effects` has the target's and the reference's row, in model time."""
    names, weights = np.array(model.names, object), effects / model.scaling.time_unit
    return pd.DataFrame(
        {
            "source": names[model.regulators[sources]],
            "target": names[targets],
            "weight_target": weights[0],
            "weight_reference": weights[1],
            "difference": weights[0] - weights[1],
        }
    )
