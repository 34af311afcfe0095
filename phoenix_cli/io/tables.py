"""Any table, from text, xlsx, Parquet or a DataFrame, as a header and columns."""

import csv
import hashlib
import io
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from phoenix_cli.errors import InputError, check_limit
from phoenix_cli.experiment.headers import named_column
from phoenix_cli.expression.matrix import distinct_names
from phoenix_cli.genes.names import NameIndex, column_key
from phoenix_cli.io.cell_values import holds_numbers, to_numbers, unescape_formulas
from phoenix_cli.io.delimited import COMMENT, TextCells, arrow_stream, split_cells
from phoenix_cli.io.source import PARQUET, WORKBOOKS, Content, is_path, label_of, read_content
from phoenix_cli.options.declaration import Source
from phoenix_cli.wording import examples, tally

NAMES_SEEN = 50_000  # of a column, to judge what it holds


@dataclass(frozen=True)
class Table:
    """A text file's cells stay text, so that names such as NA and 007 survive."""

    label: str
    header: list[str]  # a text file's first row, whether or not it is a header
    columns: list[pa.ChunkedArray]
    checksum: str
    separator: str = ""  # empty unless the table was text
    preamble: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.columns[0])

    @property
    def width(self) -> int:
        return len(self.header)

    def other_columns(self, *taken: int | None) -> list[int]:
        return sorted(set(range(self.width)).difference(taken))

    def find(self, names: Sequence[str]) -> int | None:
        """The column with the earliest of these names, in any case and punctuation."""
        keys = [column_key(name) for name in self.header]
        return next((keys.index(key) for key in map(column_key, names) if key in keys), None)

    def title(self, column: int) -> str:
        return self.header[column] or str(column + 1)

    def column(self, wanted: str, option: str) -> int:
        """The column that an option names, or numbers from 1."""
        if wanted not in self.header and wanted.isdigit() and 0 < int(wanted) <= self.width:
            return int(wanted) - 1
        return self.header.index(named_column(self.label, self.header, wanted, option))

    def genes_in(self, column: int, index: NameIndex) -> tuple[int, int]:
        """How many of a column's distinct names are genes: in any spelling, and exactly."""
        names = pc.unique(self.cells(column))[:NAMES_SEEN].to_pylist()
        found = index.match(names, any_case=True).found()
        return int(found.sum()), len(set(names).intersection(index.genes))

    def names(self) -> list[str]:
        """The header and the distinct cells of text, among which a network's genes are."""
        texts = [c for c in range(min(self.width, 12)) if c < 2 or not self.is_numeric(c)]
        cells = (pc.unique(self.cells(c))[:NAMES_SEEN].to_pylist() for c in texts)
        return sorted(set(self.header).union(*cells) - {""})

    def cells(self, column: int) -> pa.ChunkedArray:
        """A column as trimmed text."""
        return pc.utf8_trim_whitespace(pc.cast(self.columns[column], pa.string())).fill_null("")

    def text(self, column: int) -> np.ndarray:
        return self.cells(column).to_numpy()

    def is_numeric(self, column: int) -> bool:
        return holds_numbers(self.columns[column])

    def numbers(self, column: int) -> np.ndarray:
        def place(row: int) -> str:
            name = self.cells(0)[row].as_py()
            return f"{self.label}, column {self.title(column)}, row {row + 1} ({name}),"

        return to_numbers(self.columns[column], self.separator, place)

    def select(self, columns: Sequence[int]) -> "Table":
        header = [self.header[column] for column in columns]
        return replace(self, header=header, columns=[self.columns[column] for column in columns])

    def frame(self) -> pd.DataFrame:
        """All columns as text, under distinct names."""
        frame = pd.DataFrame({column: self.text(column) for column in range(self.width)})
        names = distinct_names(np.array(self.header, dtype=object))
        return frame.set_axis(list(names), axis="columns")

    def headerless(self) -> "Table":
        """The same table, with its first row taken as data."""
        columns = [
            pa.chunked_array([pa.array([name]), *self.cells(column).chunks])
            for column, name in enumerate(self.header)
        ]
        return replace(self, header=[""] * len(columns), columns=columns)


def read_table(source: Source, role: str, rows: str = "rows", *, ragged: bool = True) -> Table:
    if isinstance(source, pd.DataFrame | pd.Series):
        return table_of_frame(pd.DataFrame(source), label_of(source, role))
    if not is_path(source):
        raise InputError(f"The {role} is a {type(source).__name__}. Give a path or a DataFrame.")
    return table_of_content(read_content(source, role, rows), rows, ragged=ragged)


def read_frame(source: Source, role: str, required: Sequence[str] = ()) -> pd.DataFrame:
    """A small table as text, under lower-case column names."""
    table = read_table(source, role)
    names = [name.lower() for name in table.header]
    if absent := [name for name in required if name not in names]:
        raise InputError(
            f"{table.label} has no column named {examples(absent)}. "
            f"Its columns are {examples(table.header, 12)}."
        )
    return table.frame().set_axis(names, axis="columns")


def table_of_content(content: Content, rows: str = "rows", *, ragged: bool = True) -> Table:
    if content.data.startswith(PARQUET):
        table = table_of_frame(_parquet(content, rows), content.label)
        return replace(table, checksum=content.checksum)
    is_workbook = content.data.startswith(WORKBOOKS)
    data, notes = _workbook_text(content) if is_workbook else (content.utf8(), [])
    cells = split_cells(data, content.label, ragged=ragged)
    header, columns = _aligned(cells, content.label, ragged)
    if b"'" in data and (cells.separator != "\t" or ".csv" in content.label.lower()):
        header = unescape_formulas(pa.array(header, pa.string())).to_pylist()
        columns = list(map(unescape_formulas, columns))
    notes += tally("Lines skipped as not being rows of the table", cells.skipped)
    table = Table(
        content.label, header, columns, content.checksum, cells.separator, cells.preamble, notes
    )
    return _without_row_numbers(_without_blank_rows(table))


def table_of_frame(frame: pd.DataFrame, label: str) -> Table:
    if frame.empty:
        raise InputError(f"{label} is empty.")
    if frame.columns.nlevels > 1:
        joined = ["_".join(filter(None, map(str, levels))) for levels in frame.columns]
        frame = frame.set_axis(joined, axis="columns")
    if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
        titles = [str(name or "") for name in frame.index.names]
        names = pd.DataFrame(frame.index.to_list()).set_axis(titles, axis="columns")
        frame = pd.concat([names, frame.reset_index(drop=True)], axis="columns")
    header = [str(name).strip() for name in frame.columns]
    digest = hashlib.sha256("\t".join(header).encode())
    columns = []
    for _, series in frame.items():
        if pd.api.types.is_numeric_dtype(series):
            cells = pa.array(series, from_pandas=True)
        else:
            cells = pa.array(series.astype("string"), pa.string())
        columns.append(pa.chunked_array(cells if isinstance(cells, pa.ChunkedArray) else [cells]))
        digest.update(pd.util.hash_array(columns[-1].to_numpy()).tobytes())
    return Table(label, header, columns, digest.hexdigest())


def _parquet(content: Content, rows: str) -> pd.DataFrame:
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(arrow_stream(content.data))
        check_limit(content.label, file.metadata.num_rows, rows)
        return file.read().to_pandas()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{content.label} is a damaged Parquet file: {error}") from error


def _workbook_text(content: Content) -> tuple[bytes, list[str]]:
    """The first sheet that holds a table, as TSV."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content.data))
        sheets = [book.get_sheet_by_name(name, load_merged_cells=True) for name in book.sheet_names]
    except CalamineError as error:
        raise InputError(
            f"{content.label} cannot be read as a workbook ({error}). If it is a zip archive, "
            "unpack it first."
        ) from error
    sheet = next((sheet for sheet in sheets if sheet.width > 1), sheets[0])
    rows = sheet.to_python(skip_empty_area=False)
    for (top, column), (bottom, _) in sheet.merged_cell_ranges:
        for row in rows[top + 1 : bottom + 1]:  # a label merged down its rows belongs to each
            row[column : column + 1] = rows[top][column : column + 1]
    text = io.StringIO()
    csv.writer(text, delimiter="\t").writerows(
        [int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in row]
        for row in rows
    )
    notes = [f"Read the sheet '{sheet.name}' of {len(sheets)} in the workbook"]
    return text.getvalue().encode(), notes if len(sheets) > 1 else []


def _aligned(cells: TextCells, label: str, ragged: bool) -> tuple[list[str], list[pa.ChunkedArray]]:
    """Pair names with columns, though rows may end in a separator and R omits the first name."""
    header, columns = list(cells.first_row), list(cells.columns)
    while header and not header[-1]:
        header.pop()
    while len(columns) > len(header) and _is_blank(columns[-1]):
        columns.pop()
    spare = len(columns) - len(header)
    if spare == 1 and len(cells.first_row) < len(cells.columns) and _has_row_names(columns, ragged):
        header.insert(0, "")
    elif spare and not ragged and len(cells.first_row) != len(cells.columns):
        raise InputError(
            f"{label} has {len(header)} names in its header ({examples(header)}) and "
            f"{len(columns)} cells in its rows. Give each column one name."
        )
    blank = pa.chunked_array([pa.repeat("", len(columns[0]))])
    pairs = zip(header + [""] * spare, columns + [blank] * -spare, strict=False)
    kept = [(name, column) for name, column in pairs if name or not _is_blank(column)]
    return [name for name, _ in kept], [column for _, column in kept]


def _has_row_names(columns: list[pa.ChunkedArray], ragged: bool) -> bool:
    """In a table that may be ragged, a short first row can also be just a short row."""
    if not ragged:
        return True
    filled = pc.not_equal(columns[0], "")
    names = columns[0].filter(filled)
    full = pc.all(pc.not_equal(columns[-1].filter(filled), "")).as_py()
    return bool(full and pc.count_distinct(names).as_py() == len(names))


def _is_blank(column: pa.ChunkedArray) -> bool:
    return not pc.any(pc.not_equal(pc.utf8_trim_whitespace(column), "")).as_py()


def _without_blank_rows(table: Table) -> Table:
    """Drop empty rows, comments, and the header where joined files repeat it."""
    first = table.cells(0)
    unwanted = pc.match_substring_regex(first, "^" + COMMENT.pattern).to_numpy().copy()
    remarks = [name for name in first.filter(pa.array(unwanted)).to_pylist() if name[0] != "!"]
    for row in ([""] * table.width, table.header):
        same = np.flatnonzero(pc.equal(first, row[0]).to_numpy())
        for column, name in zip(table.columns[1:], row[1:], strict=True):
            if not same.size:
                break
            same = same[pc.equal(pc.utf8_trim_whitespace(column.take(same)), name).to_numpy()]
        unwanted[same] = True
    if not unwanted.any():
        return table
    wanted = pa.array(~unwanted)
    notes = table.notes + tally("Rows skipped as they start with #", remarks)
    return replace(table, columns=[column.filter(wanted) for column in table.columns], notes=notes)


def _without_row_numbers(table: Table) -> Table:
    """Drop the unnamed 1, 2, 3 that R and pandas write, if a column of names follows it."""
    if table.header[0] or table.width < 3 or not len(table) or table.is_numeric(1):
        return table
    counting = pc.all(pc.match_substring_regex(table.columns[0], r"^\d+$")).as_py()
    named_symbols = column_key(table.header[1]) in ("symbol", "genename", "genesymbol")
    starts_low = table.columns[0][0].as_py() in ("0", "1")
    if counting and (starts_low or not named_symbols):
        return table.select(table.other_columns(0))
    return table
