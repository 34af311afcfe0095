"""`phoenix pathways`: which gene sets hold more of a score than chance would give them."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from phoenix_cli.analysis.pathways import score_pathways
from phoenix_cli.api.inputs import load_scored_sets
from phoenix_cli.data.options import GeneList, Source
from phoenix_cli.errors import InputError
from phoenix_cli.io.gene_reader import Scores, holds_p_values, names_a_file, read_gene_list
from phoenix_cli.io.signature import is_safetensors
from phoenix_cli.model import Model
from phoenix_cli.progress import Progress, no_progress

logger = logging.getLogger(__name__)


def pathways(
    scores: Source,
    gene_sets: Source,
    *,
    score_column: str | None = None,
    gene_map: Source | None = None,
    min_size: int = 3,
    max_size: int = 500,
    background: Model | GeneList | None = None,
    seed: int = 0,
    progress: Progress = no_progress,
) -> pd.DataFrame:
    """Test each set in a GMT file against random sets of the scored genes.

    `scores` is a result of `influence`, `diff_grn`, `diff_genes` or `perturb`, or any table of
    genes and scores. The genes of `background`, a model or a list, score 0 where it lacks them.
    """
    if not 1 <= min_size <= max_size:
        raise InputError(
            f"--min-size is {min_size} and --max-size is {max_size}. The first must be at least 1 "
            "and at most the second."
        )
    everyone = None if background is None else _background(background)
    scored, sets = load_scored_sets(scores, gene_sets, score_column, gene_map, everyone)
    if scored.movers_only and background is None:
        logger.warning(
            "The table has only the genes that move, so all genes of the sets are the background. "
            "That favours sets of expressed genes: give --background MODEL for the measured ones."
        )
    genes = scored.genes + scored.unscored
    tested = _within_limits(sets, min_size, max_size, len(genes))
    if scored.rows is not None:
        return _by_regulator(scored, scored.rows, tested, seed, progress)
    values = np.pad(_magnitudes(scored.values, scored.column), (0, len(scored.unscored)))
    if np.ptp(values) == 0:
        raise _all_alike(scored)
    return score_pathways(genes, values, tested, seed)


def _background(source: Model | GeneList) -> tuple[Sequence[str], dict[str, list[str]]]:
    if not isinstance(source, Model):
        if not (names_a_file(source) and is_safetensors(Path(str(source)))):
            return read_gene_list(source, "background"), {}
        from phoenix_cli.io.model_file import load_model

        source = load_model(Path(str(source)))
    return source.genes, source.preparation.aliases


def _by_regulator(
    scored: Scores, rows: pd.DataFrame, sets: dict[str, np.ndarray], seed: int, progress: Progress
) -> pd.DataFrame:
    """Test each regulator on its own, with each gene's largest score over the times."""
    genes, tables = scored.genes + scored.unscored, []
    magnitudes = _magnitudes(rows["value"].to_numpy(), scored.column)
    # What a perturbation does to its own gene is no finding.
    magnitudes[_perturbed(rows)] = 0
    positions = pd.Index(scored.genes).get_indexer(pd.Index(rows["gene"]))
    regulators = rows.groupby("regulator").indices
    for number, (regulator, own) in enumerate(regulators.items(), 1):
        values = np.zeros(len(genes))
        np.maximum.at(values, positions[own], magnitudes[own])
        if np.ptp(values):
            table = score_pathways(genes, values, sets, seed).assign(regulator=str(regulator))
            tables.append(table[table["score"] > 0])
        progress("Testing", number, len(regulators))
    if not tables:
        raise _all_alike(scored)
    return pd.concat(tables).sort_values(
        ["p_value", "z"], ascending=[True, False], ignore_index=True
    )


def _perturbed(rows: pd.DataFrame) -> np.ndarray:
    """Mark the rows whose gene is their regulator, or one of `A+B`."""
    own = [
        (regulator, part.partition(":")[0])
        for regulator in rows["regulator"].unique()
        for part in (regulator, *regulator.split("+"))
    ]
    return pd.MultiIndex.from_frame(rows[["regulator", "gene"]]).isin(own)


def _all_alike(scored: Scores) -> InputError:
    return InputError(
        f"All {len(scored.genes):,} genes have the same score in '{scored.column}', so no set can "
        "stand out. Choose another column with --score-column."
    )


def _magnitudes(values: np.ndarray, column: str) -> np.ndarray:
    """Return scores for which larger means more, whatever the direction."""
    if holds_p_values(values, column):
        logger.info("'%s' holds p-values, so its scores are -log10 of them.", column)
        values = -np.log10(np.maximum(values, values[values > 0].min(initial=1.0)))
    elif values.min() < 0:
        logger.info("'%s' is signed, so its absolute values are the scores.", column)
    return np.abs(values)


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
            "(influence --genes all, diff-grn --genes), or change --min-size or --max-size."
        )
    logger.info(
        "Testing %s of %s gene sets against a background of %s genes; %s.",
        *(f"{count:,}" for count in (len(tested), len(sets), background)),
        left_out,
    )
    return tested
