"""Read and prepare what the user brings. Every command's inputs come through here."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from phoenix_cli.data.choosing import Wishes
from phoenix_cli.data.dataset import Dataset
from phoenix_cli.data.describing import describe_dataset
from phoenix_cli.data.experiment.sheet import Sheet
from phoenix_cli.data.genes import lookup
from phoenix_cli.data.genes.edges import Edges
from phoenix_cli.data.genes.names import Aliases, NameIndex, add_aliases
from phoenix_cli.data.options import Direction, InputOptions, SheetOptions, Source
from phoenix_cli.data.prepare import Inputs, prepare
from phoenix_cli.data.values.expression import Expression
from phoenix_cli.data.wording import count
from phoenix_cli.errors import InputError
from phoenix_cli.io.edge_reader import edges_of, read_network
from phoenix_cli.io.expression_reader import open_expression
from phoenix_cli.io.gene_reader import (
    Scores,
    names_a_file,
    read_gene_list,
    read_gene_map,
    read_gene_sets,
    read_scores,
)
from phoenix_cli.io.orientation import Clues
from phoenix_cli.io.source import label_of
from phoenix_cli.io.tables import read_table

__all__ = ["InputOptions", "describe_dataset", "load_dataset"]

logger = logging.getLogger(__name__)
DEFAULTS = InputOptions()


def load_dataset(
    expression: Source,
    prior: Source | None = None,
    samples: Source | None = None,
    options: InputOptions = DEFAULTS,
    *,
    measured_only: bool = False,
    bin_any_cells: bool = False,
) -> Dataset:
    """Read an experiment and prepare it for a fit.

    `describe_dataset` tells how it was read, and all that was dropped, merged or transformed.
    """
    sheet, wishes = read_sheet(samples), _wishes(options, measured_only)
    network = None if prior is None else read_network(prior, "prior")
    pairs, map_checksum = ([], "") if options.gene_map is None else read_gene_map(options.gene_map)
    clues = clues_from(sheet, [] if network is None else network.names(), options)
    with open_expression(expression, options, clues, options.velocity_layer) as read:
        index, edges = index_of(read, pairs), None
        if network is not None:
            edges = edges_of(
                network, "prior", index, options.prior_columns, options.prior_direction
            )
            del network  # its text may be larger than all that follows
        found = {
            "expression": read.checksum,
            "samples": sheet.checksum if sheet else "",
            "prior": edges.checksum if edges else "",
            "gene_map": map_checksum,
        }
        checksums = {role: checksum for role, checksum in found.items() if checksum}
        inputs = Inputs(read, index, sheet, edges, wishes, checksums, bin_any_cells)
        return prepare(inputs, options)


def load_edges(source: Source, direction: Direction | None = None) -> Edges:
    """Read a network whose genes are not known beforehand, with its other columns."""
    edges = edges_of(read_network(source, "network"), "network", direction=direction)
    tell(edges.notes)
    return edges


def load_scored_sets(
    scores: Source,
    gene_sets: Source,
    column: str | None = None,
    gene_map: Source | None = None,
    background: tuple[Sequence[str], Aliases] | None = None,
) -> tuple[Scores, dict[str, np.ndarray]]:
    """Read a score for each gene, and each set as its members' ascending positions among those.

    The positions count on through the unscored genes of the `background`, which has their aliases.
    """
    sets = read_gene_sets(gene_sets)
    members = sorted({name for listed in sets.values() for name in listed})
    scored = read_scores(scores, column, NameIndex(members), by_regulator=True)
    tell(scored.notes)
    index = name_index(scored.genes, scored.aliases, gene_map)
    if background is not None or scored.movers_only:
        names, aliases = background or (members, {})
        matches = index.match_all(names)
        covered = len({gene for positions in matches for gene in positions})
        label = "The background" if background else label_of(gene_sets, "gene set file")
        lookup.check_overlap(label, names, covered, scored.genes)
        others = sorted(name for name, found in zip(names, matches, strict=True) if not len(found))
        scored = replace(scored, unscored=tuple(others))
        index = name_index([*scored.genes, *others], {**aliases, **scored.aliases}, gene_map)
    genes = scored.genes + scored.unscored
    found = dict(zip(members, index.match_all(members), strict=True))
    covered = len({gene for positions in found.values() for gene in positions})
    lookup.check_overlap(label_of(gene_sets, "gene set file"), members, covered, genes)
    logger.info("The gene sets hold %s of %s", f"{covered:,}", count(len(genes), "gene"))
    tell(index.match([name for name in members if len(found[name]) < 2]).notes("Set members"))
    return scored, {
        name: np.array(sorted({gene for member in sets[name] for gene in found[member]}), np.int64)
        for name in sorted(sets)
    }


def name_index(genes: Sequence[str], aliases: Aliases | None, gene_map: Source | None) -> NameIndex:
    """Finds these genes by their own names, their aliases or the names in a gene map."""
    pairs = [] if gene_map is None else read_gene_map(gene_map)[0]
    return NameIndex(genes, add_aliases(genes, aliases, pairs) if pairs else aliases)


def index_of(expression: Expression, pairs: list[tuple[str, str]]) -> NameIndex:
    genes = expression.distinct_genes
    return NameIndex(genes, add_aliases(genes, None, expression.other_names + pairs))


def read_sheet(source: Source | None) -> Sheet | None:
    if source is None:
        return None
    table = read_table(source, "sample sheet")
    if not len(table):
        raise InputError(f"{table.label} has a header and no rows.")
    return Sheet(table.label, table.frame(), table.checksum)


def clues_from(sheet: Sheet | None, genes: Sequence[str], options: SheetOptions) -> Clues:
    if sheet is not None:
        return Clues(sheet.sample_names(), genes)
    return Clues([], genes, options.columns(), options.sample_column)


def tell(notes: Iterable[str]) -> None:
    for note in notes:
        logger.info("%s", note)


def _wishes(options: InputOptions, measured_only: bool) -> Wishes:
    everything = isinstance(options.regulators, str) and options.regulators.lower() == "all"
    listed, kept = None if everything else options.regulators, options.keep_genes
    return Wishes(
        None if listed is None else read_gene_list(listed, "list of regulators"),
        everything,
        names_a_file(listed),
        () if kept is None else tuple(read_gene_list(kept, "list of genes")),
        measured_only,
    )
