"""Read and prepare what the user brings. Every command's inputs come through here."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from phoenix_cli.data.aligning import States, align, distinct_names
from phoenix_cli.data.dataset import Dataset
from phoenix_cli.data.describing import describe_dataset
from phoenix_cli.data.experiment import series
from phoenix_cli.data.experiment.sheet import Sheet
from phoenix_cli.data.experiment.times import SECONDS
from phoenix_cli.data.genes import lookup, names
from phoenix_cli.data.genes.edges import Edges, match_edges
from phoenix_cli.data.genes.names import Aliases, NameIndex
from phoenix_cli.data.genes.prior import Prior
from phoenix_cli.data.measurements import measure, merged_genes
from phoenix_cli.data.options import Direction, GeneList, InputOptions, Source
from phoenix_cli.data.prepare import Inputs, prepare
from phoenix_cli.data.timecourse import TimeCourse
from phoenix_cli.data.values.depth import Places
from phoenix_cli.data.values.expression import Expression
from phoenix_cli.data.wording import count, examples
from phoenix_cli.errors import InputError
from phoenix_cli.io.edge_reader import read_edges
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

if TYPE_CHECKING:
    from phoenix_cli.model import Model

__all__ = [
    "InputOptions",
    "describe_dataset",
    "find_genes",
    "load_course",
    "load_dataset",
    "load_edges",
    "load_gene_sets",
    "load_known_edges",
    "load_scores",
    "load_states",
    "name_index",
]

logger = logging.getLogger(__name__)
DEFAULTS = InputOptions()


def load_dataset(
    expression: Source,
    prior: Source | None = None,
    samples: Source | None = None,
    options: InputOptions = DEFAULTS,
) -> Dataset:
    """Read a time course and prepare one condition for a fit.

    `describe_dataset` tells how it was read, and all that was dropped, merged or transformed.
    """
    sheet = _read_sheet(samples)
    edges = None if prior is None else read_edges(prior, "prior", options.prior_direction)
    pairs, map_checksum = ([], "") if options.gene_map is None else read_gene_map(options.gene_map)
    everything = isinstance(options.regulators, str) and options.regulators.lower() == "all"
    listed = None if everything else options.regulators
    regulators = None if listed is None else read_gene_list(listed, "list of regulators")
    kept = [] if options.keep_genes is None else read_gene_list(options.keep_genes, "list of genes")
    prior_genes = [] if edges is None else edges.names("source") + edges.names("target")
    with open_expression(expression, options, _clues(sheet, prior_genes)) as read:
        found = {
            "expression": read.checksum,
            "samples": sheet.checksum if sheet else "",
            "prior": edges.checksum if edges else "",
            "gene_map": map_checksum,
        }
        checksums = {role: checksum for role, checksum in found.items() if checksum}
        inputs = Inputs(
            read, sheet, edges, regulators, everything, names_a_file(listed), kept, pairs, checksums
        )
        return prepare(inputs, options)


def load_states(source: Source, model: "Model", options: InputOptions = DEFAULTS) -> States:
    """Read samples to start from. A missing value becomes the gene's mean in training."""
    with open_expression(
        source, _for_model(options, model, source), Clues([], model.genes)
    ) as read:
        values = read.values(np.arange(len(read.samples)))
        genes, values, notes = merged_genes(read, values, model.preparation.transform.scale)
    _tell(read.notes + notes)
    values, factors = _aligned(read, genes, values, model, options, None)
    missing = np.isnan(values)
    if missing.all(axis=0).any():
        blank = examples(read.samples[missing.all(axis=0)])
        raise InputError(f"{read.label} has no values for {blank}. Remove such samples.")
    if missing.any():
        logger.warning("Missing values replaced by the gene's mean in training: %d", missing.sum())
    values = np.where(missing, model.scaling.means[:, None], values)
    return States(distinct_names(read.samples), values, factors)


def load_course(
    expression: Source, samples: Source | None, model: "Model", options: InputOptions = DEFAULTS
) -> tuple[TimeCourse, np.ndarray]:
    """Read a time course to test a model on, with each of its samples' size factor."""
    sheet, preparation = _read_sheet(samples), model.preparation
    options = _for_model(options, model, expression)
    with open_expression(expression, options, _clues(sheet, model.genes)) as read:
        measured = measure(read, sheet, options, preparation.transform.scale, preparation.condition)
    values, factors = _aligned(
        read, measured.genes, measured.values, model, options, measured.places()
    )
    design = series.form_series(measured.design, values, measured.names, measured.condition)
    _tell(design.notes)
    rows = design.rows[design.rows["condition"] == measured.condition]
    course = series.build_course(
        rows, list(model.genes), values, measured.names, shares=measured.shares
    )
    if design.time_unit and preparation.time_unit:
        ratio = SECONDS[design.time_unit] / SECONDS[preparation.time_unit]
        course = replace(course, times=course.times * ratio)
    return course, factors[rows.groupby(["series", "time"])["sample"].first()]


def find_genes(genes: GeneList, model: "Model") -> np.ndarray:
    """The positions in the model of genes that the user names, in the order given."""
    index = NameIndex(model.genes, model.preparation.aliases)
    wanted = read_gene_list(genes, "list of genes")
    return lookup.find_genes(wanted, index, "the model", model.preparation.dropped)


def load_edges(source: Source, direction: Direction | None = None) -> Edges:
    """Read a network as it is written, with its other columns."""
    edges = read_edges(source, "network", direction)
    _tell(edges.notes)
    return edges


def load_known_edges(
    source: Source,
    genes: Sequence[str],
    aliases: Aliases | None = None,
    gene_map: Source | None = None,
    direction: Direction | None = None,
) -> Prior:
    """Read the distinct edges between these genes."""
    edges = read_edges(source, "known network", direction)
    known, notes = match_edges(edges, name_index(genes, aliases, gene_map), "Known network")
    _tell(notes)
    return known


def load_gene_sets(
    source: Source,
    genes: Sequence[str],
    aliases: Aliases | None = None,
    gene_map: Source | None = None,
) -> dict[str, np.ndarray]:
    """Read gene sets, each as the ascending positions of its members among these genes."""
    sets, index = read_gene_sets(source), name_index(genes, aliases, gene_map)
    members = sorted({name for listed in sets.values() for name in listed})
    found = dict(zip(members, index.match_all(members), strict=True))
    covered = len({gene for positions in found.values() for gene in positions})
    lookup.check_overlap(label_of(source, "gene set file"), members, covered, genes)
    logger.info("The gene sets hold %s of %s", f"{covered:,}", count(len(genes), "gene"))
    _tell(index.match([name for name in members if len(found[name]) < 2]).notes("Set members"))
    return {
        name: np.array(sorted({gene for member in sets[name] for gene in found[member]}), np.int64)
        for name in sorted(sets)
    }


def load_scores(source: Source, column: str | None = None) -> Scores:
    """Read one score for each gene."""
    scores = read_scores(source, column)
    _tell(scores.notes)
    return scores


def name_index(genes: Sequence[str], aliases: Aliases | None, gene_map: Source | None) -> NameIndex:
    """Finds these genes by their own names, their aliases or the names in a gene map."""
    pairs = [] if gene_map is None else read_gene_map(gene_map)[0]
    return NameIndex(genes, names.add_aliases(genes, aliases, pairs) if pairs else aliases)


def _read_sheet(source: Source | None) -> Sheet | None:
    if source is None:
        return None
    table = read_table(source, "sample sheet")
    if not len(table):
        raise InputError(f"{table.label} has a header and no rows.")
    return Sheet(table.label, table.frame(), table.checksum)


def _clues(sheet: Sheet | None, genes: Sequence[str]) -> Clues:
    return Clues([] if sheet is None else sheet.sample_names(), genes)


def _for_model(options: InputOptions, model: "Model", source: Source) -> InputOptions:
    """An h5ad file is read from the layer that the model was fitted on."""
    is_h5ad = str(source).endswith(".h5ad") or hasattr(source, "obs_names")
    return replace(options, layer=options.layer or (model.preparation.layer if is_h5ad else None))


def _aligned(
    read: Expression,
    genes: list[str],
    values: np.ndarray,
    model: "Model",
    options: InputOptions,
    places: Places | None,
) -> tuple[np.ndarray, np.ndarray]:
    index = name_index(genes, names.add_aliases(genes, None, read.other_names), options.gene_map)
    values, factors, notes = align(
        read.label, index, values, model.genes, model.preparation, places
    )
    _tell(notes)
    return values, factors


def _tell(notes: Iterable[str]) -> None:
    for note in notes:
        logger.info("%s", note)
