"""What the edges that the chain holds say of the activities: a weighted normal likelihood.

The held edges were chosen for their fit, from many. Counted in full, they would draw an activity to
one gene, or to any tight cluster of genes, while it kept its regulator's name. With p the share of
a regulon that acts, a listed edge therefore counts p^(1/2) and an unlisted one p^(3/2), and no edge
counts for more than a share of its regulator's others.
"""

import torch
from torch import Tensor

from phoenix_cli.constants import SMALL_REGULON
from phoenix_cli.inference.noise import Basis
from phoenix_cli.inference.targets import Targets, weighted_rows


class HeldEdges:
    def __init__(self, targets: Targets, basis: Basis, acting: Tensor) -> None:
        """`acting` is p, and 1 for a regulator without listed targets."""
        self.targets, self.basis, self.regulators = targets, basis, len(acting)
        self.precisions = targets.precisions / targets.variances[:, None]
        self.rows, filled = targets.stacked_rows(targets.sources), targets.weights != 0
        self.genes, self.places = filled.nonzero()[:, 0], self.rows[filled]
        sources, weights = targets.sources[filled], targets.weights[filled]
        own = weights.square() * self.precisions.mean(1)[self.genes] + 1e-30
        others = torch.zeros_like(acting).index_add_(0, sources, own)[sources] - own
        trust = (others / own / SMALL_REGULON).clamp(0, 1)
        trust *= acting[sources].sqrt() * torch.where(targets.listed[filled], 1.0, acting[sources])
        self.factors = (trust * weights)[:, None]
        # Rates x regulators x axes.
        self.information = self._by_regulator(self.precisions, self.factors * weights[:, None])

    def gradient(self, stacked: Tensor) -> Tensor:
        """Return it as regulators x samples."""
        residuals = self.targets.responses - weighted_rows(stacked, self.rows, self.targets.weights)
        pulls = self._by_regulator(residuals.mul_(self.precisions), self.factors)
        return (pulls @ self.basis.responses.T).sum(0)

    def _by_regulator(self, by_gene: Tensor, factors: Tensor) -> Tensor:
        rates = len(self.basis.variances)
        totals = by_gene.new_zeros(rates * self.regulators, by_gene.shape[1])
        totals.index_add_(0, self.places, by_gene[self.genes].mul_(factors))
        return totals.unflatten(0, (rates, -1))
