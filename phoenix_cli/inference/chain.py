"""Alternate between the edges and the activities, and average over the later rounds."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from phoenix_cli.constants import ITERATIONS, PERIOD
from phoenix_cli.core.deterministic import median
from phoenix_cli.core.device import gene_blocks
from phoenix_cli.inference.activities import Activities
from phoenix_cli.inference.cleaning import bad_samples, cleaned, left_out
from phoenix_cli.inference.noise import Noise, by_rate
from phoenix_cli.inference.odds import Listing, Odds
from phoenix_cli.inference.regulon_means import RegulonMeans
from phoenix_cli.inference.samples import Samples
from phoenix_cli.inference.signs import sign_evidence
from phoenix_cli.inference.strongest_edge import redraw_strongest
from phoenix_cli.inference.targets import Targets, weighted_rows


@dataclass(frozen=True)
class Problem:
    samples: Samples
    values: Tensor  # genes x samples; 0 where missing
    extra: Tensor  # genes x samples: variance beyond the gene's usual; infinite where missing
    listing: Listing
    regulons: RegulonMeans
    perturbed: Tensor  # regulators x samples x (knocked out, knocked down, over-expressed)
    core: Tensor  # the genes that the early rounds use, ascending, with every regulator's own
    prior_weight: float | None
    levelled: bool  # by size factors, which take up part of any response that most genes share


@dataclass(frozen=True)
class Schedule:
    warm_up: int
    averaged: int


class Chain:
    def __init__(self, problem: Problem, seed: int) -> None:
        self.problem, self.generator = problem, torch.Generator().manual_seed(seed)
        self.noise, self.odds = Noise(problem.samples), Odds(problem.listing, problem.prior_weight)
        own = problem.listing.own_genes
        self.activities = Activities(
            problem.samples, problem.values[own], own >= 0, problem.perturbed, problem.regulons
        )
        self.activities.start_from(_first_guesses(problem))
        self.bad = torch.zeros_like(problem.values[0], dtype=torch.bool)
        self.depths = torch.zeros_like(problem.values[0])  # what the size factors got wrong
        self.basis = self.noise.basis()
        self.targets = self._start(problem.core)

    def run(
        self, schedule: Schedule, on_round: Callable[[], None]
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the averages of `Draw.expected`, the activities' moments and the coefficients."""
        for number in range(schedule.warm_up):
            self.odds.closed &= number < PERIOD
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

    def _start(self, genes: Tensor) -> Targets:
        """Begin without edges, from each gene's own rate and noise."""
        own = self.problem.listing.own_genes
        targets = Targets(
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
        self.targets.shortlist(stacked, self.odds)
        self.targets.draw_edges(stacked, self.odds, self.generator, tempered=True)

    def _survey(self, number: int, shortlist: bool) -> None:
        """Update all that is too slow to draw in every round."""
        targets, noise = self.targets, self.noise
        residuals = targets.residuals(self.activities.stacked(self.basis))
        self._clean(residuals, number)
        spreads = noise.learn(self.basis, residuals, targets.rates, targets.spreads)
        if number >= PERIOD:  # earlier, they would take up what the listed edges will explain
            noise.find_programmes(self.basis, residuals, targets.rates, targets.spreads)
        targets.spreads, noise.rest = spreads, self._rest() if number else noise.rest
        self.basis = noise.basis()
        stacked = self.activities.stacked(self.basis)
        targets.precisions = self.basis.precisions(targets.rates, targets.spreads)
        if number:
            targets.fit_bends(self.basis, stacked, self.activities.values)
        targets.rotate(self.basis)
        if shortlist:
            targets.shortlist(stacked, self.odds)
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
        goals = (
            weighted_rows(
                self.activities.values[:, starts].contiguous(), targets.sources, targets.weights
            )
            if starts.any()
            else None
        )
        if goals is None:
            return 1.0
        goals -= goals.mean(1, keepdim=True)
        slope = ((targets.values[:, starts] * goals).sum() + 1) / (goals.square().sum() + 1)
        return float(slope.clamp(0, 1))

    def _round(self, surveyed: bool, may_flip: bool) -> Tensor:
        targets, activities = self.targets, self.activities
        stacked = activities.stacked(self.basis)
        if not may_flip:  # during the warm-up it would commit genes to unformed activities
            redraw_strongest(targets, self.basis, stacked, self.odds, self.generator)
        expected = targets.draw_edges(stacked, self.odds, self.generator, tempered=not may_flip)
        self.odds.learn(targets.candidates, targets.confidences, targets.chances, targets.genes)
        activities.draw(self.basis, targets, self.odds.listed, self.generator, learn=surveyed)
        if may_flip:
            wrong = sign_evidence(activities, targets, self.odds.listed, expected).sum(1) < 0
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
