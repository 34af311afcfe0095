"""The prior inclusion probability of each effect, estimated by expectation-maximisation.

    odds(w_gj != 0) = rho_j / (1 - rho_j) * weight_gj^b + epsilon_j

rho (`listed`) is the share of a listed regulon that acts, and epsilon (`unlisted`) the odds of any
other effect. b (`weight_power`) is the worth of the prior's weights, which are 0 if unlisted.
"""

from dataclasses import dataclass

import torch
from scipy import sparse
from torch import Tensor

from phoenix_cli.constants import PRIOR_COUNT, SMALL_REGULON

IMPOSSIBLE = -1e30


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


class PriorOdds:
    def __init__(self, listing: Listing, fixed_share: float | None) -> None:
        genes, regulators = listing.confidences.shape
        self.listing, self.fixed_share = listing, fixed_share
        edges, like = listing.confidences.nnz, listing.own_genes.float()
        # Each gene starts with one listed effect, and one other.
        share = genes / max(edges, 2 * genes) if fixed_share is None else fixed_share
        self.listed = torch.full_like(like, min(share, 1 - 1e-2))
        self.unlisted = torch.full_like(like, 1 / (regulators + 1))
        self.weight_power, self.closed = 1.0, edges > 0

    def log_odds(self, genes: Tensor, sources: Tensor, confidences: Tensor) -> Tensor:
        """`sources` and `confidences` broadcast to genes x candidates."""
        is_own = self.listing.own_genes[sources] == genes[:, None]
        return self._log_odds(sources, confidences).masked_fill_(is_own, IMPOSSIBLE)

    def of_all(self, genes: Tensor) -> Tensor:
        """`log_odds` of every regulator, for ascending genes. Most pairs are not listed."""
        own, entries = self.listing.own_genes, self.listing.confidences[genes.cpu().numpy()].tocoo()
        rows, sources = (genes.new_tensor(each) for each in entries.coords)
        everyone = torch.arange(len(own), device=own.device)
        log_odds = self._log_odds(everyone, 0 * self.listed).repeat(len(genes), 1)
        log_odds[rows, sources] = self._log_odds(sources, self.listed.new_tensor(entries.data))
        places = torch.searchsorted(genes, own).clamp_(max=len(genes) - 1)
        log_odds[places, everyone] += IMPOSSIBLE * (genes[places] == own)
        return log_odds

    def learn(self, sources: Tensor, confidences: Tensor, inclusion: Tensor, genes: Tensor) -> None:
        """The first three are these genes x candidates. Any other pair counts as no effect."""
        is_listed = confidences > 0

        def by_regulator(places: Tensor, values: Tensor) -> Tensor:
            return torch.zeros_like(self.listed).index_add_(0, places.flatten(), values.flatten())

        found = by_regulator(sources, inclusion * is_listed)
        others = by_regulator(sources, inclusion * ~is_listed)
        entries = self.listing.confidences[genes.cpu().numpy()]
        owners, weights = sources.new_tensor(entries.indices), inclusion.new_tensor(entries.data)
        odds, logs = self._listed_odds(owners, weights), weights.log()
        expected = odds / (1 + odds)
        if self.fixed_share is None:
            degrees = by_regulator(owners, expected) / self.listed  # as if of the median weight
            average = found.sum() / degrees.sum().clamp(min=1)
            pooled = (found + SMALL_REGULON * average) / (degrees + SMALL_REGULON)
            # Half a step, or a few poor draws would close a regulon for good.
            self.listed = pooled.lerp(self.listed, 0.5).clamp(1e-3, 1 - 1e-2)
        if logs.any():
            # A Newton step within regulators, under a standard normal prior around 1.
            variance = expected * (1 - expected)
            totals = by_regulator(owners, variance) + 1e-9
            centres = by_regulator(owners, variance * logs) / totals
            logs -= centres[owners]
            drawn_logs = confidences[is_listed].log() - centres[sources[is_listed]]
            score = drawn_logs @ inclusion[is_listed] - logs @ expected + 1 - self.weight_power
            self.weight_power += float((score / (logs.square() @ variance + 1)).clamp(-1, 1))
            self.weight_power = max(self.weight_power, 1e-3)
        if not self.closed:
            popularity = (others + PRIOR_COUNT) / (others.mean() + PRIOR_COUNT)
            self.unlisted = popularity * (others.sum() + 1) / (len(others) * len(sources))

    def _log_odds(self, sources: Tensor, confidences: Tensor) -> Tensor:
        # Until each regulator has taken shape from its listed targets, it gets no others.
        odds = self._listed_odds(sources, confidences)
        return odds.add_(self.unlisted.take(sources), alpha=1e-9 if self.closed else 1).log_()

    def _listed_odds(self, sources: Tensor, confidences: Tensor) -> Tensor:
        weights = confidences if self.weight_power == 1 else confidences**self.weight_power
        return (self.listed / (1 - self.listed)).take(sources) * weights
