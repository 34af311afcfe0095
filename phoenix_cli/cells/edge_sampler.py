"""The Gibbs sampler for cells: spike-and-slab regression of each gene on latent activities.

    x_g + delay * dx_g/dt = sum_j w_gj a_j + e_g

Two things show an edge. Between metacells, a gene follows its regulators with a delay; but many
regulators have nearly the same trajectory there. Within a metacell, each regulator's own
fluctuations move its targets together, and tell such regulators apart. An activity is read from its
mRNA and its targets, and each gene is regressed on the activities as they are read without it.
That changes the reading by a term of rank one, so no gene needs a solve of its own.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from phoenix_cli.cells.gene_trends import Covariation, GeneTrends
from phoenix_cli.cells.precedence import Precedence
from phoenix_cli.constants import SLOTS
from phoenix_cli.inference.prior_odds import IMPOSSIBLE, Listing, PriorOdds
from phoenix_cli.inference.spike_and_slab import SlabPrior, sweep
from phoenix_cli.tensors.operations import product

SHORTLIST = 32  # candidate regulators of each gene
CLOSED_ROUNDS, SHORTLIST_EVERY = 4, 4
ORDER_FROM, ORDER_EVERY = 7, 4  # the rounds in which an order of the regulators is drawn
SWITCH_MISFIT = 4.0  # on the variance, among regulators: switches are the least linear of genes
USUAL_SLOPE = 0.7  # of a gene's log on a regulator's
DELAY_DEVIATION = 0.3  # between genes, as a share of the usual delay
MISFIT, MISFIT_DOF = 0.05, 6.0  # relative to the size of a gene's trajectory
HIDDEN, HIDDEN_DOF = 0.05, 10.0  # the same for an activity and its mRNA's trajectory
USUAL_FLUCTUATION = 0.15  # of an activity within a metacell, over a typical gene's noise
MOST_SHARED = 0.6  # of any gene's variance within a metacell, that one activity makes
MOST_WEIGHT = 15_000  # in cells: with more, the model's faults would pass for edges
LEAST_NOISE = 0.3  # the share of a gene's residual variance that no activity explains


@dataclass(frozen=True)
class Between:
    """The activities' trajectories over the metacells."""

    activities: Tensor  # regulators x axes
    variances: Tensor  # per regulator
    influences: Tensor  # genes x regulators
    errors: Tensor  # genes x axes

    def features(self, candidates: Tensor) -> Tensor:
        influences = self.influences.gather(1, candidates)
        return self.activities[candidates].addcmul_(influences[:, :, None], self.errors[:, None])


@dataclass(frozen=True)
class Within:
    """The activities' covariances within metacells: with each other, and genes x regulators."""

    reliabilities: Tensor  # per regulator, the share of its fluctuations that can be read
    products: Tensor
    matches: Tensor  # with each gene
    influences: Tensor
    loadings: Tensor
    errors: Tensor  # with each gene's error, which is its fitted value less its own

    def grams(self, candidates: Tensor) -> Tensor:
        matches, errors = self.matches.gather(1, candidates), self.errors.gather(1, candidates)
        influences = self.influences.gather(1, candidates)
        with_gene = (self.loadings * self.matches).sum(1, keepdim=True) - 1
        variances = (self.loadings * self.errors).sum(1, keepdim=True) - with_gene
        half = influences[:, :, None] * errors.addcmul(influences, variances / 2)[:, None]
        grams = matches.new_ones(len(matches), matches.shape[1] + 1, matches.shape[1] + 1)
        products = self.products[candidates[:, :, None], candidates[:, None]]
        grams[:, :-1, :-1] = products + half + half.mT
        grams[:, -1, :-1] = grams[:, :-1, -1] = matches + influences * with_gene
        return grams


class CellChain:
    def __init__(
        self, trends: GeneTrends, listing: Listing, prior_weight: float | None, seed: int
    ) -> None:
        self.trends, self.generator = trends, torch.Generator().manual_seed(seed)
        self.prior_odds, self.own = PriorOdds(listing, prior_weight), listing.own_genes
        self.measured = (self.own >= 0).nonzero()[:, 0]  # the regulators that have a gene
        self.genes = torch.arange(len(trends.values), device=self.own.device)
        self.confidences, self.signs = listing.rows(self.genes)
        self.cells = 1 / (1 / trends.covariation.cells + 1 / MOST_WEIGHT)
        delays = DELAY_DEVIATION * trends.velocities[:, None]
        self.nuisances = torch.cat([delays, trends.curvature], 1)
        self.usual_misfit = MISFIT**2 * trends.values.square().sum(1) + trends.sampling
        self.misfit = self.usual_misfit.clone()
        self.expected, self.usual_hidden = self._expected_activities()
        self.hidden, self.activities = self.usual_hidden.clone(), self.expected
        self.usual_fluctuation = (USUAL_FLUCTUATION / trends.units.median()) ** 2
        self.fluctuations = self.usual_fluctuation.expand(len(self.own)).clone()
        self.weights = torch.zeros_like(self.confidences)
        self.forbidden, self.leading = self.weights != 0, torch.ones_like(self.hidden)
        self.orders = np.random.default_rng(seed)
        count = min(SHORTLIST, len(self.own))
        self.candidates = self.genes.new_tensor(range(count)).repeat(len(self.genes), 1)
        self.held = self.genes.new_full((len(self.genes), SLOTS), count)

    def round(self, number: int) -> Tensor:
        """Return `Draw.expected` for the `candidates`."""
        self.prior_odds.closed &= number < CLOSED_ROUNDS
        between, within = self._read_between(), self._read_within()
        if number % SHORTLIST_EVERY == 0 and len(self.own) > SHORTLIST:
            self._shortlist(within)
        candidates, trends = self.candidates, self.trends
        columns = torch.cat([between.features(candidates), trends.responses[:, None]], 1)
        nuisances = self.nuisances / self.misfit.sqrt()[:, None, None]
        inner = nuisances @ nuisances.mT
        inner.diagonal(dim1=1, dim2=2).add_(1)
        matches = nuisances @ columns.mT
        grams = (columns @ columns.mT).baddbmm_(matches.mT, inner.inverse() @ matches, alpha=-1)
        confidences = self.confidences.gather(1, candidates)
        log_odds = self.prior_odds.log_odds(self.genes, candidates, confidences)
        signs = None if self.signs is None else self.signs.gather(1, candidates)
        slab_prior = SlabPrior(log_odds, signs, (USUAL_SLOPE * trends.units[:, None]) ** -2)
        whole = within.grams(candidates).mul_(self.cells)
        if number >= ORDER_FROM and (number - ORDER_FROM) % ORDER_EVERY == 0:
            self._order(whole, grams, slab_prior)
        log_odds.masked_fill_(self.forbidden.gather(1, candidates), IMPOSSIBLE)
        whole.addcdiv_(grams, self.misfit[:, None, None])
        axes = columns.shape[2]
        draw = sweep(whole, round(self.cells) + axes, slab_prior, self.held, self.generator)
        self.held = draw.held
        drawn = grams.new_zeros(grams.shape[:2]).scatter_(1, draw.held, draw.weights)
        drawn[:, -1] = -1
        self.weights = torch.zeros_like(self.weights).scatter_(1, candidates, drawn[:, :-1])
        left = ((grams @ drawn[:, :, None])[:, :, 0] * drawn).sum(1).clamp(min=0)
        typical = (left / self.usual_misfit).median().clamp(min=0.25 * axes) / axes
        self.misfit = (left + MISFIT_DOF * typical * self.usual_misfit) / (axes + MISFIT_DOF)
        self.prior_odds.learn(candidates, confidences, draw.expected[0].clamp(max=1), self.genes)
        return draw.expected

    def _order(self, within: Tensor, between: Tensor, slab_prior: SlabPrior) -> None:
        """Forbid the edges that go against a newly drawn order of the regulators."""
        genes = self.own[self.measured]
        candidates, misfit = self.candidates[genes], SWITCH_MISFIT * self.usual_misfit[genes]
        grams = within[genes] + between[genes] / misfit[:, None, None]
        own = SlabPrior(slab_prior.log_odds[genes], None, slab_prior.ridge[genes])
        precedence = Precedence(grams, own, self.measured, candidates, self.activities)
        forbidden, leading = precedence.draw(self.orders)
        marks = torch.from_numpy(forbidden).to(genes.device)
        self.forbidden[genes] = self.forbidden[genes].scatter(1, candidates, marks)
        self.leading[self.measured] = self.leading.new_tensor(leading)

    def _expected_activities(self) -> tuple[Tensor, Tensor]:
        """An unmeasured regulator starts from the leading trajectory of its listed targets."""
        trends, measured = self.trends, self.own >= 0
        listed, profiles = self.confidences.sign(), normalize(trends.values, dim=1)
        guesses = mean = (listed if self.signs is None else listed + self.signs).T @ profiles
        for _ in range(6):
            guesses = normalize((listed * (profiles @ guesses.T)).T @ profiles, dim=1)
        typical = trends.proteins.norm(dim=1).quantile(0.75)
        guesses *= (guesses * mean).sum(1, keepdim=True).sign() * typical
        expected = torch.where(measured[:, None], trends.proteins[self.own], guesses)
        hidden = self.usual_misfit[self.own] / trends.units[self.own] ** 2 * (HIDDEN / MISFIT) ** 2
        return expected, torch.where(measured, hidden, (4 * HIDDEN * typical) ** 2)

    def _loadings(self, own_loadings: Tensor | float) -> Tensor:
        """A regulator's gene tells of its own activity, and not of its regulators'."""
        loadings, genes = self.weights.clone(), self.own[self.measured]
        loadings[genes] = 0
        loadings[genes, self.measured] = own_loadings
        return loadings

    def _read_between(self) -> Between:
        noise = self.misfit + self.nuisances.square().mean(2).sum(1)
        loadings = self._loadings(0.0)
        read = read_between(loadings, self.trends.responses, noise, self.expected, self.hidden)
        self.activities, axes = read.activities, self.expected.shape[1]
        squares = (read.activities - self.expected).square().sum(1) + axes * read.variances
        self.hidden = (squares + HIDDEN_DOF * self.usual_hidden) / (axes + HIDDEN_DOF)
        return read

    def _read_within(self) -> Within:
        loadings = self._loadings(self.trends.units[self.own[self.measured]])
        read = read_within(loadings, self.trends.covariation, self.fluctuations)
        # MacKay's update, lengthened: expectation-maximisation would take hundreds of rounds.
        ratios = read.products.diagonal() / (read.reliabilities * self.fluctuations)
        found = self.fluctuations * ratios.clamp(0.3, 3) ** 3
        known = self.cells * read.reliabilities**2
        pooled = (known * found + 2 * self.usual_fluctuation) / (known + 2)
        self.fluctuations = pooled.minimum(MOST_SHARED / loadings.square().amax(0))
        return read

    def _shortlist(self, within: Within) -> None:
        """Keep the held edges, those that would add most to them, and those that look like them."""
        activities, responses, misfit = self.activities, self.trends.responses, self.misfit[:, None]
        norms = activities.square().sum(1) / misfit + self.cells * within.products.diagonal()
        left = (responses - self.weights @ activities) @ activities.T / misfit
        left += self.cells * (within.matches - self.weights @ within.products)
        alone = responses @ activities.T / misfit + self.cells * within.matches
        adding, alike = (each.square() / (2 * norms + 1e-9) for each in (left, alone))
        alike = (alike - alike.amax(1, keepdim=True)).div_(4).clamp_(min=-8) + 8
        every = torch.arange(len(self.own), device=self.own.device)[None]
        scores = self.prior_odds.log_odds(self.genes, every, self.confidences)
        scores = scores + adding.maximum(alike) + 1e6 * (self.weights != 0)
        sources = self.candidates.gather(1, self.held.clamp(max=SHORTLIST - 1))
        self.candidates = scores.topk(SHORTLIST).indices
        places = (sources[:, :, None] == self.candidates[:, None]).int().argmax(2)
        self.held = places.where(self.held < SHORTLIST, SHORTLIST)


def _posterior(loadings: Tensor, noise: Tensor, prior: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the activities' covariance, and as genes x regulators, each gene's gain.

    The third is how far the activities move, per unit of a gene's error, if that gene is left out.
    """
    precise = loadings / noise[:, None]
    covariance = (product(precise.T, loadings).double() + (1 / prior).diag()).inverse().float()
    gains = product(precise, covariance)
    return covariance, gains, gains / (1 - (gains * loadings).sum(1, keepdim=True)).clamp(min=1e-3)


def read_between(
    loadings: Tensor, responses: Tensor, noise: Tensor, means: Tensor, variances: Tensor
) -> Between:
    """`means` and `variances` are the activities' before the targets are seen."""
    covariance, gains, influences = _posterior(loadings, noise, variances)
    activities = means + gains.T @ (responses - loadings @ means)
    return Between(activities, covariance.diagonal(), influences, loadings @ activities - responses)


def read_within(loadings: Tensor, covariation: Covariation, variances: Tensor) -> Within:
    core = covariation.core
    noise = (1 - loadings[core].square() @ variances).clamp(min=LEAST_NOISE)
    covariance, gains, influences = _posterior(loadings[core], noise, variances)
    matches = product(covariation.correlations, gains)
    products = product(gains.T, matches[core])
    reliabilities = (1 - covariance.diagonal() / variances).clamp(min=1e-6)
    influences = torch.zeros_like(loadings).index_copy_(0, core, influences)
    errors = product(loadings, products) - matches
    return Within(reliabilities, products, matches, influences, loadings, errors)
