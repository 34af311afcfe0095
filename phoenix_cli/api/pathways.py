"""`pathways`: which gene sets hold more of a score than chance would give them."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from phoenix_cli.api.inputs import name_index
from phoenix_cli.enrichment import score_pathways, testable_sets
from phoenix_cli.errors import InputError
from phoenix_cli.genes.names import Aliases, NameIndex, check_overlap
from phoenix_cli.io import gene_reader
from phoenix_cli.io.gene_reader import GeneScores
from phoenix_cli.io.output import is_safetensors
from phoenix_cli.io.source import label_of
from phoenix_cli.model import Model
from phoenix_cli.options.commands import PathwayOptions
from phoenix_cli.options.declaration import GeneList, Source, with_keywords
from phoenix_cli.progress import Progress, no_progress
from phoenix_cli.wording import count, log_notes

logger = logging.getLogger(__name__)

DEFAULTS = PathwayOptions()


@with_keywords(PathwayOptions)
def pathways(
    scores: Source, gene_sets: Source, *, progress: Progress = no_progress, **keywords: Any
) -> pd.DataFrame:
    """Test each set in a GMT file against random sets of the scored genes.

    `scores` is a result of `influence`, `diff_grn`, `diff_genes` or `perturb`, or any table of
    genes and scores. The genes of `background`, a model or a list, score 0 where it lacks them.
    """
    options = PathwayOptions.of(keywords)
    scored, sets = load_scored_sets(scores, gene_sets, options)
    if scored.movers_only and options.background is None:
        logger.warning(
            "The table has only the genes that move, so all genes of the sets are the background. "
            "That favours sets of expressed genes: give --background MODEL for the measured ones."
        )
    genes = scored.genes + scored.unscored
    tested = testable_sets(sets, options.min_size, options.max_size, len(genes))
    if scored.rows is not None:
        return _by_regulator(scored, scored.rows, tested, options.seed, progress)
    values = np.pad(_magnitudes(scored.values, scored.column), (0, len(scored.unscored)))
    if np.ptp(values) == 0:
        raise _all_alike(scored)
    return score_pathways(genes, values, tested, options.seed)


def load_scored_sets(
    scores: Source, gene_sets: Source, options: PathwayOptions = DEFAULTS
) -> tuple[GeneScores, dict[str, np.ndarray]]:
    """Read a score for each gene, and each set as its members' ascending positions among those.

    The positions count on through the background's unscored genes.
    """
    background = None if options.background is None else _background(options.background)
    sets, label = gene_reader.read_gene_sets(gene_sets), label_of(gene_sets, "gene set file")
    members = sorted({name for listed in sets.values() for name in listed})
    column, gene_map = options.score_column, options.gene_map
    scored = gene_reader.read_scores(scores, column, NameIndex(members), by_regulator=True)
    log_notes(scored.notes)
    index = name_index(scored.genes, scored.aliases, gene_map)
    if background is not None or scored.movers_only:
        names, aliases = background or (members, {})
        matches = index.match_all(names)
        covered = len({gene for positions in matches for gene in positions})
        check_overlap("The background" if background else label, names, covered, scored.genes)
        others = sorted(name for name, found in zip(names, matches, strict=True) if not len(found))
        scored = replace(scored, unscored=tuple(others))
        index = name_index([*scored.genes, *others], {**aliases, **scored.aliases}, gene_map)
    genes = scored.genes + scored.unscored
    found = dict(zip(members, index.match_all(members), strict=True))
    covered = len({gene for positions in found.values() for gene in positions})
    check_overlap(label, members, covered, genes)
    logger.info("The gene sets hold %s of %s", f"{covered:,}", count(len(genes), "gene"))
    log_notes(index.match([name for name in members if len(found[name]) < 2]).notes("Set members"))
    return scored, {
        name: np.array(sorted({gene for member in sets[name] for gene in found[member]}), np.int64)
        for name in sorted(sets)
    }


def _background(source: Model | GeneList) -> tuple[Sequence[str], Aliases]:
    if not isinstance(source, Model):
        if not (gene_reader.names_a_file(source) and is_safetensors(Path(str(source)))):
            return gene_reader.read_gene_list(source, "background"), {}
        from phoenix_cli.io.model_file import load_model

        source = load_model(Path(str(source)))
    return source.genes, source.preparation.aliases


def _by_regulator(
    scored: GeneScores,
    rows: pd.DataFrame,
    sets: dict[str, np.ndarray],
    seed: int,
    progress: Progress,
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
    joined = pd.concat(tables)
    return joined.sort_values(["p_value", "z"], ascending=[True, False], ignore_index=True)


def _perturbed(rows: pd.DataFrame) -> np.ndarray:
    """Mark the rows whose gene is their regulator, or one of `A+B`."""
    own = [
        (regulator, part.partition(":")[0])
        for regulator in rows["regulator"].unique()
        for part in (regulator, *regulator.split("+"))
    ]
    return pd.MultiIndex.from_frame(rows[["regulator", "gene"]]).isin(own)


def _all_alike(scored: GeneScores) -> InputError:
    return InputError(
        f"All {len(scored.genes):,} genes have the same score in '{scored.column}', so no set can "
        "stand out. Choose another column with --score-column."
    )


def _magnitudes(values: np.ndarray, column: str) -> np.ndarray:
    """Return scores for which larger means more, whatever the direction."""
    if gene_reader.holds_p_values(values, column):
        logger.info("'%s' holds p-values, so its scores are -log10 of them.", column)
        values = -np.log10(np.maximum(values, values[values > 0].min(initial=1.0)))
    elif values.min() < 0:
        logger.info("'%s' is signed, so its absolute values are the scores.", column)
    return np.abs(values)
