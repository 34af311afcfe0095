"""Which way up is an activity? Turning it over with its weights fits the data just as well."""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize

from phoenix_cli.constants import ACTIVATING_SHARE, CLEAR
from phoenix_cli.inference.activities import Activities
from phoenix_cli.inference.targets import Targets

ACTIVATING_LOG_ODDS = math.log(ACTIVATING_SHARE / (1 - ACTIVATING_SHARE))


def sign_evidence(
    activities: Activities, targets: Targets, acting: Tensor, expected: Tensor
) -> Tensor:
    """Return log odds that each activity is the right way up, regulators x kinds of evidence.

    They come from its mRNA, the prior's signs and its perturbations; and, weakly, from factors
    activating more often than they repress. `acting` is the share of each regulon that the
    held edges speak for.
    """
    sources, signs = targets.candidates, 0 if targets.signs is None else targets.signs
    chances, directions = expected[0].clamp(max=1), expected[1].sign()

    def by_regulator(votes: Tensor) -> Tensor:
        return torch.zeros_like(activities.hidden).index_add_(0, sources.flatten(), votes.flatten())

    shape, mrna = (
        normalize(x - x.mean(1, keepdim=True)) for x in (activities.expected, activities.mrna)
    )
    # An mRNA that shares little of the activity's variance says little, however precise its weight.
    most = CLEAR**2 * (shape * mrna).sum(1).square()
    unsigned = activities.regulons.unsigned
    votes = chances * directions
    pushed = activities.perturbed @ chances.new_tensor([-1.0, -1.0, 1.0])
    moved = (activities.expected * pushed).sum(1) / pushed.abs().sum(1).clamp(min=1)
    kinds = [
        activities.mrna_evidence.clamp(-most, most),
        activities.regulon_evidence * (1 - unsigned) + 2 * acting * by_regulator(votes * signs),
        CLEAR**2 * moved.clamp(-1, 1),
        ACTIVATING_LOG_ODDS * by_regulator(votes).tanh() + activities.regulon_evidence * unsigned,
    ]
    return torch.stack(kinds, 1)
