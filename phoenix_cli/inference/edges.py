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
from phoenix_cli.tensors.operations import draw_categorical, rows_of, weighted_rows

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
        filled, everyone = self.held < width, torch.arange(self.regulators, device=sources.device)
        signs = None if prior_odds.listing.signs is None else torch.zeros_like(self.confidences)
        for rate, seen in enumerate(stacked.split(self.regulators)):
            for genes in gene_blocks((self.rates == rate).nonzero()[:, 0], self.regulators):
                confidences, listed_signs = prior_odds.listing.rows(self.genes[genes])
                log_odds = prior_odds.log_odds(self.genes[genes], everyone, confidences)
                precisions = self.precisions[genes] / self.variances[genes, None]
                slab = self.weight_variances[genes, None]
                norms = (precisions @ seen.square().T).add_(1 / slab)
                log_odds.sub_(norms.mul(slab).log_(), alpha=0.5)
                missed = (residuals[genes] * precisions) @ seen.T
                overall = (self.responses[genes] * precisions) @ seen.T
                for matches in (missed, overall):  # each becomes the log odds of a single edge
                    matches.square_().div_(norms).mul_(0.5).add_(log_odds)
                missed.scatter_add_(1, sources[genes], filled[genes] * 1e9)
                first = missed.topk(max(filled.shape[1], width // 2), sorted=False).indices
                chosen = overall.scatter_(1, first, torch.inf).topk(width, sorted=False).indices
                self.candidates[genes] = chosen = chosen.sort().values
                self.confidences[genes] = confidences.gather(1, chosen)
                held = torch.where(filled[genes], torch.searchsorted(chosen, sources[genes]), width)
                gains = pad(missed.gather(1, chosen), (0, 1)).scatter_(1, held, -1e9)
                gains[:, -1] = 0
                self.inclusion[genes] = gains.softmax(1)[:, :-1]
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
        by_gene = evidence.logsumexp(2)
        log_prior = torch.zeros_like(by_gene[0])
        for _ in range(constants.ITERATIONS):
            log_prior = (by_gene + log_prior).softmax(1).sum(0).add_(1).log_()
        if generator is None:
            self.rates = (by_gene + log_prior).argmax(1)
        else:
            uniform = torch.rand(len(by_gene), 1, generator=generator).to(by_gene.device)
            self.rates = draw_categorical((by_gene + log_prior).softmax(1), uniform)
        everyone = torch.arange(len(self.genes), device=self.genes.device)
        self.variance_ratios = (evidence[everyone, self.rates].softmax(1) @ grid.log()).exp()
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
                products = own[:, pairs[:, 0]] * own[:, pairs[:, 1]]
                products = (products - products.mean(2, keepdim=True)) @ basis.filters[rate]
                production = weighted_rows(activities, sources[genes], weights)
                between = production @ basis.filters[faster] - production @ basis.filters[slower]
                between += values @ basis.starts[faster] - values @ basis.starts[slower]
                interactions = torch.cat([products, between[:, None]], 1)
                linear = rows_of(stacked, rate * self.regulators + sources[genes])
                features = torch.cat([linear, interactions @ axes], 1)
                used = pad((weights != 0).float(), (0, interactions.shape[1]), value=1)
                scales = used * self.scales[genes]
                fit = batched_ridge(features, values @ axes, self.precisions[genes], scales)
                self.interactions[genes] = (fit.coefficients[:, None, slots:] @ interactions)[:, 0]

    def draw_edges(
        self, stacked: Tensor, prior_odds: PriorOdds, generator: torch.Generator, tempered: bool
    ) -> Tensor:
        """Redraw the edges; return what `Draw.expected` holds."""
        width, samples = self.candidates.shape[1], self.values.shape[1]
        log_odds = prior_odds.log_odds(self.genes, self.candidates, self.confidences)
        # No model is exact, so ever more samples must not make its misfits into sure edges.
        tempering = 1 + tempered * samples / constants.MOST_DEGREES_OF_FREEDOM
        degrees_of_freedom = max(samples - 1, 1) / tempering
        rows, ridge = self.stacked_rows(self.candidates), self.scales.pow(-2)
        needs = torch.maximum(self.inclusion.sum(1), (self.held < width).sum(1) - 1)
        self.held, self.weights = self.held.sort().values, torch.zeros_like(self.weights)
        totals, squares = log_odds.new_empty(3, *log_odds.shape), torch.empty_like(self.variances)
        for genes, slots in self._by_need(needs, 2, width * width // 4):
            grams = []
            for part in gene_blocks(genes, width * samples):
                columns = torch.cat([rows_of(stacked, rows[part]), self.responses[part, None]], 1)
                columns *= self.precisions[part, None].sqrt()
                grams.append(columns @ columns.mT)
            signs = None if self.signs is None else self.signs[genes]
            noise = self.variances[genes, None].sqrt()
            slab_prior = SlabPrior(log_odds[genes], signs, ridge[genes], noise)
            held = self.held[genes, :slots]
            draw = sweep(torch.cat(grams), degrees_of_freedom, slab_prior, held, generator)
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
            norms = seen.square() @ precisions.T
            for genes in gene_blocks((self.rates == rate).nonzero()[:, 0], width * samples):
                own, candidates = residuals[genes], self.candidates[genes]
                noise = self.variances[genes, None, None]
                slab = self.weight_variances[genes, None, None]
                signs = 0 * slab if self.signs is None else self.signs[genes, :, None]
                lead = constants.SIGN_LEAD * signs
                # Genes x candidates x variance ratios, with the weight in the slab's deviations.
                matches = (rows_of(seen, candidates) * own[:, None]) @ precisions.T
                information = rows_of(norms, candidates).mul_(slab / noise).add_(1)
                squares = matches.mul_(slab.sqrt() / noise).add_(lead).square_().div_(information)
                moments = (squares + 1).div_(information.pow_(1.5)).div_(1 + lead.square())
                factors = squares.sub_(lead.square()).mul_(0.5).add_(moments.log_())
                logits = pad(factors.add_(log_odds[genes, :, None]), (0, 0, 0, 1))
                without = prior - own.square() @ precisions.T / (2 * noise[:, 0])
                by_ratio = (logits.logsumexp(1) + without).softmax(1)
                ratio = draw_categorical(by_ratio, uniform[0, genes])
                logits = logits.gather(2, ratio[:, None, None].expand(-1, width + 1, 1))[:, :, 0]
                edge = draw_categorical(logits.softmax(1), uniform[1, genes])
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
