"""What co-expression with a regulator's listed targets says about a pair.

    vote_gj     = log((1 + the enrichment of j's listed targets among g's neighbours) / 2)
    likeness_gj = g's mean cosine with those targets, shrunk towards 0

A factor's own mRNA is often a poor sign of its activity; its targets are a better one. Each pair is
described as if the prior did not list that one pair, so the prior can show what the description is
worth without any truth.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from phoenix_cli.constants import NEIGHBOURS, PRIOR_COUNT, SHARPNESS
from phoenix_cli.genes.prior import Prior, confidences_of

if TYPE_CHECKING:
    from scipy.sparse import csr_array
    from torch import Tensor


@dataclass(frozen=True)
class Coexpression:
    """Gene-gene similarity. Sample scores are dropped, so no profile can be rebuilt from it."""

    embedding: np.ndarray  # genes x components, unit rows
    neighbours: np.ndarray  # genes x neighbours, int32, never the gene itself
    closeness: np.ndarray  # genes x neighbours, rows adding up to 1, or to 0 for a gene with none


def measure_coexpression(loadings: "Tensor", deviations: "Tensor", among: "Tensor") -> Coexpression:
    """From the components of the genes' unit profiles. Only genes `among` get neighbours."""
    import torch

    from phoenix_cli.tensors.device import gene_blocks
    from phoenix_cli.tensors.operations import places_of_largest, product

    # Half-whitened, so that one dominant latent factor does not make all genes look alike.
    embedding = torch.nn.functional.normalize(loadings * deviations.sqrt(), dim=1, eps=1e-5)
    count, pool = min(NEIGHBOURS, len(among) - 1), embedding[among]
    neighbours = among.new_zeros(len(embedding), count)
    closeness = embedding.new_zeros(len(embedding), count)
    for rows in gene_blocks(torch.arange(len(among), device=among.device), len(among)):
        cosines = product(pool[rows], pool.T).scatter_(1, rows[:, None], -torch.inf)
        nearest = places_of_largest(cosines, count).sort().values
        neighbours[among[rows]] = among[nearest]
        closeness[among[rows]] = (SHARPNESS * cosines.gather(1, nearest)).softmax(1)
    closeness *= embedding.norm(dim=1, keepdim=True) > 0.5  # a constant gene is like no other
    return Coexpression(*(part.cpu().numpy() for part in (embedding, neighbours.int(), closeness)))


class PairFeatures:
    """The logs of the source's and the target's degree, the neighbours' vote, and the likeness.

    A listed target counts in its regulon by its weight to the `weight_power`, and 1 on average.
    """

    def __init__(
        self,
        prior: Prior,
        coexpression: Coexpression,
        regulators: np.ndarray,
        weight_power: float = 0.0,
    ) -> None:
        from scipy import sparse

        self.genes, count = coexpression.neighbours.shape
        used = np.isin(prior.sources, regulators)
        places = np.searchsorted(regulators, prior.sources[used]), prior.targets[used]
        self.confidences, self.weight_power = confidences_of(prior)[used], weight_power
        odds = self.confidences**weight_power
        self.out_degrees = np.bincount(places[0], minlength=len(regulators)).astype(np.float32)
        shares = odds * self.out_degrees[places[0]] / np.bincount(places[0], odds)[places[0]]
        shape = len(regulators), self.genes
        self.listed = sparse.csr_array((shares.astype(np.float32), places), shape=shape)
        self.in_degrees = np.bincount(prior.targets, minlength=self.genes).astype(np.float32)
        voters = coexpression.neighbours.ravel(), np.repeat(np.arange(self.genes), count)
        closeness = sparse.csr_array((coexpression.closeness.ravel(), voters), (self.genes,) * 2)
        self.votes = self.listed @ closeness
        self.coexpression, self.embedding = coexpression, coexpression.embedding
        self.regulons, self.lengths = self.listed @ self.embedding, np.square(self.embedding).sum(1)

    @cached_property
    def listed_pairs(self) -> np.ndarray:
        """In the order of `confidences`."""
        return _pairs_of(self.listed)

    @property
    def voted_pairs(self) -> np.ndarray:
        return _pairs_of(self.votes)

    def of_sources(self, sources: np.ndarray) -> list[np.ndarray]:
        """Return each feature as sources x genes."""
        return self._features(sources[:, None], slice(None), *self._dense(sources))

    def of_pairs(self, pairs: np.ndarray) -> np.ndarray:
        """Return features x pairs, for ascending source * genes + target."""
        length = max(1, 2**22 // self.genes)
        features = np.empty((4, len(pairs)), np.float32)
        for first in range(0, self.listed.shape[0], length):
            span = slice(*np.searchsorted(pairs, np.array([first, first + length]) * self.genes))
            places = pairs[span] - first * self.genes
            found = [part.ravel()[places] for part in self._dense(slice(first, first + length))]
            sources, targets = np.divmod(pairs[span], self.genes)
            features[:, span] = self._features(sources, targets, *found)
        return features

    def _dense(self, sources: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the listing, the votes and the products with the regulon, as sources x genes."""
        products = self.regulons[sources] @ self.embedding.T
        return self.listed[sources].toarray(), self.votes[sources].toarray(), products

    def _features(
        self,
        sources: np.ndarray,
        targets: np.ndarray | slice,
        listed: np.ndarray,
        votes: np.ndarray,
        products: np.ndarray,
    ) -> list[np.ndarray]:
        out_degrees = self.out_degrees[sources] + np.float32(0.5)
        is_listed, others = listed > 0, out_degrees - listed
        # The last two are 0 for a gene that is no more like the regulon than chance would make it.
        return [
            np.log(out_degrees - is_listed),
            np.log(self.in_degrees[targets] + np.float32(0.5) - is_listed),
            np.log(votes * np.float32(self.genes / 2) / others + np.float32(0.5)),
            (products - listed * self.lengths[targets]) / (others + PRIOR_COUNT),
        ]


def _pairs_of(matrix: "csr_array") -> np.ndarray:
    entries = matrix.tocoo()
    return np.sort(entries.row.astype(np.int64) * entries.shape[1] + entries.col)
