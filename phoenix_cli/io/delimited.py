"""Find a text table's separator, tell its header from titles above it, and cut it into cells."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from itertools import zip_longest

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from phoenix_cli.errors import InputError
from phoenix_cli.genes.names import column_key

SEPARATORS = "\t;,| "
COMMENT = re.compile(r'"?(#|![A-Za-z]+_)')  # the second kind is GEO's
NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
HEADER_WORDS = {"gene", "geneid", "sample", "sampleid", "trajectory", "target", "weight", "type"}
TITLE_ROWS = 10
LINES_SEEN, BYTES_SEEN = 60, 2_000_000  # from which the layout is judged


@dataclass(frozen=True)
class TextCells:
    first_row: list[str]
    columns: list[pa.ChunkedArray]  # of the rows below the first
    separator: str
    preamble: list[str]  # the titles and comments above the table
    skipped: list[str]  # lines within the table that are not rows of it


def split_cells(data: bytes, label: str, *, ragged: bool) -> TextCells:
    """With `ragged`, short rows are padded; without it they are refused."""
    lines, ends = _leading_lines(data)
    plain = [place for place, line in enumerate(lines) if not COMMENT.match(line)]
    if not plain:
        raise InputError(f"{label} holds only comments, and no table.")
    separator = _choose_separator([lines[place] for place in plain])
    if separator == " " and (tidy := _single_spaced(data)) != data:
        return split_cells(tidy, label, ragged=ragged)
    rows = [split_line(lines[place], separator) for place in plain]
    top = _first_row_of_table(rows)
    place, first_row = plain[top], rows[top]
    above = split_line(lines[place - 1], separator) if place else []
    if header := _commented_header(above, first_row):
        place, first_row, top = place - 1, header, top - 1
    widths = [len(row) for row in rows[top + 1 :] if _filled_cells(row) > 1]
    width = _commonest(widths) if widths else len(first_row)
    columns, skipped = _parse(data, ends[place], separator, width, label, ragged)
    if b'"' in data:
        _check_quotes(columns, separator, label)
    return TextCells(first_row, columns, separator, lines[:place], skipped)


def split_line(line: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:  # a wide line under the wrong separator is one oversized cell
        cells = [line]
    return [cell.strip() for cell in cells]


def arrow_stream(data: bytes | memoryview) -> pa.BufferReader:
    """A copy that Arrow owns: its threads abort the process if they free Python's bytes at exit."""
    buffer = pa.allocate_buffer(len(data))
    pa.FixedSizeBufferWriter(buffer).write(data)
    return pa.BufferReader(buffer)


def _leading_lines(data: bytes) -> tuple[list[str], list[int]]:
    """The first lines that are not blank, and where each ends."""
    lines, ends, plain = [], [], 0
    for match in re.finditer(rb"[^\r\n]+", data):
        text = match.group().decode()
        if not text.strip(SEPARATORS + '"'):
            continue
        lines.append(text)
        ends.append(match.end())
        plain += not COMMENT.match(text)
        if plain >= LINES_SEEN or (plain >= 8 and match.end() > BYTES_SEEN):
            break
    if len(lines) > 2 and re.match(r"#1\.[23]\W*$", lines[0]):
        del lines[1], ends[1]  # GCT's line of dimensions
    return lines, ends


def _choose_separator(lines: list[str]) -> str:
    """The one that cuts most lines into equally many cells; commas may be decimal, so come late."""
    if 2 * sum("\t" in line for line in lines) > len(lines):
        return "\t"

    def agreement(separator: str) -> float:
        rows = [split_line(line, separator) for line in lines if separator in line]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        if not widths:
            return 0
        width, lines_alike = widths.most_common(1)[0]
        # R's header is one cell short. Titles and notes have spaces, so those count for less.
        return (lines_alike + min(widths[width - 1], 1)) * (0.3 if separator == " " else 1)

    return max(SEPARATORS, key=agreement)


def _single_spaced(data: bytes) -> bytes:
    return re.sub(rb"(?m)^ | (?=\r?$)", b"", re.sub(rb" {2,}", b" ", data))


def _first_row_of_table(rows: list[list[str]]) -> int:
    """Pass over titles: rows above a usual header, or much emptier or wider than the rest."""
    body = [row for row in rows if _filled_cells(row) > 1]
    if not body:
        return 0
    usual = _commonest([_filled_cells(row) for row in body])
    widest = max(len(row) for row in body[len(body) // 2 :])
    for place, row in enumerate(rows[:TITLE_ROWS]):
        if _filled_cells(row) >= usual and HEADER_WORDS & set(map(column_key, row[:10])):
            return place
        if not row[0] or _has_number(row[2:]):
            break
    for place, row in enumerate(rows[:-1]):
        below, filled = rows[place + 1], _filled_cells(row)
        above_header = not _has_number(below) and any(map(_has_number, rows[place + 2 :]))
        if row[0] and filled != usual and above_header and _filled_cells(below) > 1:
            header_of_words = filled > usual and len(row) <= widest
            if not header_of_words and not _has_number(row[2:]):
                continue
        lone_header = filled == 1 and usual == 2 and _has_number(below) and _lacks_corner(row)
        if lone_header or (filled > 1 and 2 * filled >= min(usual, 8)):
            return place
    return len(rows) - 1


def _lacks_corner(row: list[str]) -> bool:
    return not row[0] or (len(row) == 1 and " " not in row[0])


def _commented_header(cells: list[str], below: list[str]) -> list[str] | None:
    """The cells of a header such as `#source<tab>target`, unless a plain header follows it."""
    fits = len(cells) == len(below) > 1 and all(cells[1:]) and re.match(r"# ?\S*$", cells[0])
    return [cells[0].lstrip("# "), *cells[1:]] if fits and _has_number(below[1:]) else None


def _filled_cells(row: list[str]) -> int:
    return sum(map(bool, row))


def _has_number(row: list[str]) -> bool:
    return any(map(NUMBER.fullmatch, row))


def _commonest(numbers: list[int]) -> int:
    return max(Counter(numbers).items(), key=lambda pair: (pair[1], pair[0]))[0]


def _parse(
    data: bytes, start: int, separator: str, width: int, label: str, ragged: bool
) -> tuple[list[pa.ChunkedArray], list[str]]:
    skipped: list[str] = []
    uneven: list[str] = []
    fewest = 1 if ragged else 2  # filled cells in a row of the table

    def handle(row: pyarrow.csv.InvalidRow) -> str:
        is_remark = "\n" not in row.text and _filled_cells(split_line(row.text, separator)) < fewest
        if is_remark or COMMENT.match(row.text):
            skipped.append(row.text)
            return "skip"
        uneven.append(row.text)
        return "error"

    names = [str(place) for place in range(width)]
    block = max(1 << 24, 128 * width)
    threads = len(data) > block  # or they could still hold `handle` when a short run exits
    try:
        table = pyarrow.csv.read_csv(
            arrow_stream(memoryview(data)[start:] or b"\n"),
            pyarrow.csv.ReadOptions(column_names=names, block_size=block, use_threads=threads),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=ragged and b'"' in data,
                invalid_row_handler=handle,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), check_utf8=False
            ),
        )
    except pa.ArrowInvalid as error:
        if not uneven:
            raise InputError(f"{label} cannot be read as a table: {error}") from error
        if not ragged:
            raise _uneven_row(data, uneven, separator, width, label) from error
        return _parse_ragged(data[start:].decode(), separator, label), []
    remarks = [line for line in skipped if line.strip(SEPARATORS) and not COMMENT.match(line)]
    return table.columns, sorted(remarks)


def _parse_ragged(text: str, separator: str, label: str) -> list[pa.ChunkedArray]:
    try:
        rows = list(csv.reader(io.StringIO(text, newline=""), delimiter=separator))
    except csv.Error as error:
        raise InputError(f"{label} cannot be read as a table: {error}.") from error
    return [pa.chunked_array([cells], pa.string()) for cells in zip_longest(*rows, fillvalue="")]


def _check_quotes(columns: list[pa.ChunkedArray], separator: str, label: str) -> None:
    """A quote that is never closed takes the rows below into its cell."""
    for column in columns[:20]:
        for cell in column.filter(pc.match_substring_regex(column, r"[\r\n]")).to_pylist():
            if cell.count(separator) >= len(columns) - 1:
                raise InputError(
                    f"{label} has a quotation mark before '{cell.split(separator)[0][:40]}' that "
                    "is not closed on its line. Remove it."
                )


def _uneven_row(
    data: bytes, uneven: list[str], separator: str, width: int, label: str
) -> InputError:
    def position(row: str) -> int:
        match = re.search(rb"[\r\n]" + re.escape(row.encode()) + rb"(?![^\r\n])", data)
        return match.start() + 1 if match else 0

    row = min(uneven, key=position)
    line = len(data[: position(row)].splitlines()) + 1
    cells = split_line(row, separator)
    return InputError(
        f"{label}, line {line} ({cells[0][:40]}), has {len(cells)} cells where the other rows have "
        f"{width}. The file may be cut short, or a cell may hold the separator or a stray quote."
        " Fix that row, and write a missing value as NA."
    )
