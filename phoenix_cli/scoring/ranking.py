"""List edges from the best score down, in memory that follows the page and not the network."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from phoenix_cli.scoring.evidence import Scorer

BLOCK_PAIRS = 2**19
PAGE_EDGES = 2**24
TOP_EDGES_PER_GENE = 3


class Page(NamedTuple):
    ranks: np.ndarray  # uint64, descending: the score's bits, then the pair's to break ties
    pairs: np.ndarray  # as in `Evidence`
    scores: np.ndarray
    effects: np.ndarray
    support: np.ndarray


def top_slice(genes: int, regulators: int) -> int:
    """Return the size of the network that is exported where edges have no probability."""
    return min(TOP_EDGES_PER_GENE * genes, regulators * (genes - 1))


def ranked_edges(
    scorer: Scorer, count: int, sources: np.ndarray | None = None, tabled_only: bool = False
) -> Iterator[Page]:
    """Yield the best `count` edges, without self-edges. Ties go by source, then by target.

    `sources` are places among the regulators. `tabled_only` skips pairs that cannot be probable.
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
        kept.append(_take(page, ranks < ceiling))
        if sum(len(page.ranks) for page in kept) > 1.5 * count:
            kept = [_best(kept, count)]
            lowest_score = np.nextafter(kept[0].scores.min(), np.float32(np.inf))
    best = _best(kept, count)
    return _take(best, np.argsort(best.ranks)[::-1])


def _best(pages: list[Page], count: int) -> Page:
    joined = Page(*map(np.concatenate, zip(*pages, strict=True)))
    pages.clear()
    return _take(joined, joined.ranks >= np.partition(joined.ranks, -count)[-count])


def _take(page: Page, chosen: np.ndarray) -> Page:
    return Page(*(column[chosen] for column in page))
