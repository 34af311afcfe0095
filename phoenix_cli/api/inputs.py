"""Read and prepare what the user brings to a fit. `model_inputs` does so for a fitted model."""

from collections.abc import Sequence

from phoenix_cli.dataset.gene_selection import GeneRequest
from phoenix_cli.dataset.preparation import FitInputs, prepare
from phoenix_cli.dataset.record import Dataset
from phoenix_cli.errors import InputError
from phoenix_cli.experiment.sheet import Sheet
from phoenix_cli.expression.matrix import Expression
from phoenix_cli.genes.names import Aliases, NameIndex, add_aliases
from phoenix_cli.genes.prior import Edges
from phoenix_cli.io.edge_reader import edges_of, read_network
from phoenix_cli.io.expression_reader import Clues, open_expression
from phoenix_cli.io.gene_reader import names_a_file, read_gene_list, read_gene_map
from phoenix_cli.io.tables import read_table
from phoenix_cli.options.declaration import Source
from phoenix_cli.options.input_files import InputOptions, SheetOptions
from phoenix_cli.wording import log_notes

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
    prior = options.prior if prior is None else prior
    sheet = read_sheet(options.samples if samples is None else samples)
    request = _gene_request(options, measured_only)
    network = None if prior is None else read_network(prior, "prior")
    pairs, map_checksum = ([], "") if options.gene_map is None else read_gene_map(options.gene_map)
    clues = clues_from(sheet, [] if network is None else network.names(), options)
    with open_expression(expression, options, clues, options.velocity_layer) as read:
        index, edges = index_of(read, pairs), None
        if network is not None:
            columns, direction = options.prior_columns, options.prior_direction
            edges = edges_of(network, "prior", index, columns, direction)
            index = _with_names(index, edges.gene_names)
            del network  # its text may be larger than all that follows
        found = {
            "expression": read.checksum,
            "samples": sheet.checksum if sheet else "",
            "prior": edges.checksum if edges else "",
            "gene_map": map_checksum,
        }
        checksums = {role: checksum for role, checksum in found.items() if checksum}
        inputs = FitInputs(read, index, sheet, edges, request, options, checksums, bin_any_cells)
        return prepare(inputs)


def _with_names(index: NameIndex, names: dict[str, str]) -> NameIndex:
    """Where the data has IDs, results and perturbations may use the names that the prior gives."""
    own = {gene.casefold() for gene in index.genes}
    named = {gene: [name] for gene, name in names.items() if name.casefold() not in own}
    return index.with_aliases(named) if named else index


def load_edges(source: Source) -> Edges:
    """Read a network whose genes are not known beforehand, with its other columns."""
    edges = edges_of(read_network(source, "network"), "network")
    log_notes(edges.notes)
    return edges


def name_index(genes: Sequence[str], aliases: Aliases | None, gene_map: Source | None) -> NameIndex:
    """Finds these genes by their own names, their aliases or the names in a gene map."""
    pairs = gene_pairs(gene_map)
    return NameIndex(genes, add_aliases(genes, aliases, pairs) if pairs else aliases)


def gene_pairs(gene_map: Source | None) -> list[tuple[str, str]]:
    return [] if gene_map is None else read_gene_map(gene_map)[0]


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


def _gene_request(options: InputOptions, measured_only: bool) -> GeneRequest:
    everything = isinstance(options.regulators, str) and options.regulators.lower() == "all"
    listed = None if everything else options.regulators
    regulators = None if listed is None else read_gene_list(listed, "list of regulators")
    kept = [] if options.keep_genes is None else read_gene_list(options.keep_genes, "list of genes")
    from_file = names_a_file(listed)
    return GeneRequest(regulators, everything, from_file, kept, options.top_genes, measured_only)
