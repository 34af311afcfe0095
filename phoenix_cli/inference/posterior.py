"""Pool independent chains. Each settles on one of several explanations, and is too sure of it."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from phoenix_cli.inference.chain import Chain, Problem, Schedule
from phoenix_cli.inference.signs import sign_evidence


@dataclass(frozen=True)
class Posterior:
    pairs: Tensor  # ascending gene * regulators + regulator, for the pairs that any chain tried
    chances: Tensor  # per pair
    unlisted_chances: Tensor  # had the prior not listed the pair
    weights: Tensor  # the mean, counting 0 where the edge is absent
    t_values: Tensor  # the mean |t| where it is present
    activities: Tensor  # regulators x samples
    activity_variances: Tensor  # within and between the chains
    coefficients: Tensor  # regulators x (mRNA, lagged mRNA, and the three perturbations' shifts)
    sign_evidence: Tensor  # regulators x kinds, as in `sign_evidence`
    last: Chain  # for its estimates of the noise


def infer(
    problem: Problem, schedule: Schedule, seeds: list[int], on_round: Callable[[], None]
) -> Posterior:
    regulators = len(problem.listing.own_genes)
    keys, edges, totals, squares = [], [], None, problem.values.new_zeros(())
    for seed in seeds:
        chain = Chain(problem, seed)
        expected, (activities, second_moments), coefficients = chain.run(schedule, on_round)
        squares = squares + second_moments
        targets = chain.targets
        chain.activities.expected = activities
        evidence = sign_evidence(chain.activities, targets, chain.odds.listed, expected)
        parts = torch.cat([activities, coefficients, evidence], 1)
        # An activity and its weights can both change sign, so chains must be turned alike.
        agreement = 1 if totals is None else (totals[:, : activities.shape[1]] * activities).sum(1)
        signs = torch.where(agreement + 0 * parts[:, 0] < 0, -1.0, 1.0)
        totals = signs[:, None] * parts + (0 if totals is None else totals)
        expected[2] *= signs[targets.candidates]
        expected[3] *= expected[0].clamp(min=1).reciprocal()
        expected[:2].clamp_(max=1)
        keys.append(targets.genes[:, None] * regulators + targets.candidates)
        edges.append(expected.flatten(1))
    assert totals is not None
    pairs, places = torch.cat(keys).flatten().unique(return_inverse=True)
    drawn = torch.cat(edges, 1)
    drawn = torch.cat([drawn, drawn[:2].square()])
    sums = totals.new_zeros(6, len(pairs)).index_add_(1, places, drawn) / len(seeds)
    # Most pairs are no edge, so where few chains disagree, the lower is the better guess.
    disagreement = (sums[4:] - sums[:2].square()).clamp(min=0).sqrt() / max(len(seeds) - 1, 1) ** 2
    chances, unlisted_chances = (sums[:2] - disagreement).clamp(min=0)
    signs = torch.where(totals[:, -evidence.shape[1] :].sum(1) < 0, -1.0, 1.0)
    widths = [part.shape[1] for part in (activities, coefficients, evidence)]
    activities, coefficients, evidence = (totals * signs[:, None] / len(seeds)).split(widths, 1)
    weights, t_values = sums[2] * signs[pairs % regulators], sums[3] / sums[0].clamp(min=1e-30)
    return Posterior(
        pairs,
        chances,
        unlisted_chances,
        weights,
        t_values,
        activities,
        (squares / len(seeds) - activities.square()).clamp(min=0),
        coefficients,
        evidence,
        chain,
    )
