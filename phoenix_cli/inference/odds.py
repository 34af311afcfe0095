"""The odds of each edge before the data, with the prior's worth estimated from the data."""

from dataclasses import dataclass

import torch
from scipy import sparse
from torch import Tensor

IMPOSSIBLE = -1e30
LISTED_POOLING = 10.0  # a regulator's own listed edges count against this many of the average's
HUB_POOLING = 2.0


@dataclass(frozen=True)
class Listing:
    """The prior as genes x regulators."""

    confidences: sparse.csr_array  # around 1
    signs: sparse.csr_array | None
    own_genes: Tensor  # per regulator, its gene or -1

    def rows(self, genes: Tensor) -> tuple[Tensor, Tensor | None]:
        rows = genes.cpu().numpy()

        def dense(matrix: sparse.csr_array) -> Tensor:
            return torch.from_numpy(matrix[rows].toarray()).to(genes.device)

        return dense(self.confidences), None if self.signs is None else dense(self.signs)

    def degrees(self, genes: Tensor) -> Tensor:
        """Count each regulator's listed edges to these genes."""
        counts = self.confidences[genes.cpu().numpy()].count_nonzero(0)
        return torch.tensor(counts, dtype=torch.float32, device=genes.device)


class Odds:
    """Per regulator, the chance that a listed edge acts, and the odds of any other."""

    def __init__(self, listing: Listing, fixed_chance: float | None) -> None:
        genes, regulators = listing.confidences.shape
        self.listing, self.fixed_chance = listing, fixed_chance
        edges, like = listing.confidences.nnz, listing.own_genes.float()
        chance = min(0.5, 1.5 * genes / (edges + 1)) if fixed_chance is None else fixed_chance
        self.listed = torch.full_like(like, min(chance, 0.99))
        self.unlisted = torch.full_like(like, min(0.2, (0.5 if edges else 1.5) / regulators))
        self.closed = edges > 0

    def log_odds(self, genes: Tensor, sources: Tensor, confidences: Tensor) -> Tensor:
        """`sources` and `confidences` broadcast to genes x candidates."""
        listed = (self.listed / (1 - self.listed))[sources] * confidences
        # Until each regulator has taken shape from its listed targets, it gets no others.
        odds = listed.add_(self.unlisted[sources], alpha=1e-9 if self.closed else 1)
        return odds.log_().masked_fill_(
            self.listing.own_genes[sources] == genes[:, None], IMPOSSIBLE
        )

    def learn(self, sources: Tensor, is_listed: Tensor, chances: Tensor, degrees: Tensor) -> None:
        """`degrees` counts each regulator's listed edges to these genes, shortlisted or not."""
        found, others = (
            torch.zeros_like(self.listed).index_add_(
                0, sources.flatten(), (chances * among).flatten()
            )
            for among in (is_listed, ~is_listed)
        )
        if self.fixed_chance is None:
            average = found.sum() / degrees.sum().clamp(min=1)
            pooled = (found + LISTED_POOLING * average) / (degrees + LISTED_POOLING)
            self.listed = pooled.clamp(1e-3, 0.97)
        if not self.closed:
            popularity = (others + HUB_POOLING) / (others.mean() + HUB_POOLING)
            self.unlisted = popularity * (others.sum() + 1) / (len(others) * len(sources))
