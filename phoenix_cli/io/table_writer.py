"""Write tables as TSV, CSV or Parquet, a batch at a time."""

import gzip
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, cast

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from phoenix_cli.errors import InputError
from phoenix_cli.io.cell_values import escape_formulas
from phoenix_cli.io.output import open_output

if TYPE_CHECKING:
    import pandas as pd

logger = logging.getLogger(__name__)

_FORMATS = {"": "tsv", ".tsv": "tsv", ".txt": "tsv", ".csv": "csv", ".parquet": "parquet"}
_ROWS_AT_ONCE = 2**18


def extension(path: Path | None) -> str:
    """Return the lower-case extension before any `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix if path else ""


def table_format(path: Path | None) -> str:
    """Return `tsv`, `csv` or `parquet` for an output's name, or refuse the name."""
    found = _FORMATS.get(extension(path))
    if found is None or (found == "parquet" and _is_compressed(path)):
        raise InputError(
            f"Cannot tell which format to write from the name {path}. End it in .tsv, .csv, "
            ".tsv.gz, .csv.gz or .parquet."
        )
    return found


def write_table(
    table: "pd.DataFrame | pa.Table | Iterable[pa.Table]",
    path: Path | None,
    *,
    format: str | None = None,
    header: bool = True,
) -> None:
    """Write a table, or one or more batches of its rows, to `path` or to standard output."""
    for_spreadsheets = "csv" in (format, extension(path)[1:])
    format = format or table_format(path)
    batches = _batches(table)
    first = next(batches)
    with open_compressed(path) as file:
        if format == "parquet":
            from pyarrow.parquet import ParquetWriter

            with ParquetWriter(file, first.schema) as writer:
                for batch in chain([first], batches):
                    writer.write_table(batch)
            return
        names = [pa.table({name: [name] for name in first.column_names})] if header else []
        lines: Iterable[pa.Table] = chain(names, [first], batches)
        for batch in _without_formulas(lines) if for_spreadsheets else lines:
            file.write(_delimited(batch, "," if format == "csv" else "\t"))


@contextmanager
def open_compressed(path: Path | None) -> Iterator[BinaryIO]:
    """Open an output, through gzip if its name ends in `.gz`."""
    with open_output(path) as file:
        if _is_compressed(path):
            # Without a name and a time in the header, the bytes repeat.
            with gzip.GzipFile("", "wb", compresslevel=4, fileobj=file, mtime=0) as compressed:
                yield cast(BinaryIO, compressed)
        else:
            yield file


def _is_compressed(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() == ".gz"


def _batches(table: "pd.DataFrame | pa.Table | Iterable[pa.Table]") -> Iterator[pa.Table]:
    if hasattr(table, "iloc"):
        table = pa.Table.from_pandas(table, preserve_index=False)
    part: pa.Table
    for part in [table] if isinstance(table, pa.Table) else table:
        schema = pa.schema(
            (field.name, pa.string() if _is_text(field.type) else field.type)
            for field in part.schema
        )
        for start in range(0, max(len(part), 1), _ROWS_AT_ONCE):
            yield part.slice(start, _ROWS_AT_ONCE).cast(schema).replace_schema_metadata()


def _is_text(kind: pa.DataType) -> bool:
    return pa.types.is_dictionary(kind) or kind in (pa.string(), pa.large_string())


def _delimited(batch: pa.Table, delimiter: str) -> pa.Buffer:
    def encode(quoting: str) -> pa.Buffer:
        sink = pa.BufferOutputStream()
        options = pyarrow.csv.WriteOptions(
            include_header=False, delimiter=delimiter, quoting_style=quoting
        )
        pyarrow.csv.write_csv(batch, sink, options)
        return sink.getvalue()

    try:
        return encode("none")
    except pa.ArrowInvalid:  # a name holds the delimiter, a quote or a line break
        return encode("needed")


def _without_formulas(batches: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    marked = 0
    for batch in batches:
        for position, column in enumerate(batch.columns):
            if not _is_text(column.type):
                continue
            safe = escape_formulas(column)
            if count := pc.sum(pc.not_equal(safe, column)).as_py():
                batch = batch.set_column(position, batch.field(position), safe)
                marked += count
        yield batch
    if marked:
        logger.warning(
            "%d cells would be formulas in a spreadsheet, so the CSV has an apostrophe before "
            "them. TSV and Parquet keep them as they are.",
            marked,
        )
