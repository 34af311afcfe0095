"""The field linearised around its one-interval forecasts: one regression problem per gene.

Over one interval a gene moves by its gate, 1 - exp(-rate * duration), times its production averaged
with more weight on the recent past. So the effect of one more edge is linear in its regulator's
averaged activity, and all regulators can be screened with a matrix product instead of a solve.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, softsign

from phoenix_cli.core.device import block_length
from phoenix_cli.core.field import CENTRE, Field
from phoenix_cli.core.series import Series
from phoenix_cli.core.solver import advance
from phoenix_cli.core.wiring import sparse_product

PATH_STEPS = 3
COVARIATES = 2  # the gene's level and its own start come before the candidates in a Gram matrix
FROM_MISSES, FROM_PRIOR, SHORTLIST = 14, 12, 32


class Regression(NamedTuple):
    """Every tensor is genes x intervals."""

    starts: Tensor  # centred
    activities: Tensor
    gates: Tensor  # 0 where the gene was not observed
    misses: Tensor  # what the field's forecast leaves unexplained
    responses: Tensor  # the misses with the linear part of the field's own edges added back


def working_rates(field: Field) -> Tensor:
    """Return the rates at which edges are tried.

    A steady gene looks slow until its regulators are known, so a gene without any is tried at the
    pace of those that have some, or of the sampling.
    """
    if field.hidden is not None:
        return field.rate.clamp(min=field.rate.quantile(0.5) / 2)
    if field.direct is None or len(field.direct.sources) == 0:
        return torch.ones_like(field.rate)
    regulated = field.direct.offsets.diff() > 0
    typical = field.rate[regulated].quantile(0.5)
    return torch.where(regulated, field.rate.clamp(min=typical / 2), typical)


@torch.no_grad()
def linearise(field: Field, series: Series) -> Regression:
    parts = [_linearise_block(field, series, starts) for starts in series.start_blocks()]
    return Regression(*(torch.cat(blocks, 1) for blocks in zip(*parts, strict=True)))


def _linearise_block(field: Field, series: Series, starts: np.ndarray) -> Regression:
    rates = working_rates(field)
    durations = series.on_device(series.durations[starts]).float()
    states = series.at(starts)
    steps = series.steps_from(starts, 1 / PATH_STEPS)
    pace = -torch.expm1(-rates.quantile(0.5) * durations / PATH_STEPS)
    activities, weight = torch.zeros_like(states), torch.zeros_like(durations)
    for _ in range(PATH_STEPS):
        earlier = states
        states = advance(field, states, series.durations[starts] / PATH_STEPS, steps)
        activities.lerp_(softsign((earlier + states) / 2 - CENTRE), pace)
        weight += pace * (1 - weight)
    activities /= weight
    responses = misses = series.misses(states, starts + 1)
    if field.direct is not None:
        direct = field.direct
        linear = sparse_product(direct.sources, direct.offsets, direct.slopes(), activities)
        explained = -torch.expm1(-field.rate[:, None] * durations) * linear
        responses = misses + series.masked(explained, starts + 1)
    gates = series.masked(-torch.expm1(-rates[:, None] * durations), starts + 1)
    return Regression(series.at(starts) - CENTRE, activities, gates, misses, responses)


def shortlist(
    regression: Regression, field: Field, regulators: Tensor, prior_keys: Tensor
) -> Tensor:
    """Return each gene's most promising regulators, as genes x candidates in ascending order.

    Places go to the field's own edges and the best matches to what it misses, to the best of the
    prior's edges, and to the best matches overall. Keys are target * genes + source, ascending.
    """
    genes, device = len(field.rate), regulators.device
    if len(regulators) <= SHORTLIST:
        return regulators.expand(genes, -1)
    gate = regression.gates.mean(0)
    level = normalize(gate, dim=0)
    candidates, starts = (
        normalize(rows - torch.outer(rows @ level, level), dim=1)
        for rows in (regression.activities[regulators] * gate, regression.starts * gate)
    )
    own_keys = prior_keys[:0] if field.direct is None else field.direct.wiring.keys
    picks = []
    for block in torch.arange(genes, device=device).split(block_length(len(regulators), device)):
        own = starts[block]
        free = (1.001 - (own @ candidates.T).square_()).rsqrt_()
        overall, missed = (
            (normalize(rows - own * (rows * own).sum(1, keepdim=True), dim=1) @ candidates.T)
            .abs_()
            .mul_(free)
            for rows in (regression.responses[block], regression.misses[block])
        )
        is_listed = _pairs_among(prior_keys, block, regulators, genes)
        missed[_pairs_among(own_keys, block, regulators, genes)] = 4.0
        from_misses = missed.topk(FROM_MISSES, sorted=False).indices
        missed.scatter_(1, from_misses, -4.0)
        from_prior = (missed + 2 * is_listed).topk(FROM_PRIOR, sorted=False).indices
        overall.scatter_(1, torch.cat([from_misses, from_prior], 1), torch.inf)
        picks.append(overall.topk(SHORTLIST, sorted=False).indices.sort().values)
    return regulators[torch.cat(picks)]


def _pairs_among(keys: Tensor, block: Tensor, regulators: Tensor, genes: int) -> Tensor:
    """Return a mask, a run of targets x regulators, of the pairs that the sorted keys name."""
    first, last = torch.searchsorted(keys, torch.stack([block[0], block[-1] + 1]) * genes).tolist()
    keys = keys[first:last]
    mask = torch.zeros(len(block), len(regulators), dtype=torch.bool, device=keys.device)
    mask[keys // genes - block[0], torch.searchsorted(regulators, keys % genes)] = True
    return mask


def gram_matrices(regression: Regression, targets: Tensor, candidates: Tensor) -> Tensor:
    """Return, per target, the inner products of its covariates, candidates and response."""
    intervals = regression.gates.shape[1]
    length = block_length((candidates.shape[1] + 3) * intervals, targets.device)
    grams = []
    for block, sources in zip(targets.split(length), candidates.split(length), strict=True):
        own = block[:, None]
        rows = regression.activities[torch.cat([own, own, sources, own], 1)]
        rows[:, 0], rows[:, 1] = 1.0, regression.starts[block]
        rows *= regression.gates[own]
        rows[:, -1] = regression.responses[block]
        grams.append(rows @ rows.mT)
    return torch.cat(grams)
