"""Expression tables, either way round, as counting tools, archives and spreadsheets write them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from phoenix_cli.errors import InputError, check_limit
from phoenix_cli.experiment.sample_names import name_holds_time
from phoenix_cli.experiment.sheet import match_samples
from phoenix_cli.experiment.time_column import time_columns
from phoenix_cli.expression.matrix import GENE_COLUMNS, Expression
from phoenix_cli.genes.names import column_key
from phoenix_cli.io import anndata_reader
from phoenix_cli.io.cell_values import to_numbers
from phoenix_cli.io.delimited import NUMBER, split_line
from phoenix_cli.io.gene_reader import NAME_KEYS, are_genes
from phoenix_cli.io.source import label_of
from phoenix_cli.io.tables import NAMES_SEEN, Table, read_table
from phoenix_cli.options.declaration import Source
from phoenix_cli.options.input_files import MatrixOptions
from phoenix_cli.wording import examples, tally

ROLE = "expression file"

# The corner is the header's first cell, which may say what the rows are.
SAMPLE_CORNERS = ("sample", "samples", "sampleid", "samplename", "cell", "cellid", "barcode")
GENE_CORNERS = NAME_KEYS | {"name"}
CORNER = re.compile(r"\D*(gene|name|symbol|orf|probe|transcript|protein|time|hour|minute)\D*")
ABOUT_GENES = re.compile(
    r"(gene|effective|transcript|exon)?length|chr|chrom|chromosome|strand|description|"
    r"entrez(gene)?(id)?|gc(content)?|gweight|totals?"
)
# Whole names, since a fly has genes called arm and run. Columns of text are never genes anyway.
ABOUT_SAMPLES = (
    "trajectory", "series", "donor", "donor_id", "patient", "patient_id", "individual", "condition",
    "lineage", "branch", "treatment", "genotype", "strain", "group", "dose", "perturbation",
    "replicate", "batch",
)  # fmt: skip
CELLS_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class Clues:
    """Names from the other inputs, which tell a table's rows from its columns."""

    samples: Sequence[str] = ()
    genes: Sequence[str] = ()
    columns: Sequence[str] = ()  # that options name, and so are no genes
    sample_column: str | None = None


@contextmanager
def open_expression(
    source: Source, options: MatrixOptions, clues: Clues, velocity_layer: str | None = None
) -> Iterator[Expression]:
    """An h5ad file's matrix stays on disk, and can be read until the context ends."""
    if anndata_reader.is_anndata(source, ROLE):
        with anndata_reader.open_anndata(source, ROLE, options.layer, velocity_layer) as expression:
            yield expression
        return
    if options.layer not in (None, "X") or velocity_layer:
        raise InputError(
            f"{label_of(source, ROLE)} is a table, and only h5ad and MuData files have layers."
        )
    if isinstance(source, pd.DataFrame) and _index_holds_names(source):
        source = source.rename_axis(str(source.index.name or ""))
    # No name holds the table, so that its text is freed before the caller's work starts.
    yield _from_table(read_table(source, ROLE, "samples or cells", ragged=False), options, clues)


def _index_holds_names(frame: pd.DataFrame) -> bool:
    """Numeric IDs in the index are names, unless a column names the rows."""
    first = column_key(str(frame.columns[0])) if frame.shape[1] else ""
    named = first in GENE_CORNERS or first in SAMPLE_CORNERS or time_columns([first])
    numeric = all(map(pd.api.types.is_numeric_dtype, frame.dtypes))
    return numeric and not named and frame.index.nlevels == 1


def _from_table(table: Table, options: MatrixOptions, clues: Clues) -> Expression:
    _check_is_expression(table, clues)
    axis = options.genes_in or ("columns" if _genes_in_columns(table, clues) else "rows")
    rows, columns = len(table), table.width - 1
    check_limit(table.label, rows if axis == "rows" else columns, "genes")
    check_limit(table.label, columns if axis == "rows" else rows, "samples or cells")
    expression = _by_columns(table, clues) if axis == "columns" else _by_rows(table, clues)
    return replace(expression, notes=table.notes + expression.notes)


def _check_is_expression(table: Table, clues: Clues) -> None:
    if not len(table):
        message = f"{table.label} has a header and no rows of values."
        if any(line.startswith("!Series") for line in table.preamble):
            message += (
                " GEO leaves this table empty for sequencing studies: take the counts from the "
                "series' supplementary files."
            )
        raise InputError(message)
    if table.width < 2:
        raise InputError(
            f"{table.label} has one column ({examples(table.header)}). It needs gene names and a "
            "column for each sample, separated by tabs, commas or semicolons."
        )
    keys = {column_key(name) for name in table.header}
    if len(keys) < 10 and ({"gene", "sample"} <= keys or {"source", "target"} <= keys):
        raise InputError(
            f"{table.label} has the columns {examples(table.header, 10)}, so it is not a matrix of "
            "genes and samples. Pivot a long table to one row per gene; a network goes to --prior."
        )
    corner, names = column_key(table.header[0]), table.header[1:]
    if not table.separator or not all(map(NUMBER.fullmatch, names)):
        return
    numbers = np.array([float(name.replace(",", ".")) for name in names])
    like_times = len(names) > 1 and numbers[0] == 0 and (np.diff(numbers) >= 0).all()
    known_corner = corner in ("", *GENE_CORNERS, *SAMPLE_CORNERS) or CORNER.fullmatch(corner)
    if not (known_corner or (like_times and numbers[-1]) or set(names) <= set(clues.samples)):
        raise InputError(
            f"{table.label} has no header: its first row is {examples(table.header)}. Add a row "
            "that starts with 'gene' and names each sample or gives its time."
        )


def _genes_in_columns(table: Table, clues: Clues) -> bool:
    rows, columns = table.cells(0)[:NAMES_SEEN].to_pylist(), table.header[1:]
    in_columns = np.sum(match_samples(clues.samples, columns) >= 0)
    # Once most columns are known samples, a genome's worth of rows need not be searched for more.
    searched = rows[: 1000 + len(columns)] if 2 * in_columns > len(columns) else rows
    in_rows = np.sum(match_samples(clues.samples, searched) >= 0)
    if in_rows != in_columns:
        return bool(in_rows > in_columns)
    corner = column_key(table.header[0])
    if corner in GENE_CORNERS - {"id", "name"} and not all(map(name_holds_time, rows[:50])):
        return False
    genes = {gene.casefold() for gene in clues.genes}
    known = [len(genes.intersection(map(str.casefold, names))) for names in (rows, columns)]
    if known[0] != known[1]:
        return known[0] < known[1]
    timed = time_columns(table.header) or table.find(clues.columns) is not None
    if timed or corner in SAMPLE_CORNERS:
        return not all(map(name_holds_time, columns[:50]))
    return all(map(name_holds_time, rows[:50])) and not any(map(name_holds_time, columns[:50]))


def _by_rows(table: Table, clues: Clues) -> Expression:
    keys = [column_key(name) for name in table.header]
    located = "strand" in keys or any(key.startswith("chr") for key in keys)
    ids = 0 if keys[0] in GENE_CORNERS | {""} else table.find(GENE_COLUMNS) or 0
    listed = set(clues.samples)

    def is_about_genes(column: int) -> bool:
        key, name = keys[column], table.header[column]
        if key in GENE_CORNERS or ABOUT_GENES.fullmatch(key):
            return True
        is_sample = name in listed or name_holds_time(name) or NUMBER.fullmatch(name)
        return (located and key in ("start", "end")) or not (is_sample or table.is_numeric(column))

    extra = list(filter(is_about_genes, table.other_columns(ids)))
    columns = table.other_columns(ids, *extra)
    genes, samples = table.text(ids), np.array([table.header[c] for c in columns], dtype=object)
    matrix = _matrix(table, columns, genes, samples, "gene {row}, sample {column}")
    is_gene = are_genes(genes)
    annotations = _geo_annotations(table, len(samples))
    if column_key(genes[0]) in ("time", "pseudotime"):
        annotations[genes[0]], is_gene[0] = matrix[:, 0], False
    names = [table.text(column) for column in extra if keys[column] in GENE_CORNERS]
    pairs = [pair for other in names for pair in zip(genes, other, strict=True) if pair[1] != "NA"]
    notes = tally("Columns that are not samples", (table.header[column] for column in extra))
    notes += tally("Rows that are not genes", (gene or "no name" for gene in genes[~is_gene]))
    matrix = matrix if is_gene.all() else matrix[:, is_gene]
    return Expression(
        table.label, genes[is_gene], samples, matrix, table.checksum, annotations, pairs, notes
    )


def _by_columns(table: Table, clues: Clues) -> Expression:
    keys = set(map(column_key, (*ABOUT_SAMPLES, *clues.columns, *time_columns(table.header))))
    about = [column for column, name in enumerate(table.header) if column_key(name) in keys]
    given = [clues.sample_column] if clues.sample_column else []
    names = table.find([*given, *SAMPLE_CORNERS])
    if names is None and 0 not in about:
        names = 0
    about += [column for column in table.other_columns(*about) if not table.is_numeric(column)]
    columns = table.other_columns(names, *about)
    genes = np.array([table.header[column] for column in columns], dtype=object)
    numbered = np.array([f"row {row + 1}" for row in range(len(table))], dtype=object)
    samples = numbered if names is None else table.text(names)
    matrix = _matrix(table, columns, samples, genes, "gene {column}, sample {row}").T
    annotations = table.select([column for column in about if column != names]).frame()
    notes = ["The table has its genes in columns"]
    notes += tally("Columns that are not genes", annotations.columns)
    if names is None:
        _mark_series(table, annotations)
    return Expression(table.label, genes, samples, matrix, table.checksum, annotations, [], notes)


def _mark_series(table: Table, annotations: pd.DataFrame) -> None:
    """DREAM's layout has only a Time column, which starts again with each series."""
    if annotations.shape[1] != 1 or not time_columns(table.header[:1]) or not table.is_numeric(0):
        return
    times = table.numbers(0)
    series = np.cumsum(np.diff(times, prepend=np.inf) <= 0)
    if np.bincount(series)[1:].min() > 1 and len(np.unique(times)) < len(times):
        annotations["trajectory"] = [f"series {number}" for number in series]


def _matrix(
    table: Table, columns: list[int], rows: np.ndarray, names: np.ndarray, cell: str
) -> np.ndarray:
    """The columns' numbers, one column to a row."""
    if not columns:
        raise InputError(
            f"{table.label} has no column of expression values. Its columns are "
            f"{examples(table.header, 8)}. A sample sheet goes to --samples, and a network to "
            "--prior."
        )
    matrix = np.empty((len(columns), len(rows)), dtype=np.float32)
    step = max(1, CELLS_AT_ONCE // len(rows)) if table.separator else 1
    for start in range(0, len(columns), step):
        part = [table.columns[column] for column in columns[start : start + step]]

        def place(index: int, start: int = start) -> str:
            column, row = divmod(index, len(rows))
            return f"{table.label}, {cell.format(row=rows[row], column=names[start + column])},"

        cells = pa.chunked_array([chunk for column in part for chunk in column.chunks])
        with np.errstate(over="ignore"):  # becomes inf, which is refused by name
            values = to_numbers(cells, table.separator, place).astype(np.float32)
        matrix[start : start + step] = values.reshape(len(part), len(rows))
    return matrix


def _geo_annotations(table: Table, samples: int) -> pd.DataFrame:
    """A series matrix describes its samples above the table, as titles and `key: value` cells.

    A sample that lacks a key has its later ones a line higher, so each cell goes by its own key.
    """
    described: dict[str, list[str]] = defaultdict(lambda: [""] * samples)
    for line in table.preamble:
        name, *cells = split_line(line, table.separator)
        plain = {"!Sample_title": "title", "!Sample_source_name_ch1": "source name"}.get(name)
        if plain or name.startswith("!Sample_characteristics"):
            for sample, cell in enumerate(cells[:samples]):
                key, colon, value = (plain, ":", cell) if plain else cell.partition(":")
                if cell:
                    key = key.strip().lower() if colon else "characteristics"
                    described[key][sample] = value.strip() if colon else cell
    return pd.DataFrame(described, index=range(samples), dtype=object)
