"""Test whether a regulator's outgoing effects differ by more than replicates make them vary.

The statistic is the squared distance between the two ensembles' mean effects, over its jackknife
expectation. It sees edges that move or change sign, which leave a regulator's strength as it was.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import fdtrc
from torch import Tensor

from phoenix_cli.analysis.strength import outgoing_effects
from phoenix_cli.core.device import block_length
from phoenix_cli.core.field import Field
from phoenix_cli.model import Model

# The pooled variance counts for this many degrees of freedom in each regulator's own.
POOLED_FREEDOM = 4


@dataclass
class _Ensemble:
    """One model's fields, and running sums over all regulators that show how rough its fit is."""

    whole: Field
    members: list[Field]
    products: np.ndarray  # inner products of the whole fit's effects and the members' mean effects

    def moments(self, sources: Tensor) -> tuple[Tensor, Tensor]:
        """Return the mean effects, and deviations whose squares sum to the jackknife variance."""
        effects = torch.stack([outgoing_effects(field, sources) for field in self.members], dim=1)
        mean = effects.mean(dim=1)
        pair = torch.stack([outgoing_effects(self.whole, sources), mean]).flatten(1).double()
        self.products += (pair @ pair.T).cpu().numpy()
        return mean, effects.sub_(mean[:, None]).mul_((1 - 1 / len(self.members)) ** 0.5)

    def correction(self, total_variance: float) -> float:
        """Return the share of the jackknife variance that is real.

        The jackknife assumes a smooth fit, whose N members' deviations from the whole fit cancel.
        Edge selection and random steps make a fit jump. The deviations are then independent, and
        grow with the root of the share left out, so the jackknife is too large by the root of N.
        """
        count = len(self.members)
        (whole, cross), (_, mean) = self.products
        if not total_variance or not mean:
            return 1.0
        uncancelled = whole - cross**2 / mean  # apart from shrinkage, which is smooth
        roughness = uncancelled * (count - 1) ** 2 / total_variance
        return count ** (-np.clip(roughness, 0, 1) / 2)


def compare_members(target: Model, reference: Model, sources: Tensor) -> np.ndarray:
    """Return each source's p-value, or NaN if its effects never vary, as when it has none."""
    ensembles = [
        _Ensemble(
            model.field.to(sources.device),
            [member.field.to(sources.device) for member in model.members],
            np.zeros((2, 2)),
        )
        for model in (target, reference)
    ]
    members = len(target.members) + len(reference.members)
    blocks = sources.split(block_length(members * len(target.genes), sources.device))
    distances, dimensions, *sides = np.hstack([_summarise(ensembles, block) for block in blocks])
    variances = sum(
        side * ensemble.correction(side.sum())
        for side, ensemble in zip(sides, ensembles, strict=True)
    )
    varies = np.asarray(variances) > 0
    p_values = np.full(len(sources), np.nan)
    if varies.any():
        own, own_freedom = np.asarray(variances)[varies], members - 2
        freedom = own_freedom + POOLED_FREEDOM
        moderated = (own_freedom * own + POOLED_FREEDOM * own.mean()) / freedom
        # Box's approximation: an F test with as many dimensions as the effects vary in.
        spans = dimensions[varies]
        p_values[varies] = fdtrc(spans, spans * freedom, distances[varies] / moderated)
    return p_values.clip(min=np.finfo(float).tiny)


def _summarise(ensembles: list[_Ensemble], sources: Tensor) -> np.ndarray:
    """Return rows of squared distance, effective dimensions and each ensemble's variance."""
    means, deviations = zip(*(ensemble.moments(sources) for ensemble in ensembles), strict=True)
    joined = torch.cat(deviations, dim=1)
    grams = (joined @ joined.mT).double()
    squares = grams.diagonal(dim1=1, dim2=2)
    dimensions = squares.sum(dim=1).square() / grams.square().sum(dim=(1, 2))
    variances = [side.sum(dim=1) for side in squares.tensor_split([deviations[0].shape[1]], dim=1)]
    distances = (means[0] - means[1]).square().sum(dim=1).double()
    return torch.stack([distances, dimensions, *variances]).cpu().numpy()
