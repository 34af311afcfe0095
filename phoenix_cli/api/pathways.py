"""`phoenix pathways`: which gene sets hold more of a score than chance would give them."""

import logging

import numpy as np
import pandas as pd

from phoenix_cli.analysis.pathways import score_pathways
from phoenix_cli.api.inputs import load_scored_sets
from phoenix_cli.data.options import Source
from phoenix_cli.errors import InputError
from phoenix_cli.io.gene_reader import holds_p_values

logger = logging.getLogger(__name__)


def pathways(
    scores: Source,
    gene_sets: Source,
    *,
    score_column: str | None = None,
    gene_map: Source | None = None,
    min_size: int = 3,
    max_size: int = 500,
    seed: int = 0,
) -> pd.DataFrame:
    """Test each set in a GMT file against random sets of the scored genes.

    `scores` is a result of `influence` or `diff_grn`, or any table of genes and scores.
    """
    if not 1 <= min_size <= max_size:
        raise InputError(
            f"--min-size is {min_size} and --max-size is {max_size}. The first must be at least 1 "
            "and at most the second."
        )
    scored, sets = load_scored_sets(scores, gene_sets, score_column, gene_map)
    values = _magnitudes(scored.values, scored.column)
    tested = _within_limits(sets, min_size, max_size, len(values))
    return score_pathways(scored.genes, values, tested, seed)


def _magnitudes(values: np.ndarray, column: str) -> np.ndarray:
    """Return scores for which larger means more, whatever the direction."""
    if holds_p_values(values, column):
        logger.info("'%s' holds p-values, so its scores are -log10 of them.", column)
        values = -np.log10(np.maximum(values, values[values > 0].min(initial=1.0)))
    elif values.min() < 0:
        logger.info("'%s' is signed, so its absolute values are the scores.", column)
    magnitudes = np.abs(values)
    if np.ptp(magnitudes) == 0:
        raise InputError(
            f"All {len(values):,} genes have the same score in '{column}', so no set can stand "
            "out. Choose another column with --score-column."
        )
    return magnitudes


def _within_limits(
    sets: dict[str, np.ndarray], smallest: int, largest: int, background: int
) -> dict[str, np.ndarray]:
    largest = min(largest, background - 1)  # a set of all genes has no random counterpart
    sizes = np.array([len(members) for members in sets.values()])
    left_out = (
        f"{np.sum(sizes < smallest):,} have fewer than {smallest} scored genes and "
        f"{np.sum(sizes > largest):,} more than {largest:,}"
    )
    tested = {
        name: members for name, members in sets.items() if smallest <= len(members) <= largest
    }
    if not tested:
        raise InputError(
            f"None of the {len(sets):,} gene sets can be tested: {left_out}. Score more genes "
            "(influence --genes all), or change --min-size or --max-size."
        )
    logger.info(
        "Testing %s of %s gene sets against a background of the %s scored genes; %s.",
        *(f"{count:,}" for count in (len(tested), len(sets), background)),
        left_out,
    )
    return tested
