"""The Gibbs sampler: alternate between edges and activities, and pool independent chains.

    x_g = level_g + F(r_g) sum_j w_gj a_j + e_g

F(r) is the delay of a gene with rate r. A round draws the effects w given the activities a
(`spike_and_slab`), and then a given w (`activities`). The covariance of e is estimated between
rounds (`gaussian_process`). Each chain settles on one of several explanations.
"""

from dataclasses import dataclass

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
    last: Chain  # for its estimates of the noise


def sample_posterior(
    problem: Problem, schedule: Schedule, generator: np.random.Generator, on_round: OnRound
) -> Posterior:
    """Run the chains, or only until two halves of them find the same effects."""
    regulators, power = len(problem.listing.own_genes), 0.0
    keys, edges = [], []
    activities = squares = coefficients = evidence = problem.values.new_zeros(())  # chains' sums
    for seed in generator.integers(2**62, size=schedule.chains).tolist():
        chain = Chain(problem, seed)
        expected, (means, mean_squares), mean_coefficients = chain.run(schedule, on_round)
        targets, acting = chain.targets, chain.prior_odds.listed
        chain.activities.expected = means
        # An activity and its weights can both change sign, so chains must be turned alike.
        signs = torch.where((activities * means).sum(1, keepdim=True) < 0, -1.0, 1.0)
        activities = activities + signs * means
        squares = squares + mean_squares
        coefficients = coefficients + signs * mean_coefficients
        evidence = evidence + signs * sign_evidence(chain.activities, targets, acting, expected)
        power += chain.prior_odds.weight_power
        expected[1] *= signs[targets.candidates, 0]
        keys.append((targets.genes[:, None] * regulators + targets.candidates).flatten())
        edges.append((expected / expected[0].clamp(min=1)).flatten(1))
        if len(keys) % 2 == 0:
            moments = _aligned(keys, edges)[1]
            halves = ((half.mean(0) > 0.5).cpu().numpy() for half in moments[:, 0].chunk(2))
            if jaccard_index(*halves) >= SETTLED_OVERLAP:
                break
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
        last=chain,
    )


def _aligned(keys: list[Tensor], edges: list[Tensor]) -> tuple[Tensor, Tensor]:
    """Return the pairs that any chain tried, and chains x their three moments x those."""
    pairs = torch.cat(keys).unique()
    moments = edges[0].new_zeros(len(keys), 3, len(pairs))
    for row, own, drawn in zip(moments, keys, edges, strict=True):
        row[:, torch.searchsorted(pairs, own)] = drawn
    return pairs, moments
