"""Gene set enrichment: a permutation test of the sum of a set's scores.

    p = (1 + random sets of its size whose sum is at least as large) / (1 + random sets drawn)

Drawing stops early for a set that is often beaten, as in Besag and Clifford's sequential test.
"""

import logging
from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np
import pandas as pd

from phoenix_cli.errors import InputError
from phoenix_cli.p_values import false_discovery_rates

logger = logging.getLogger(__name__)

ROUND = 8_192  # random sets drawn at once
# A set stops drawing once this many random sets beat it, which fixes its p-value to about 10%.
ENOUGH_EXCEEDANCES = 100
# With this many draws per tested set, a single strong set can reach an FDR of 0.005.
DRAWS_PER_SET = 200
FEWEST_DRAWS = 100_000
LEADING_GENES = 10


def testable_sets(
    sets: dict[str, np.ndarray], smallest: int, largest: int, background: int
) -> dict[str, np.ndarray]:
    largest = min(largest, background - 1)  # a set of all genes has no random counterpart
    sizes = np.array([len(members) for members in sets.values()])
    left_out = (
        f"{np.sum(sizes < smallest):,} have fewer than {smallest} scored genes and "
        f"{np.sum(sizes > largest):,} more than {largest:,}"
    )
    tested = {name: genes for name, genes in sets.items() if smallest <= len(genes) <= largest}
    if not tested:
        raise InputError(
            f"None of the {len(sets):,} gene sets can be tested: {left_out}. Score more genes "
            "(influence --genes all, diff-grn --genes), or change --min-size or --max-size."
        )
    logger.info(
        "Testing %s of %s gene sets against a background of %s genes; %s.",
        *(f"{count:,}" for count in (len(tested), len(sets), background)),
        left_out,
    )
    return tested


def score_pathways(
    genes: Sequence[str], scores: np.ndarray, sets: Mapping[str, np.ndarray], seed: int
) -> pd.DataFrame:
    """Return one row per set, most significant first.

    `sets` hold distinct positions in `genes`, fewer than all. `scores` are not all equal.
    """
    sizes = np.array([len(members) for members in sets.values()])
    sums = np.array([scores[members].sum() for members in sets.values()])
    # The exact moments of a sum drawn without replacement.
    variances = sizes * scores.var() * (len(scores) - sizes) / (len(scores) - 1)
    p_values = permutation_p_values(scores, sizes, sums, seed)
    table = pd.DataFrame(
        {
            "pathway": list(sets),
            "size": sizes,
            "score": sums,
            "z": (sums - sizes * scores.mean()) / np.sqrt(variances),
            "p_value": p_values,
            "fdr": false_discovery_rates(p_values),
            "leading_genes": [_leading_genes(genes, scores, members) for members in sets.values()],
        }
    )
    return table.sort_values(
        ["p_value", "z", "pathway"], ascending=[True, False, True], ignore_index=True
    )


def permutation_p_values(
    scores: np.ndarray, sizes: np.ndarray, sums: np.ndarray, seed: int
) -> np.ndarray:
    """Return, per set, the probability that as many random scores sum to at least as much.

    One random order of genes serves every size, through its running sum. The orders are drawn
    once, and each round shuffles the scores under them, which is many times cheaper.
    """
    generator = np.random.default_rng([seed, 1])
    orders = _orders(len(scores), sizes.max(), seed)
    shuffled = np.sort(scores)  # so that the order of the input's rows cannot matter
    thresholds = sums - 1e-10 * np.abs(sums)  # a tie counts, in whichever order it was summed
    exceedances, draws = np.zeros((2, len(sums)), dtype=np.int64)
    above_least = sums > sizes * scores.min()  # any draw reaches a set of the least scores
    for _ in range(0, max(FEWEST_DRAWS, DRAWS_PER_SET * len(sums)), ROUND):
        open_sets = np.flatnonzero((exceedances < ENOUGH_EXCEEDANCES) & above_least)
        if not len(open_sets):
            break
        generator.shuffle(shuffled)
        exceedances[open_sets] += _count_exceedances(
            shuffled, orders, sizes[open_sets], thresholds[open_sets]
        )
        draws[open_sets] += ROUND
    return (exceedances + 1) / (draws + 1)


@lru_cache(maxsize=1)  # each regulator of a screen needs the same
def _orders(genes: int, length: int, seed: int) -> np.ndarray:
    generator = np.random.default_rng(seed)
    draws = [generator.choice(genes, length, replace=False) for _ in range(ROUND)]
    return np.stack(draws, axis=1)


def _count_exceedances(
    scores: np.ndarray, orders: np.ndarray, sizes: np.ndarray, thresholds: np.ndarray
) -> np.ndarray:
    counts = np.zeros(len(sizes), dtype=np.int64)
    random_sums = np.zeros(orders.shape[1])
    summed = 0
    for size in np.unique(sizes):
        for positions in orders[summed:size]:
            random_sums += scores.take(positions)
        summed = size
        sets = np.flatnonzero(sizes == size)
        tail = np.sort(random_sums[random_sums >= thresholds[sets].min()])
        counts[sets] = len(tail) - np.searchsorted(tail, thresholds[sets])
    return counts


def _leading_genes(genes: Sequence[str], scores: np.ndarray, members: np.ndarray) -> str:
    members = members[scores[members] > 0]
    best = members[np.argsort(-scores[members], kind="stable")[:LEADING_GENES]]
    return ";".join(genes[position] for position in best)
