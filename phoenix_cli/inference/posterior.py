"""Pool the draws of independent chains. Each settles on one of several explanations."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from phoenix_cli.constants import SETTLED_OVERLAP
from phoenix_cli.core.overlap import overlap
from phoenix_cli.inference.chain import Chain, Problem, Schedule
from phoenix_cli.inference.signs import sign_evidence


@dataclass(frozen=True)
class Posterior:
    pairs: Tensor  # ascending gene * regulators + regulator, for the pairs that any chain tried
    inclusion: Tensor  # chains x pairs: the probability of an effect
    weights: Tensor  # per pair, the mean where there is an effect
    weight_variances: Tensor
    weight_power: float  # as in `Odds`
    activities: Tensor  # regulators x samples
    activity_variances: Tensor  # within and between the chains
    coefficients: Tensor  # regulators x (mRNA, lagged mRNA, and the three perturbations' shifts)
    sign_evidence: Tensor  # regulators x kinds, as in `sign_evidence`
    last: Chain  # for its estimates of the noise


def infer(
    problem: Problem, schedule: Schedule, seeds: list[int], on_round: Callable[[], None]
) -> Posterior:
    """Run a chain for each seed, or until two halves of them find the same effects."""
    regulators, power = len(problem.listing.own_genes), 0.0
    keys, edges, totals, squares = [], [], None, problem.values.new_zeros(())
    for seed in seeds:
        chain = Chain(problem, seed)
        expected, (activities, second_moments), coefficients = chain.run(schedule, on_round)
        squares, power = squares + second_moments, power + chain.odds.weight_power
        targets = chain.targets
        chain.activities.expected = activities
        evidence = sign_evidence(chain.activities, targets, chain.odds.listed, expected)
        parts = torch.cat([activities, coefficients, evidence], 1)
        # An activity and its weights can both change sign, so chains must be turned alike.
        agreement = 1 if totals is None else (totals[:, : activities.shape[1]] * activities).sum(1)
        signs = torch.where(agreement + 0 * parts[:, 0] < 0, -1.0, 1.0)
        totals = signs[:, None] * parts + (0 if totals is None else totals)
        expected[1] *= signs[targets.candidates]
        keys.append((targets.genes[:, None] * regulators + targets.candidates).flatten())
        edges.append((expected / expected[0].clamp(min=1)).flatten(1))
        pairs, moments = _aligned(keys, edges)
        if len(keys) % 2 == 0:
            halves = ((half.mean(0) > 0.5).cpu().numpy() for half in moments[:, 0].chunk(2))
            if overlap(*halves) >= SETTLED_OVERLAP:
                break
    assert totals is not None
    weights, second = moments[:, 1:].sum(0) / moments[:, 0].sum(0).clamp(min=1e-30)
    signs = torch.where(totals[:, -evidence.shape[1] :].sum(1) < 0, -1.0, 1.0)
    widths = [part.shape[1] for part in (activities, coefficients, evidence)]
    activities, coefficients, evidence = (totals * signs[:, None] / len(keys)).split(widths, 1)
    return Posterior(
        pairs,
        moments[:, 0],
        weights * signs[pairs % regulators],
        (second - weights.square()).clamp(min=0),
        power / len(keys),
        activities,
        (squares / len(keys) - activities.square()).clamp(min=0),
        coefficients,
        evidence,
        chain,
    )


def _aligned(keys: list[Tensor], edges: list[Tensor]) -> tuple[Tensor, Tensor]:
    """Return the pairs that any chain tried, and chains x their three moments x those."""
    pairs = torch.cat(keys).unique()
    moments = edges[0].new_zeros(len(keys), 3, len(pairs))
    for row, own, drawn in zip(moments, keys, edges, strict=True):
        row[:, torch.searchsorted(pairs, own)] = drawn
    return pairs, moments
