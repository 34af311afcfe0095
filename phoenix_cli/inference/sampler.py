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
from torch.nn.functional import normalize

from phoenix_cli.constants import ITERATIONS, PERIOD, SETTLED_OVERLAP
from phoenix_cli.edges.pairs import jaccard_index
from phoenix_cli.inference.activities import ActivitySampler, sign_evidence
from phoenix_cli.inference.edges import EdgeSampler, redraw_strongest
from phoenix_cli.inference.gaussian_process import ResidualProcess, by_rate
from phoenix_cli.inference.imputation import bad_samples, cleaned, left_out
from phoenix_cli.inference.prior_odds import PriorOdds
from phoenix_cli.inference.problem import Problem
from phoenix_cli.progress import OnRound
from phoenix_cli.tensors.device import gene_blocks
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
    def __init__(self, problem: Problem, seed: int) -> None:
        self.problem, self.generator = problem, torch.Generator().manual_seed(seed)
        self.noise, self.prior_odds = (
            ResidualProcess(problem.samples),
            PriorOdds(problem.listing, problem.prior_weight),
        )
        own = problem.listing.own_genes
        self.activities = ActivitySampler(
            problem.samples, problem.values[own], own >= 0, problem.perturbed, problem.regulons
        )
        self.activities.start_from(_first_guesses(problem))
        self.bad = torch.zeros_like(problem.values[0], dtype=torch.bool)
        self.depths = torch.zeros_like(problem.values[0])  # what the size factors got wrong
        self.basis = self.noise.basis()
        self.targets = self._start(problem.core)

    def run(self, schedule: Schedule, on_round: OnRound) -> tuple[Tensor, Tensor, Tensor]:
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
        totals: list[Tensor] = []
        for number in range(schedule.averaged):
            surveying = number % PERIOD == 0
            if surveying:
                self._survey(schedule.warm_up + number, shortlist=number == 0)
            expected = self._round(surveying, may_flip=False)
            now = expected, self.activities.moments(), self.activities.coefficients
            totals = (
                [total + each for total, each in zip(totals, now, strict=True)]
                if totals
                else list(now)
            )
            on_round()
        first, second, third = (total / schedule.averaged for total in totals)
        return first, second, third

    def best_values(self) -> Tensor:
        """Return the data, with what is missing, imprecise or wrong replaced by its expectation."""
        residuals = self.targets.residuals(self.activities.stacked(self.basis))
        _, forecasts, variances = left_out(self.basis, self.targets, residuals)
        extra, plain = (
            self.problem.extra.masked_fill(self.bad, torch.inf),
            ~self.problem.perturbed.any(2).any(0),
        )
        return cleaned(self.problem.values, extra, forecasts + self.depths, variances, plain, None)

    def _start(self, genes: Tensor) -> EdgeSampler:
        """Begin without edges, from each gene's own rate and noise."""
        own = self.problem.listing.own_genes
        targets = EdgeSampler(
            genes,
            self.problem.values[genes] - self.depths,
            len(own),
            len(self.basis.variances) // 2,
        )
        targets.choose_rates(self.basis, self.activities.stacked(self.basis), self.generator)
        targets.variances = (targets.responses.square() * targets.precisions).mean(1) + 1e-4
        return targets

    def _extend(self) -> None:
        """Bring in the genes outside the core, now that the activities have taken shape."""
        core, stacked = self.targets, self.activities.stacked(self.basis)
        self.targets = self._start(torch.arange(len(self.problem.values), device=stacked.device))
        for name in ("values", "rates", "spreads", "variances", "candidates", "held", "weights"):
            getattr(self.targets, name)[core.genes] = getattr(core, name)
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
        targets.variance_ratios, noise.rest = (
            variance_ratios,
            self._rest() if number else noise.rest,
        )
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
        targets, problem = self.targets, self.problem
        white, forecasts, variances = left_out(self.basis, targets, residuals)
        if problem.levelled and number:
            # What the edges miss in the median gene is depth, or all genes would get an edge.
            missed = by_rate(residuals, targets.rates, self.basis.to_samples.T)
            shift = median(missed - missed.mean(1, keepdim=True), 0)
            self.depths = self.depths + shift
        observed = problem.values[targets.genes] - self.depths
        plain = ~problem.perturbed.any(2).any(0)
        if 0 < number <= PERIOD:
            self.bad |= (
                bad_samples(targets.values - forecasts, variances, problem.samples.grouping) & plain
            )
        extra = problem.extra[targets.genes].masked_fill_(self.bad, torch.inf)
        noise = torch.randn(observed.shape, generator=self.generator).to(observed.device)
        # A regulator's mRNA is read without its measurement noise, or it would pass for activity.
        own = torch.searchsorted(targets.genes, problem.listing.own_genes)
        is_own = problem.perturbed.any(2) & ~self.bad
        replaced = cleaned(observed[own], extra[own], forecasts[own], variances[own], plain, None)
        mrna = torch.where(extra[own] > variances[own], replaced, (targets.values - white)[own])
        followed = torch.from_numpy(problem.samples.grouping.previous >= 0).to(mrna.device)
        mrna = torch.where(followed, forecasts[own], mrna)
        self.activities.read_mrna(torch.where(is_own, observed[own], mrna), self.noise.rest)
        targets.values = cleaned(observed, extra, forecasts, variances, plain, noise)

    def _rest(self) -> float:
        """Estimate how far cultures start where their regulators' activities would hold them."""
        grouping = self.problem.samples.grouping
        starts = torch.from_numpy(grouping.followed & (grouping.previous < 0)).to(self.bad.device)
        targets = self.targets
        production = (
            weighted_rows(
                self.activities.values[:, starts].contiguous(), targets.sources, targets.weights
            )
            if starts.any()
            else None
        )
        if production is None:
            return 1.0
        production -= production.mean(1, keepdim=True)
        slope = ((targets.values[:, starts] * production).sum() + 1) / (
            production.square().sum() + 1
        )
        return float(slope.clamp(0, 1))

    def _round(self, surveyed: bool, may_flip: bool) -> Tensor:
        targets, activities = self.targets, self.activities
        stacked = activities.stacked(self.basis)
        if not may_flip:  # during the warm-up it would commit genes to unformed activities
            redraw_strongest(targets, self.basis, stacked, self.prior_odds, self.generator)
        expected = targets.draw_edges(
            stacked, self.prior_odds, self.generator, tempered=not may_flip
        )
        self.prior_odds.learn(
            targets.candidates, targets.confidences, targets.inclusion, targets.genes
        )
        activities.draw(self.basis, targets, self.prior_odds.listed, self.generator, learn=surveyed)
        if may_flip:
            wrong = sign_evidence(activities, targets, self.prior_odds.listed, expected).sum(1) < 0
            activities.flip(wrong)
            targets.weights = torch.where(wrong[targets.sources], -targets.weights, targets.weights)
        return expected


def _first_guesses(problem: Problem) -> Tensor:
    """Return the first principal component of each regulator's listed targets, with variance 1."""
    listing, samples = problem.listing, problem.values.shape[1]
    places = listing.confidences[problem.core.cpu().numpy()].nonzero()
    targets, sources = (problem.core.new_tensor(each) for each in places)
    profiles = normalize(problem.values[problem.core], dim=1, eps=1e-3)

    def summed(along: Tensor | None) -> Tensor:
        totals = profiles.new_zeros(len(listing.own_genes), samples)
        for edges in gene_blocks(torch.arange(len(targets), device=targets.device), samples):
            rows = profiles[targets[edges]]
            if along is not None:
                rows *= (rows * along[sources[edges]]).sum(1, keepdim=True)
            totals.index_add_(0, sources[edges], rows)
        return totals

    guesses = mean = summed(None)
    for _ in range(ITERATIONS):
        guesses = normalize(summed(guesses), dim=1)
    return guesses * (guesses * mean).sum(1, keepdim=True).sign() * samples**0.5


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


def sample_posterior(
    problem: Problem, schedule: Schedule, generator: np.random.Generator, on_round: OnRound
) -> Posterior:
    """Run the chains, or only until two halves of them find the same effects."""
    regulators, power = len(problem.listing.own_genes), 0.0
    keys, edges, totals, squares = [], [], None, problem.values.new_zeros(())
    for seed in generator.integers(2**62, size=schedule.chains).tolist():
        chain = Chain(problem, seed)
        expected, (activities, second_moments), coefficients = chain.run(schedule, on_round)
        squares, power = squares + second_moments, power + chain.prior_odds.weight_power
        targets = chain.targets
        chain.activities.expected = activities
        evidence = sign_evidence(chain.activities, targets, chain.prior_odds.listed, expected)
        parts = torch.cat([activities, coefficients, evidence], 1)
        # An activity and its weights can both change sign, so chains must be turned alike.
        agreement = 1 if totals is None else (totals[:, : activities.shape[1]] * activities).sum(1)
        signs = torch.where(agreement + 0 * parts[:, 0] < 0, -1.0, 1.0)
        totals = signs[:, None] * parts + (0 if totals is None else totals)
        expected[1] *= signs[targets.candidates]
        keys.append((targets.genes[:, None] * regulators + targets.candidates).flatten())
        edges.append((expected / expected[0].clamp(min=1)).flatten(1))
        if len(keys) % 2 == 0:
            moments = _aligned(keys, edges)[1]
            halves = ((half.mean(0) > 0.5).cpu().numpy() for half in moments[:, 0].chunk(2))
            if jaccard_index(*halves) >= SETTLED_OVERLAP:
                break
    assert totals is not None
    pairs, moments = _aligned(keys, edges)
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
