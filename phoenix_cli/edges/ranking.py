"""Rank edges by their log odds: a table of the pairs that stand out, and a rule for the rest."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from phoenix_cli.constants import SUPPORT_ODDS
from phoenix_cli.edges.coexpression import Coexpression, PairFeatures
from phoenix_cli.genes.prior import Prior
from phoenix_cli.ode.field import Field
from phoenix_cli.tensors.sparse import spans

BY_DYNAMICS, BY_REGULON, BY_PRIOR = 1, 2, 4
REGULON_SUPPORT = math.log(SUPPORT_ODDS)
BLOCK_PAIRS = 2**19
PAGE_EDGES = 2**24
TOP_EDGES_PER_GENE = 3


@dataclass(frozen=True)
class UnlistedLogOdds:
    """min(constant + degrees' weights, cap) + weight * co-expression, from `PairFeatures`."""

    coexpression: Coexpression
    coefficients: np.ndarray  # the constant, and one for each feature
    cap: float = 1e3
    weight: float = 1.0
    weight_power: float = 0.0  # as in `PairFeatures`

    def log_odds(self, features: "list[np.ndarray] | np.ndarray") -> tuple[np.ndarray, np.ndarray]:
        """Return them for pairs that the prior does not list, and co-expression's own."""
        constant, *weights = self.coefficients.astype(np.float32)
        degrees = weights[0] * features[0] + weights[1] * features[1] + constant
        own = weights[2] * features[2] + weights[3] * features[3]
        return np.minimum(degrees, np.float32(self.cap)) + np.float32(self.weight) * own, own


@dataclass(frozen=True)
class Evidence:
    pairs: np.ndarray  # ascending: a regulator's place among the regulators * genes + target
    log_odds: np.ndarray
    support: np.ndarray  # uint8: BY_DYNAMICS and BY_REGULON
    otherwise: float  # any other pair's log odds, before what `regulons` adds
    regulons: UnlistedLogOdds | None
    calibrated: bool = True  # False where the log odds only rank the edges
    agreement: float | None = None  # the overlap of the networks from two halves of the chains
    variances: np.ndarray | None = None  # of each pair's weight, over the posterior

    def variances_from(self, source: int, genes: int) -> tuple[np.ndarray, np.ndarray | float]:
        """Return a regulator's tabled targets, and their weights' variances."""
        span = slice(*self.pairs.searchsorted([source * genes, (source + 1) * genes]))
        return self.pairs[span] % genes, 0.0 if self.variances is None else self.variances[span]

    def probable(self) -> np.ndarray:
        """Return the pairs with a probability of at least a half."""
        return self.pairs[self.log_odds >= 0]


@dataclass(eq=False)
class Scorer:
    """Scores a few regulators' edges at a time, so that genes x genes is never held.

    A score is -log(1 - probability), or the size of the effect where there is no evidence.
    """

    field: Field
    evidence: Evidence | None
    prior: Prior | None
    regulators: np.ndarray

    @property
    def genes(self) -> int:
        return len(self.field.rate)

    def block(
        self, sources: np.ndarray, tabled_only: bool
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the scores, effects and support flags, each as sources x genes."""
        evidence, prior, positions = self.evidence, self.prior, self.regulators[sources]
        effects = self.field.effects(sources, positions)
        support = np.zeros(effects.shape, np.uint8)
        if prior is not None:
            support[_entries(prior.sources, positions, prior.targets)[:2]] = BY_PRIOR
        if evidence is None:
            return np.abs(effects), effects, support
        scores = np.zeros_like(effects)
        flags = np.zeros_like(support)
        if not tabled_only:
            log_odds = np.full_like(effects, evidence.otherwise)
            if evidence.regulons is not None:
                added, own = evidence.regulons.log_odds(self._features.of_sources(sources))
                log_odds, flags = log_odds + added, (own > REGULON_SUPPORT) * np.uint8(BY_REGULON)
            scores = _scores(log_odds)
        rows, targets, entries = _entries(self._tabled[0], sources, self._tabled[1])
        scores[rows, targets] = _scores(evidence.log_odds[entries])
        flags[rows, targets] = evidence.support[entries]
        return scores, effects, support | flags

    @cached_property
    def _tabled(self) -> tuple[np.ndarray, np.ndarray]:
        assert self.evidence is not None
        return np.divmod(self.evidence.pairs, self.genes)

    @cached_property
    def _features(self) -> PairFeatures:
        assert self.prior and self.evidence and self.evidence.regulons
        rule = self.evidence.regulons
        return PairFeatures(self.prior, rule.coexpression, self.regulators, rule.weight_power)


def _scores(log_odds: np.ndarray) -> np.ndarray:
    return np.log1p(np.exp(log_odds.clip(max=80)))


def _entries(
    sources: np.ndarray, wanted: np.ndarray, targets: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Find the edges of the `wanted` among ascending sources: their rows, targets and positions."""
    begins = np.searchsorted(sources, wanted)
    sizes = np.searchsorted(sources, wanted, "right") - begins
    entries = spans(begins, sizes)
    return np.repeat(np.arange(len(wanted)), sizes), targets[entries], entries


class Page(NamedTuple):
    ranks: np.ndarray  # uint64, descending: the score's bits, then the pair's to break ties
    pairs: np.ndarray  # as in `Evidence`
    scores: np.ndarray
    effects: np.ndarray
    support: np.ndarray

    def take(self, chosen: np.ndarray) -> "Page":
        return Page(*(column[chosen] for column in self))


def top_slice(genes: int, regulators: int) -> int:
    """Return the size of the network that is exported where edges have no probability."""
    return min(TOP_EDGES_PER_GENE * genes, regulators * (genes - 1))


def ranked_edges(
    scorer: Scorer, count: int, sources: np.ndarray | None = None, tabled_only: bool = False
) -> Iterator[Page]:
    """Yield the best `count` edges, without self-edges, in memory that follows the page.

    Ties go by source, then by target. `sources` are places among the regulators. `tabled_only`
    skips pairs that cannot be probable.
    """
    sources = np.arange(len(scorer.regulators)) if sources is None else sources
    ceiling = np.uint64(2**64 - 1)
    for first in range(0, count, PAGE_EDGES):
        page = _best_below(scorer, sources, min(PAGE_EDGES, count - first), ceiling, tabled_only)
        ceiling = page.ranks[-1]
        yield page


def _best_below(
    scorer: Scorer, regulators: np.ndarray, count: int, ceiling: np.uint64, tabled_only: bool
) -> Page:
    genes = scorer.genes
    pair_bits = max(33, (len(scorer.regulators) * genes).bit_length())
    length = max(1, BLOCK_PAIRS // genes)
    kept: list[Page] = []
    lowest_score = np.float32(1e-6 * tabled_only)
    for first in range(0, len(regulators), length):
        sources = regulators[first : first + length]
        scores, effects, support = scorer.block(sources, tabled_only)
        # Scores that the rank's bits cannot tell apart are made equal, so that the order holds.
        scores.view(np.uint32)[...] &= np.uint32(2**32 - 2 ** (pair_bits - 33))
        own = scorer.regulators[sources]
        scores[own < genes, own[own < genes]] = -1
        places = np.flatnonzero(scores >= lowest_score)
        pairs, scores = sources[places // genes] * genes + places % genes, scores.ravel()[places]
        ranks = scores.view(np.uint32).astype(np.uint64) << np.uint64(33)
        ranks |= (2**pair_bits - 1 - pairs).astype(np.uint64)
        page = Page(ranks, pairs, scores, effects.ravel()[places], support.ravel()[places])
        kept.append(page.take(ranks < ceiling))
        if sum(len(page.ranks) for page in kept) > 1.5 * count:
            kept = [_best(kept, count)]
            lowest_score = np.nextafter(kept[0].scores.min(), np.float32(np.inf))
    best = _best(kept, count)
    return best.take(np.argsort(best.ranks)[::-1])


def _best(pages: list[Page], count: int) -> Page:
    joined = Page(*map(np.concatenate, zip(*pages, strict=True)))
    pages.clear()
    return joined.take(joined.ranks >= np.partition(joined.ranks, -count)[-count])
