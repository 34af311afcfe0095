"""The sampler's step for the genes: each one's edges, rate, variance ratio and interactions.

    x_g = F(r_g) (sum_j w_gj a_j + interactions) + e_g

w is drawn by spike-and-slab regression on a shortlist of regulators. The rate r is drawn from a
grid by its marginal likelihood, under a prior that is estimated from all genes (empirical Bayes).
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from phoenix_cli import constants
from phoenix_cli.inference.gaussian_process import Basis, by_rate
from phoenix_cli.inference.prior_odds import IMPOSSIBLE, PriorOdds
from phoenix_cli.inference.spike_and_slab import SlabPrior, sweep
from phoenix_cli.tensors.device import gene_blocks
from phoenix_cli.tensors.linear_algebra import Blocks, batched_ridge, pairs_among
from phoenix_cli.tensors.operations import (
    draw_categorical,
    exponentials_,
    places_of_largest,
    product,
    rows_of,
    softmax,
    weighted_rows,
)

LEAST_VARIANCE = 1e-5


class EdgeSampler:
    """`stacked` is always the activities as seen at every rate: (rates * regulators) x axes."""

    def __init__(self, genes: Tensor, values: Tensor, regulators: int, rate: int) -> None:
        count, width = len(genes), min(constants.CANDIDATES, regulators)
        self.genes, self.values, self.regulators = genes, values, regulators
        self.interactions = torch.zeros_like(values)  # what is not linear in the activities
        self.rates = torch.full_like(genes, rate)
        self.variance_ratios = values.new_ones(count)
        # An edge moves a responsive gene further. Half of a gene's variance is the pooled one.
        self.weight_variances = constants.SLAB_VARIANCE * (1 + values.var(1, correction=0)) / 2
        self.variances = values.var(1, correction=0) + LEAST_VARIANCE
        self.candidates = genes.new_zeros(count, width)
        self.confidences = values.new_zeros(count, width)
        self.signs: Tensor | None = None
        self.held = genes.new_full((count, min(constants.SLOTS, width)), width)
        self.weights = values.new_zeros(self.held.shape)
        self.inclusion = values.new_zeros(count, width)
        self.responses, self.precisions = values, values

    @property
    def sources(self) -> Tensor:
        """Each slot's regulator; any one for an empty slot, whose weight is 0."""
        return self.candidates.gather(1, self.held.clamp(max=self.candidates.shape[1] - 1))

    @property
    def listed(self) -> Tensor:
        """Whether the prior lists each slot's edge."""
        return self.confidences.gather(1, self.held.clamp(max=self.candidates.shape[1] - 1)) > 0

    @property
    def scales(self) -> Tensor:
        return (self.weight_variances / self.variances).sqrt()[:, None]

    def stacked_rows(self, sources: Tensor) -> Tensor:
        return self.rates[:, None] * self.regulators + sources

    def residuals(self, stacked: Tensor) -> Tensor:
        rows = self.stacked_rows(self.sources)
        return self.responses - weighted_rows(stacked, rows, self.weights)

    def usual_delay(self, basis: Basis) -> Blocks:
        """Return the filter of the average gene, among those that move at all."""
        counts = torch.bincount(self.rates, minlength=len(basis.variances)).float()
        counts[0] = 1e-3
        return basis.filters.mixed(counts / counts.sum())

    def take_over(self, core: "EdgeSampler") -> None:
        """Continue from a sampler of some of these genes."""
        genes = core.genes
        self.values[genes] = core.values
        self.rates[genes] = core.rates
        self.variance_ratios[genes] = core.variance_ratios
        self.variances[genes] = core.variances
        self.candidates[genes] = core.candidates
        self.held[genes] = core.held
        self.weights[genes] = core.weights

    def rotate(self, basis: Basis) -> None:
        """Express the values along the basis's axes, where their residuals are independent."""
        self.responses = by_rate(self.values - self.interactions, self.rates, basis.axes)
        self.precisions = basis.precisions(self.rates, self.variance_ratios)

    def shortlist(self, stacked: Tensor, prior_odds: PriorOdds) -> None:
        """Keep the held edges, the best matches to what they miss, and the best matches overall."""
        residuals, sources, width = self.residuals(stacked), self.sources, self.candidates.shape[1]
        filled = self.held < width
        signs = None if prior_odds.listing.signs is None else torch.zeros_like(self.confidences)
        for rate, seen in enumerate(stacked.split(self.regulators)):
            for genes in gene_blocks((self.rates == rate).nonzero()[:, 0], self.regulators):
                confidences, listed_signs = prior_odds.listing.rows(self.genes[genes])
                precisions = self.precisions[genes] / self.variances[genes, None]
                slab = self.weight_variances[genes, None]
                norms = product(precisions * slab, seen.square().T)
                log_odds = prior_odds.of_all(self.genes[genes]).sub_(norms.log1p(), alpha=0.5)
                both = torch.stack([residuals[genes], self.responses[genes]])
                matches = product(both.mul_(precisions * (slab / 2).sqrt()), seen.T).square_()
                # The log odds of a single edge.
                missed, overall = torch.addcdiv(log_odds, matches, norms.add_(1), out=matches)
                missed.scatter_add_(1, sources[genes], filled[genes] * 1e9)
                first = places_of_largest(missed, max(filled.shape[1], width // 2))
                chosen = places_of_largest(overall.scatter_(1, first, torch.inf), width)
                self.candidates[genes] = chosen = chosen.sort().values
                self.confidences[genes] = confidences.gather(1, chosen)
                held = torch.where(filled[genes], torch.searchsorted(chosen, sources[genes]), width)
                gains = pad(missed.gather(1, chosen), (0, 1)).scatter_(1, held, -1e9)
                gains[:, -1] = 0
                self.inclusion[genes] = softmax(gains)[:, :-1]
                if signs is not None and listed_signs is not None:
                    signs[genes] = listed_signs.gather(1, chosen)
        self.held = torch.where(filled, torch.searchsorted(self.candidates, sources), width)
        self.signs = signs

    def choose_rates(
        self, basis: Basis, stacked: Tensor, generator: torch.Generator | None = None
    ) -> None:
        """Draw each gene's rate given its likeliest regulators, or take the likeliest rate."""
        grid = self.values.new_tensor(constants.VARIANCE_RATIOS)
        evidence = self._log_likelihoods(basis, stacked, grid)
        evidence -= (grid.log() / constants.VARIANCE_RATIO_DEVIATION).square() / 2
        of_rates = softmax(evidence.flatten(1)).view_as(evidence).sum(2)
        counts = torch.ones_like(of_rates[0])
        for _ in range(constants.ITERATIONS):
            counts = counts * ((of_rates @ counts).reciprocal_() @ of_rates) + 1
        posterior = of_rates * counts
        if generator is None:
            self.rates = posterior.argmax(1)
        else:
            uniform = torch.rand(len(posterior), 1, generator=generator).to(posterior.device)
            self.rates = draw_categorical(posterior / posterior.sum(1, keepdim=True), uniform)
        everyone = torch.arange(len(self.genes), device=self.genes.device)
        self.variance_ratios = (softmax(evidence[everyone, self.rates]) @ grid.log()).exp()
        self.rotate(basis)

    def _log_likelihoods(self, basis: Basis, stacked: Tensor, grid: Tensor) -> Tensor:
        """Return genes x rates x this grid of variance ratios, with the weights integrated out."""
        likely = pad(self.inclusion, (0, 1)).scatter(1, self.held, 1.0)[:, :-1]
        shares, places = likely.clamp(max=1).topk(self.held.shape[1])
        sources, scales = self.candidates.gather(1, places), shares.sqrt() * self.scales
        samples = self.values.shape[1]
        evidence = self.values.new_empty(len(self.genes), len(basis.variances), len(grid))
        for genes, slots in self._by_need(shares.sum(1), 1, places.shape[1] * samples):
            linear = self.values[genes] - self.interactions[genes]
            for rate, seen in enumerate(stacked.split(self.regulators)):
                features = rows_of(seen, sources[genes, :slots])
                own = basis.precisions(rate, self.variance_ratios[genes])
                fit = batched_ridge(features, linear @ basis.axes[rate], own, scales[genes, :slots])
                precisions = basis.precisions(rate, grid)
                squares = torch.addmm(fit.penalty[:, None], fit.residuals.square_(), precisions.T)
                found = squares.add_(LEAST_VARIANCE * samples).log_().mul_(-samples / 2)
                found += precisions.log().sum(1) / 2
                evidence[genes, rate] = found - fit.complexity[:, None] - basis.log_volumes[rate]
        return evidence

    def fit_interactions(self, basis: Basis, stacked: Tensor, activities: Tensor) -> None:
        """Set aside what curvature or an untried rate explains: it is no further edge."""
        sources, deviations = self.sources, activities.std(1, correction=0)
        standard = (activities - activities.mean(1, keepdim=True)) / (deviations[:, None] + 1e-4)
        slots, last = sources.shape[1], len(basis.variances) - 1
        effects = self.weights.abs() * deviations[sources]
        sizes, places = effects.topk(min(constants.INTERACTING, slots))
        strongest = sources.gather(1, places)
        pairs = pairs_among(places.shape[1], places.device)
        self.interactions = torch.zeros_like(self.values)
        for rate in range(last + 1):
            regulated = ((self.rates == rate) & (sizes[:, 0] > 0)).nonzero()[:, 0]
            faster, slower = min(rate + 1, last), max(rate - 1, 0)
            for genes in gene_blocks(regulated, (len(pairs) + slots) * standard.shape[1]):
                values, weights, axes = self.values[genes], self.weights[genes], basis.axes[rate]
                own = rows_of(standard, strongest[genes]) * sizes[genes, :, None].sqrt()
                products = own.index_select(1, pairs[:, 0]).mul_(own.index_select(1, pairs[:, 1]))
                products -= products.mean(2, keepdim=True)
                production = weighted_rows(activities, sources[genes], weights)
                between = production @ basis.filters[faster] - production @ basis.filters[slower]
                between += values @ basis.starts[faster] - values @ basis.starts[slower]
                linear = rows_of(stacked, rate * self.regulators + sources[genes])
                curved = products @ basis.responses[rate], between[:, None] @ axes
                features = torch.cat([linear, *curved], 1)
                used = pad((weights != 0).float(), (0, len(pairs) + 1), value=1)
                scales = used * self.scales[genes]
                fit = batched_ridge(features, values @ axes, self.precisions[genes], scales)
                found = (fit.coefficients[:, None, slots:-1] @ products)[:, 0] @ basis.filters[rate]
                self.interactions[genes] = found.addcmul_(fit.coefficients[:, -1:], between)

    def draw_edges(
        self, stacked: Tensor, prior_odds: PriorOdds, generator: torch.Generator, tempered: bool
    ) -> Tensor:
        """Redraw the edges; return what `Draw.expected` holds."""
        width, samples = self.candidates.shape[1], self.values.shape[1]
        log_odds = prior_odds.log_odds(self.genes, self.candidates, self.confidences)
        # No model is exact, so ever more samples must not make its misfits into sure edges.
        tempering = 1 + tempered * samples / constants.MOST_DEGREES_OF_FREEDOM
        degrees_of_freedom = max(samples - 1, 1) / tempering
        table, ridge = torch.cat([stacked, self.responses]), self.scales.pow(-2)
        own = torch.arange(len(stacked), len(table), device=table.device)[:, None]
        rows = torch.cat([self.stacked_rows(self.candidates), own], 1)
        needs = torch.maximum(self.inclusion.sum(1), (self.held < width).sum(1) - 1)
        self.held, self.weights = self.held.sort().values, torch.zeros_like(self.weights)
        totals, squares = log_odds.new_empty(3, *log_odds.shape), torch.empty_like(self.variances)
        for genes, slots in self._by_need(needs, 2, width * width // 4):
            grams = table.new_empty(len(genes), width + 1, width + 1)
            parts = gene_blocks(genes, width * samples)
            for part, gram in zip(parts, grams.tensor_split(len(parts)), strict=True):
                columns = rows_of(table, rows[part]).mul_(self.precisions[part, None].sqrt())
                torch.bmm(columns, columns.mT, out=gram)
            signs = None if self.signs is None else self.signs[genes]
            noise = self.variances[genes, None].sqrt()
            slab_prior = SlabPrior(log_odds[genes], signs, ridge[genes], noise)
            held = self.held[genes, :slots]
            draw = sweep(grams, degrees_of_freedom, slab_prior, held, generator)
            self.held[genes, :slots], self.weights[genes, :slots] = draw.held, draw.weights
            squares[genes], totals[:, genes] = draw.residual, draw.expected
        self.variances = squares / max(samples - 1, 1) + LEAST_VARIANCE
        self.inclusion = totals[0].clamp(max=1)
        return totals

    def redraw_strongest(
        self, basis: Basis, stacked: Tensor, prior_odds: PriorOdds, generator: torch.Generator
    ) -> None:
        """A blocked Gibbs step: redraw each gene's strongest edge together with its variance ratio.

        A large response is either an edge's doing or a wide residual. Drawn one given the other,
        whichever explained it first would keep it. Here the edge's weight is integrated out, and
        the pair is drawn from a table of candidates x variance ratios, given the other edges.
        """
        width, samples = self.candidates.shape[1], self.values.shape[1]
        sizes = stacked.square().mean(1)[self.stacked_rows(self.sources)]
        slot = (self.weights.square() * sizes).argmax(1, keepdim=True)
        self.weights.scatter_(1, slot, 0.0)
        self.held.scatter_(1, slot, width)
        log_odds = prior_odds.log_odds(self.genes, self.candidates, self.confidences)
        log_odds = pad(log_odds, (0, 1)).scatter_(1, self.held, IMPOSSIBLE)[:, :-1]
        residuals, grid = self.residuals(stacked), stacked.new_tensor(constants.VARIANCE_RATIOS)
        penalties = (grid.log() / constants.VARIANCE_RATIO_DEVIATION).square()
        uniform = torch.rand(2, len(slot), 1, generator=generator).to(stacked.device)
        for rate, seen in enumerate(stacked.split(self.regulators)):
            precisions = basis.precisions(rate, grid)
            prior = (precisions.log().sum(1) - penalties) / 2
            norms = precisions @ seen.square().T
            for genes in gene_blocks((self.rates == rate).nonzero()[:, 0], width * samples):
                own, candidates = residuals[genes], self.candidates[genes]
                noise, slab = self.variances[genes, None], self.weight_variances[genes, None]
                lead = constants.SIGN_LEAD * (0 * slab if self.signs is None else self.signs[genes])
                # Variance ratios x genes x candidates, with the weight in the slab's deviations.
                pulls = rows_of(seen, candidates).mul_((own * (slab.sqrt() / noise))[:, None])
                matches = product(precisions, pulls.flatten(0, 1).T).view(-1, len(genes), width)
                information = norms.gather(1, candidates.view(1, -1).expand(len(grid), -1))
                roots = information.view_as(matches).mul_(slab / noise).add_(1).rsqrt_()
                squares = matches.add_(lead).mul_(roots).square_()
                before = log_odds[genes] - lead.square() / 2 - lead.square().log1p()
                logits = before.add(squares, alpha=0.5)
                top = logits.amax(2, keepdim=True).clamp_(min=0)
                odds = exponentials_(logits.sub_(top)).mul_(squares.add_(1)).mul_(roots.pow_(3))
                totals = odds.sum(2, keepdim=True).add_(top.neg().exp_())
                without = prior - own.square() @ precisions.T / (2 * noise)
                by_ratio = softmax(without.add_(totals.log().add_(top)[:, :, 0].T))
                ratio = draw_categorical(by_ratio, uniform[0, genes])
                chosen = ratio, torch.arange(len(genes), device=genes.device)
                # The last column, no edge, takes what the others leave.
                shares = pad(odds[chosen] / totals[chosen], (0, 1))
                edge = draw_categorical(shares, uniform[1, genes])
                self.held[genes, slot[genes, 0]] = edge
                self.variance_ratios[genes], self.precisions[genes] = grid[ratio], precisions[ratio]

    def _by_need(self, edges: Tensor, few: int, floats: int) -> list[tuple[Tensor, int]]:
        """Split the genes into blocks, with their slots. Most of a genome expects no edge."""
        tiers = (edges < 0.5, few), (edges >= 0.5, self.held.shape[1])
        return [
            (genes, slots)
            for chosen, slots in tiers
            for genes in gene_blocks(chosen.nonzero()[:, 0], floats)
        ]
