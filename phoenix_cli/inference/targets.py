"""The genes' side of the chain: each gene's rate, noise, candidate regulators and current edges."""

import torch
from torch import Tensor

from phoenix_cli.constants import (
    CANDIDATES,
    INTERACTING,
    ITERATIONS,
    MOST_FREEDOM,
    SLAB_VARIANCE,
    SLOTS,
    SPREAD_DEVIATION,
    SPREADS,
)
from phoenix_cli.core.deterministic import drawn
from phoenix_cli.core.device import gene_blocks
from phoenix_cli.inference.blocks import Blocks
from phoenix_cli.inference.noise import Basis, by_rate
from phoenix_cli.inference.odds import Odds
from phoenix_cli.inference.regression import pairs_among, regress
from phoenix_cli.inference.selection import Beliefs, sweep

LEAST_VARIANCE = 1e-5


class Targets:
    """`stacked` is always the activities as seen at every rate: (rates * regulators) x axes."""

    def __init__(self, genes: Tensor, values: Tensor, regulators: int, rate: int) -> None:
        count, width = len(genes), min(CANDIDATES, regulators)
        self.genes, self.values, self.regulators = genes, values, regulators
        self.bends = torch.zeros_like(values)  # the part that is not linear in the activities
        self.rates = torch.full_like(genes, rate)
        self.spreads = values.new_ones(count)
        # An edge moves a responsive gene further. Half of a gene's variance is the pooled one.
        self.weight_variances = SLAB_VARIANCE * (1 + values.var(1, correction=0)) / 2
        self.variances = values.var(1, correction=0) + LEAST_VARIANCE
        self.candidates = genes.new_zeros(count, width)
        self.confidences = values.new_zeros(count, width)
        self.signs: Tensor | None = None
        self.held = genes.new_full((count, min(SLOTS, width)), width)
        self.weights = values.new_zeros(self.held.shape)
        self.chances = values.new_zeros(count, width)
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
        return self.responses - weighted_rows(
            stacked, self.stacked_rows(self.sources), self.weights
        )

    def usual_delay(self, basis: Basis) -> Blocks:
        """Return the filter of the average gene, among those that move at all."""
        counts = torch.bincount(self.rates, minlength=len(basis.variances)).float()
        counts[0] = 1e-3
        return basis.filters.mixed(counts / counts.sum())

    def rotate(self, basis: Basis) -> None:
        self.responses = by_rate(self.values - self.bends, self.rates, basis.axes)
        self.precisions = basis.precisions(self.rates, self.spreads)

    def shortlist(self, stacked: Tensor, odds: Odds) -> None:
        """Keep the held edges, the best matches to what they miss, and the best matches overall."""
        residuals, sources, width = self.residuals(stacked), self.sources, self.candidates.shape[1]
        filled, everyone = self.held < width, torch.arange(self.regulators, device=sources.device)
        signs = None if odds.listing.signs is None else torch.zeros_like(self.confidences)
        for rate, seen in enumerate(stacked.split(self.regulators)):
            for genes in gene_blocks((self.rates == rate).nonzero()[:, 0], self.regulators):
                confidences, listed_signs = odds.listing.rows(self.genes[genes])
                log_odds = odds.log_odds(self.genes[genes], everyone, confidences)
                precisions = self.precisions[genes] / self.variances[genes, None]
                slab = self.weight_variances[genes, None]
                norms = (precisions @ seen.square().T).add_(1 / slab)
                log_odds.sub_(norms.mul(slab).log_(), alpha=0.5)
                missed, overall = (
                    ((rows[genes] * precisions) @ seen.T)
                    .square_()
                    .div_(norms)
                    .mul_(0.5)
                    .add_(log_odds)
                    for rows in (residuals, self.responses)
                )
                missed.scatter_add_(1, sources[genes], filled[genes] * 1e9)
                first = missed.topk(max(filled.shape[1], width // 2), sorted=False).indices
                chosen = overall.scatter_(1, first, torch.inf).topk(width, sorted=False).indices
                self.candidates[genes] = chosen = chosen.sort().values
                self.confidences[genes] = confidences.gather(1, chosen)
                gains = torch.nn.functional.pad(missed.gather(1, chosen), (0, 1))
                gains.scatter_(
                    1,
                    torch.where(filled[genes], torch.searchsorted(chosen, sources[genes]), width),
                    -1e9,
                )
                gains[:, -1] = 0
                self.chances[genes] = gains.softmax(1)[:, :-1]
                if signs is not None and listed_signs is not None:
                    signs[genes] = listed_signs.gather(1, chosen)
        self.held = torch.where(filled, torch.searchsorted(self.candidates, sources), width)
        self.signs = signs

    def choose_rates(
        self, basis: Basis, stacked: Tensor, generator: torch.Generator | None = None
    ) -> None:
        """Draw each gene's rate given its likeliest regulators, or take the likeliest rate."""
        likely = torch.nn.functional.pad(self.chances, (0, 1)).scatter(1, self.held, 1.0)[:, :-1]
        shares, places = likely.clamp(max=1).topk(self.held.shape[1])
        sources, scales = self.candidates.gather(1, places), shares.sqrt() * self.scales
        spreads, samples = self.values.new_tensor(SPREADS), self.values.shape[1]
        evidence = self.values.new_empty(len(self.genes), len(basis.variances), len(spreads))
        everyone = torch.arange(len(self.genes), device=self.genes.device)
        for genes, slots in self._by_need(shares.sum(1), 1, places.shape[1] * samples):
            straight, likeliest = self.values[genes] - self.bends[genes], sources[genes, :slots]
            for rate, seen in enumerate(stacked.split(self.regulators)):
                precisions = 1 / (1 + spreads[:, None] * basis.variances[rate])
                own = (self.spreads[genes, None] * basis.variances[rate]).add_(1).reciprocal_()
                fit = regress(
                    rows_of(seen, likeliest),
                    straight @ basis.axes[rate],
                    own,
                    scales[genes, :slots],
                )
                squares = torch.addmm(fit.penalty[:, None], fit.residuals.square_(), precisions.T)
                likelihoods = squares.add_(LEAST_VARIANCE * samples).log_().mul_(-samples / 2)
                evidence[genes, rate] = (
                    likelihoods
                    + precisions.log().sum(1) / 2
                    - fit.complexity[:, None]
                    - basis.log_volumes[rate]
                )
        evidence -= (spreads.log() / SPREAD_DEVIATION).square() / 2
        by_gene = evidence.logsumexp(2)
        popular = torch.zeros_like(by_gene[0])
        for _ in range(ITERATIONS):
            popular = (by_gene + popular).softmax(1).sum(0).add_(1).log_()
        if generator is None:
            self.rates = (by_gene + popular).argmax(1)
        else:
            uniform = torch.rand(len(by_gene), 1, generator=generator).to(by_gene.device)
            self.rates = drawn((by_gene + popular).softmax(1), uniform)
        self.spreads = (evidence[everyone, self.rates].softmax(1) @ spreads.log()).exp()
        self.rotate(basis)

    def fit_bends(self, basis: Basis, stacked: Tensor, activities: Tensor) -> None:
        """Set aside what curvature or an untried rate explains: it is no further edge."""
        sources, deviations = self.sources, activities.std(1, correction=0)
        standard = (activities - activities.mean(1, keepdim=True)) / (deviations[:, None] + 1e-4)
        sizes, slots = (self.weights.abs() * deviations[sources]).topk(
            min(INTERACTING, sources.shape[1])
        )
        pairs, last = pairs_among(slots.shape[1], slots.device), len(basis.variances) - 1
        self.bends = torch.zeros_like(self.values)
        for rate in range(last + 1):
            regulated = ((self.rates == rate) & (sizes[:, 0] > 0)).nonzero()[:, 0]
            faster, slower = min(rate + 1, last), max(rate - 1, 0)
            for genes in gene_blocks(
                regulated, (len(pairs) + sources.shape[1]) * standard.shape[1]
            ):
                own = (
                    rows_of(standard, sources[genes].gather(1, slots[genes]))
                    * sizes[genes, :, None].sqrt()
                )
                products = own[:, pairs[:, 0]] * own[:, pairs[:, 1]]
                production = weighted_rows(activities, sources[genes], self.weights[genes])
                products = (products - products.mean(2, keepdim=True)) @ basis.filters[rate]
                between = production @ basis.filters[faster] - production @ basis.filters[slower]
                between += (
                    self.values[genes] @ basis.starts[faster]
                    - self.values[genes] @ basis.starts[slower]
                )
                bends = torch.cat([products, between[:, None]], 1)
                straight = rows_of(stacked, rate * self.regulators + sources[genes])
                filled = (self.weights[genes] != 0).float()
                scales = torch.nn.functional.pad(filled, (0, bends.shape[1]), value=1)
                fit = regress(
                    torch.cat([straight, bends @ basis.axes[rate]], 1),
                    self.values[genes] @ basis.axes[rate],
                    self.precisions[genes],
                    scales * self.scales[genes],
                )
                self.bends[genes] = (fit.coefficients[:, None, sources.shape[1] :] @ bends)[:, 0]

    def draw_edges(
        self, stacked: Tensor, odds: Odds, generator: torch.Generator, tempered: bool
    ) -> Tensor:
        """Redraw the edges; return what `Draw.expected` holds."""
        width, samples = self.candidates.shape[1], self.values.shape[1]
        log_odds = odds.log_odds(self.genes, self.candidates, self.confidences)
        # No model is exact, so ever more samples must not make its misfits into sure edges.
        freedom = max(samples - 1, 1) / (1 + tempered * samples / MOST_FREEDOM)
        rows, ridge = self.stacked_rows(self.candidates), self.scales.pow(-2)
        needs = torch.maximum(self.chances.sum(1), (self.held < width).sum(1) - 1)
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
            beliefs = Beliefs(log_odds[genes], signs, ridge[genes], noise)
            draw = sweep(torch.cat(grams), freedom, beliefs, self.held[genes, :slots], generator)
            self.held[genes, :slots], self.weights[genes, :slots] = draw.held, draw.weights
            squares[genes], totals[:, genes] = draw.residual, draw.expected
        self.variances = squares / max(samples - 1, 1) + LEAST_VARIANCE
        self.chances = totals[0].clamp(max=1)
        return totals

    def _by_need(self, edges: Tensor, few: int, floats: int) -> list[tuple[Tensor, int]]:
        """Split the genes into blocks, with their slots. Most of a genome expects no edge."""
        tiers = (edges < 0.5, few), (edges >= 0.5, self.held.shape[1])
        return [
            (genes, slots)
            for chosen, slots in tiers
            for genes in gene_blocks(chosen.nonzero()[:, 0], floats)
        ]


def rows_of(matrix: Tensor, rows: Tensor) -> Tensor:
    return matrix.index_select(0, rows.flatten()).unflatten(0, rows.shape)


def weighted_rows(matrix: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
    """Return, for each line of `rows`, the weighted sum of those rows of the matrix."""
    return torch.nn.functional.embedding_bag(rows, matrix, per_sample_weights=weights, mode="sum")
