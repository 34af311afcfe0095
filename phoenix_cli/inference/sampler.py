"""The Gibbs sampler: alternate between edges and activities, and pool independent chains.

    x_g = level_g + F(r_g) sum_j w_gj a_j + e_g

F(r) is the delay of a gene with rate r. A round draws the effects w given the activities a
(`spike_and_slab`), and then a given w (`activities`). The covariance of e is estimated between
rounds (`gaussian_process`). Each chain settles on one of several explanations.
"""

from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.constants import PERIOD, SETTLED_OVERLAP
from phoenix_cli.edges.pairs import jaccard_index
from phoenix_cli.inference.activities import ActivitySampler, sign_evidence
from phoenix_cli.inference.edges import EdgeSampler
from phoenix_cli.inference.gaussian_process import ResidualProcess, by_rate
from phoenix_cli.inference.imputation import bad_samples, cleaned, left_out
from phoenix_cli.inference.prior_odds import PriorOdds
from phoenix_cli.inference.problem import Problem
from phoenix_cli.progress import OnRound
from phoenix_cli.tensors.operations import median, weighted_rows
from phoenix_cli.workers import side_by_side


@dataclass(frozen=True)
class Schedule:
    chains: int  # at most
    warm_up: int = 5 * PERIOD
    averaged: int = 2 * PERIOD

    @property
    def rounds(self) -> int:
        return self.chains * (self.warm_up + self.averaged)


class Chain:
    """The warm-up sees only the problem's core genes. A survey precedes every few rounds."""

    def __init__(self, problem: Problem, seed: int) -> None:
        self.problem, self.generator = problem, torch.Generator().manual_seed(seed)
        self.noise = ResidualProcess(problem.samples)
        self.prior_odds = PriorOdds(problem.listing, problem.prior_weight)
        self.activities = ActivitySampler(problem)
        self.plain = ~problem.perturbed.any(2).any(0)  # the unperturbed samples
        self.bad = torch.zeros_like(self.plain)
        self.depths = torch.zeros_like(problem.values[0])  # what the size factors got wrong
        self.basis = self.noise.basis()
        self.targets = self._start(problem.core)

    def run(self, schedule: Schedule, on_round: OnRound) -> list[Tensor]:
        """Return the averages of `Draw.expected`, the activities' moments and the coefficients."""
        for number in range(schedule.warm_up):
            self.prior_odds.closed &= number < PERIOD
            surveying = number < PERIOD or number % PERIOD == 0
            if surveying:
                self._survey(number, shortlist=True)
            self._round(surveying, may_flip=True)
            on_round()
        if len(self.problem.core) < len(self.problem.values):
            self._extend()
        totals = [self.problem.values.new_zeros(())] * 3
        for number in range(schedule.averaged):
            surveying = number % PERIOD == 0
            if surveying:
                self._survey(schedule.warm_up + number, shortlist=number == 0)
            expected = self._round(surveying, may_flip=False)
            now = expected, self.activities.moments(), self.activities.coefficients
            totals = [total + each for total, each in zip(totals, now, strict=True)]
            on_round()
        return [total / schedule.averaged for total in totals]

    def best_values(self) -> Tensor:
        """Return the data, with what is missing, imprecise or wrong replaced by its expectation."""
        residuals = self.targets.residuals(self.activities.stacked(self.basis))
        _, forecasts, variances = left_out(self.basis, self.targets, residuals)
        extra = self.problem.extra.masked_fill(self.bad, torch.inf)
        return cleaned(self.problem.values, extra, forecasts + self.depths, variances, self.plain)

    def _start(self, genes: Tensor) -> EdgeSampler:
        """Begin without edges, from each gene's own rate and noise."""
        values = self.problem.values[genes] - self.depths
        middle_rate = len(self.basis.variances) // 2
        targets = EdgeSampler(genes, values, len(self.activities.values), middle_rate)
        targets.choose_rates(self.basis, self.activities.stacked(self.basis), self.generator)
        targets.variances = (targets.responses.square() * targets.precisions).mean(1) + 1e-4
        return targets

    def _extend(self) -> None:
        """Bring in the genes outside the core, now that the activities have taken shape."""
        core, stacked = self.targets, self.activities.stacked(self.basis)
        self.targets = self._start(torch.arange(len(self.problem.values), device=stacked.device))
        self.targets.take_over(core)
        self.targets.rotate(self.basis)
        self.targets.shortlist(stacked, self.prior_odds)
        self.targets.draw_edges(stacked, self.prior_odds, self.generator, tempered=True)

    def _survey(self, number: int, shortlist: bool) -> None:
        """Update all that is too slow to draw in every round."""
        targets, noise = self.targets, self.noise
        residuals = targets.residuals(self.activities.stacked(self.basis))
        self._clean(residuals, number)
        variance_ratios = noise.learn(self.basis, residuals, targets.rates, targets.variance_ratios)
        if number >= PERIOD:  # earlier, they would take up what the listed edges will explain
            noise.find_latent_factors(self.basis, residuals, targets.rates, targets.variance_ratios)
        targets.variance_ratios = variance_ratios
        if number:
            noise.rest = self._rest()
        self.basis = noise.basis()
        stacked = self.activities.stacked(self.basis)
        targets.precisions = self.basis.precisions(targets.rates, targets.variance_ratios)
        if number:
            targets.fit_interactions(self.basis, stacked, self.activities.values)
        targets.rotate(self.basis)
        if shortlist:
            targets.shortlist(stacked, self.prior_odds)
        targets.choose_rates(self.basis, stacked, self.generator)

    def _clean(self, residuals: Tensor, number: int) -> None:
        """Impute the genes' values, and give the activities their regulators' mRNA."""
        targets, problem, plain = self.targets, self.problem, self.plain
        grouping = problem.samples.grouping
        white, forecasts, variances = left_out(self.basis, targets, residuals)
        if problem.levelled and number:
            # What the edges miss in the median gene is depth, or all genes would get an edge.
            missed = by_rate(residuals, targets.rates, self.basis.to_samples.T)
            self.depths = self.depths + median(missed - missed.mean(1, keepdim=True), 0)
        observed = problem.values[targets.genes] - self.depths
        if 0 < number <= PERIOD:
            self.bad |= bad_samples(targets.values - forecasts, variances, grouping) & plain
        extra = problem.extra[targets.genes].masked_fill_(self.bad, torch.inf)
        noise = torch.randn(observed.shape, generator=self.generator).to(observed.device)
        # A regulator's mRNA is read without its measurement noise, or it would pass for activity.
        own = torch.searchsorted(targets.genes, problem.listing.own_genes)
        is_own = problem.perturbed.any(2) & ~self.bad
        replaced = cleaned(observed[own], extra[own], forecasts[own], variances[own], plain)
        mrna = torch.where(extra[own] > variances[own], replaced, (targets.values - white)[own])
        followed = torch.from_numpy(grouping.previous >= 0).to(mrna.device)
        mrna = torch.where(followed, forecasts[own], mrna)
        self.activities.read_mrna(torch.where(is_own, observed[own], mrna), self.noise.rest)
        targets.values = cleaned(observed, extra, forecasts, variances, plain, noise)

    def _rest(self) -> float:
        """Estimate how far cultures start where their regulators' activities would hold them."""
        grouping = self.problem.samples.grouping
        starts = torch.from_numpy(grouping.followed & (grouping.previous < 0)).to(self.bad.device)
        if not starts.any():
            return 1.0
        activities = self.activities.values[:, starts].contiguous()
        production = weighted_rows(activities, self.targets.sources, self.targets.weights)
        production -= production.mean(1, keepdim=True)
        match = (self.targets.values[:, starts] * production).sum()
        slope = (match + 1) / (production.square().sum() + 1)
        return float(slope.clamp(0, 1))

    def _round(self, surveyed: bool, may_flip: bool) -> Tensor:
        targets, activities, prior_odds = self.targets, self.activities, self.prior_odds
        stacked = activities.stacked(self.basis)
        if not may_flip:  # during the warm-up it would commit genes to unformed activities
            targets.redraw_strongest(self.basis, stacked, prior_odds, self.generator)
        expected = targets.draw_edges(stacked, prior_odds, self.generator, tempered=not may_flip)
        prior_odds.learn(targets.candidates, targets.confidences, targets.inclusion, targets.genes)
        activities.draw(self.basis, stacked, targets, prior_odds.listed, self.generator, surveyed)
        if may_flip:
            wrong = sign_evidence(activities, targets, prior_odds.listed, expected).sum(1) < 0
            activities.flip(wrong)
            targets.weights = torch.where(wrong[targets.sources], -targets.weights, targets.weights)
        return expected


@dataclass(frozen=True)
class Posterior:
    pairs: Tensor  # ascending gene * regulators + regulator, for the pairs that any chain tried
    inclusion: Tensor  # chains x pairs: the probability of an effect
    weights: Tensor  # per pair, the mean where there is an effect
    weight_variances: Tensor
    weight_power: float  # as in `PriorOdds`
    activities: Tensor  # regulators x samples
    activity_variances: Tensor  # within and between the chains
    coefficients: Tensor  # regulators x (mRNA, lagged mRNA, and the three perturbations' shifts)
    sign_evidence: Tensor  # regulators x kinds, as in `sign_evidence`
    chain: Chain  # the first, for its estimates of the noise


class _Averages(NamedTuple):
    """Of one chain's draws."""

    pairs: Tensor  # genes x candidates, numbered as in `Posterior`
    edges: Tensor  # as `Draw.expected`
    activities: Tensor
    squares: Tensor
    coefficients: Tensor
    sign_evidence: Tensor
    weight_power: float
    chain: Chain | None


def _run_chain(
    problem: Problem, schedule: Schedule, seed: int, keep: bool, on_round: OnRound
) -> _Averages:
    chain = Chain(problem, seed)
    expected, (means, squares), coefficients = chain.run(schedule, on_round)
    targets, odds = chain.targets, chain.prior_odds
    chain.activities.expected = means
    return _Averages(
        pairs=targets.genes[:, None] * targets.regulators + targets.candidates,
        edges=expected / expected[0].clamp(min=1),
        activities=means,
        squares=squares,
        coefficients=coefficients,
        sign_evidence=sign_evidence(chain.activities, targets, odds.listed, expected),
        weight_power=odds.weight_power,
        chain=chain if keep else None,
    )


def sample_posterior(
    problem: Problem, schedule: Schedule, generator: np.random.Generator, on_round: OnRound
) -> Posterior:
    """Run the chains, or only until two halves of them find the same effects."""
    regulators, power, chain = len(problem.listing.own_genes), 0.0, None
    keys, edges = [], []
    activities = squares = coefficients = evidence = problem.values.new_zeros(())  # chains' sums
    seeds = generator.integers(2**62, size=schedule.chains).tolist()
    jobs = [partial(_run_chain, problem, schedule, seed, not n) for n, seed in enumerate(seeds)]
    with closing(side_by_side(jobs, on_round)) as results:
        for each in results:
            # An activity and its weights can both change sign, so chains must be turned alike.
            signs = torch.where((activities * each.activities).sum(1, keepdim=True) < 0, -1.0, 1.0)
            activities = activities + signs * each.activities
            squares = squares + each.squares
            coefficients = coefficients + signs * each.coefficients
            evidence = evidence + signs * each.sign_evidence
            power, chain = power + each.weight_power, chain or each.chain
            each.edges[1] *= signs[each.pairs % regulators, 0]
            keys.append(each.pairs.flatten())
            edges.append(each.edges.flatten(1))
            if len(keys) % 2 == 0 and len(keys) < len(jobs):
                moments = _aligned(keys, edges)[1]
                halves = ((half.mean(0) > 0.5).cpu().numpy() for half in moments[:, 0].chunk(2))
                if jaccard_index(*halves) >= SETTLED_OVERLAP:
                    break
    assert chain is not None
    chains = len(keys)
    pairs, moments = _aligned(keys, edges)
    weights, weight_squares = moments[:, 1:].sum(0) / moments[:, 0].sum(0).clamp(min=1e-30)
    signs = torch.where(evidence.sum(1, keepdim=True) < 0, -1.0, 1.0)
    activities = activities * signs / chains
    return Posterior(
        pairs=pairs,
        inclusion=moments[:, 0],
        weights=weights * signs[pairs % regulators, 0],
        weight_variances=(weight_squares - weights.square()).clamp(min=0),
        weight_power=power / chains,
        activities=activities,
        activity_variances=(squares / chains - activities.square()).clamp(min=0),
        coefficients=coefficients * signs / chains,
        sign_evidence=evidence * signs / chains,
        chain=chain,
    )


def _aligned(keys: list[Tensor], edges: list[Tensor]) -> tuple[Tensor, Tensor]:
    """Return the pairs that any chain tried, and chains x their three moments x those."""
    pairs = torch.cat(keys).unique()
    moments = edges[0].new_zeros(len(keys), 3, len(pairs))
    for row, own, drawn in zip(moments, keys, edges, strict=True):
        row[:, torch.searchsorted(pairs, own)] = drawn
    return pairs, moments
