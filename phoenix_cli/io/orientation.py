"""Whether a table holds expression, and which way round."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from phoenix_cli.data.experiment.sample_names import name_holds_time
from phoenix_cli.data.experiment.sheet import match_samples
from phoenix_cli.data.experiment.timing import time_columns
from phoenix_cli.data.genes.names import column_key
from phoenix_cli.data.values.expression import GENE_COLUMNS, SYMBOL_COLUMNS
from phoenix_cli.data.wording import examples
from phoenix_cli.errors import InputError
from phoenix_cli.io.header import NUMBER
from phoenix_cli.io.tables import NAMES_SEEN, Table

SAMPLE_CORNERS = ("sample", "samples", "sampleid", "samplename", "cell", "cellid", "barcode")
GENE_CORNERS = {column_key(name) for name in (*GENE_COLUMNS, *SYMBOL_COLUMNS, "name")}
CORNER = re.compile(r"\D*(gene|name|symbol|orf|probe|transcript|protein|time|hour|minute)\D*")


@dataclass(frozen=True)
class Clues:
    """Names from the other inputs, which tell a table's rows from its columns."""

    samples: Sequence[str] = ()
    genes: Sequence[str] = ()
    columns: Sequence[str] = ()  # that options name, and so are no genes
    sample_column: str | None = None


def check_is_expression(table: Table, clues: Clues) -> None:
    if not len(table):
        geo = any(line.startswith("!Series") for line in table.preamble)
        raise InputError(
            f"{table.label} has a header and no rows of values."
            + " GEO leaves this table empty for sequencing studies: take the counts from the "
            "series' supplementary files." * geo
        )
    if len(table.header) < 2:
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


def genes_in_columns(table: Table, clues: Clues) -> bool:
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
