"""Test whether a regulator's outgoing effects differ by more than replicates make them vary.

The statistic is the squared distance between the two ensembles' mean effects, over its jackknife
expectation. It sees edges that move or change sign, which leave a regulator's strength as it was.
"""

from dataclasses import dataclass

import numpy as np

from phoenix_cli.analysis.statistics import SMALLEST
from phoenix_cli.analysis.strength import (
    outgoing_effects,
    paired_effects,
    source_blocks,
    turned_like,
)
from phoenix_cli.model import Model

# The pooled variance counts for this many degrees of freedom in each regulator's own.
POOLED_FREEDOM = 4


@dataclass
class _Ensemble:
    """One model, and running sums over all regulators that show how rough its fit is."""

    model: Model
    products: np.ndarray  # inner products of the whole fit's effects and the members' mean effects

    def moments(self, sources: np.ndarray, whole: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean effects, and deviations whose squares sum to the jackknife variance."""
        effects = _member_effects(self.model, sources, whole)
        mean = effects.mean(axis=1)
        pair = np.stack([whole.ravel(), mean.ravel()], dtype=float)
        self.products += pair @ pair.T
        return mean, (effects - mean[:, None]) * (1 - 1 / effects.shape[1]) ** 0.5

    def correction(self, total_variance: float) -> float:
        """Return the share of the jackknife variance that is real.

        The jackknife assumes a smooth fit, whose N members' deviations from the whole fit cancel.
        Edge selection and random steps make a fit jump. The deviations are then independent, and
        grow with the root of the share left out, so the jackknife is too large by the root of N.
        """
        count = len(self.model.members)
        (whole, cross), (_, mean) = self.products
        if not total_variance or not mean:
            return 1.0
        uncancelled = whole - cross**2 / mean  # apart from shrinkage, which is smooth
        roughness = uncancelled * (count - 1) ** 2 / total_variance
        return count ** (-np.clip(roughness, 0, 1) / 2)


def compare_members(target: Model, reference: Model) -> np.ndarray:
    """Return each source's p-value, or NaN if its effects never vary, as when it has none."""
    from scipy.special import fdtrc

    ensembles = [_Ensemble(model, np.zeros((2, 2))) for model in (target, reference)]
    members = len(target.members) + len(reference.members)
    blocks = source_blocks(target, members)
    distances, dimensions, *sides = np.hstack([_summarise(ensembles, block) for block in blocks])
    variances = sum(
        side * ensemble.correction(side.sum())
        for side, ensemble in zip(sides, ensembles, strict=True)
    )
    varies = np.asarray(variances) > 0
    p_values = np.full(len(varies), np.nan)
    if varies.any():
        own, own_freedom = np.asarray(variances)[varies], members - 2
        freedom = own_freedom + POOLED_FREEDOM
        moderated = (own_freedom * own + POOLED_FREEDOM * own.mean()) / freedom
        # Box's approximation: an F test with as many dimensions as the effects vary in.
        spans = dimensions[varies]
        p_values[varies] = fdtrc(spans, spans * freedom, distances[varies] / moderated)
    return p_values.clip(min=SMALLEST)


def _summarise(ensembles: list[_Ensemble], sources: np.ndarray) -> np.ndarray:
    """Return rows of squared distance, effective dimensions and each ensemble's variance."""
    wholes = paired_effects(ensembles[0].model, ensembles[1].model, sources)
    moments = (each.moments(sources, whole) for each, whole in zip(ensembles, wholes, strict=True))
    means, deviations = zip(*moments, strict=True)
    joined = np.concatenate(deviations, axis=1)
    grams = (joined @ joined.transpose(0, 2, 1)).astype(float)
    squares = grams.diagonal(axis1=1, axis2=2)
    dimensions = squares.sum(1) ** 2 / np.square(grams).sum((1, 2)).clip(min=1e-300)
    variances = [side.sum(1) for side in np.split(squares, [deviations[0].shape[1]], axis=1)]
    return np.stack([np.square(means[0] - means[1]).sum(1), dimensions, *variances])


def beyond_refits(target: Model, reference: Model) -> np.ndarray:
    """Return the share of each regulator's difference that refits of either model do not show."""
    shares = []
    for sources in source_blocks(target, len(target.members) + len(reference.members)):
        wholes = paired_effects(target, reference, sources)
        noise = sum(
            np.median(np.square(_member_effects(model, sources, whole) - whole[:, None]).sum(2), 1)
            for model, whole in zip((target, reference), wholes, strict=True)
        )
        distances = np.square(wholes[0] - wholes[1]).sum(1, dtype=float)
        shares.append(distances / (distances + noise + SMALLEST))
    return np.concatenate(shares)


def _member_effects(model: Model, sources: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Return sources x members x genes. Each member chooses its activities' signs anew."""
    own = (outgoing_effects(model, member.dynamics.field, sources) for member in model.members)
    return np.stack([turned_like(each, whole, model.readout is not None) for each in own], axis=1)
