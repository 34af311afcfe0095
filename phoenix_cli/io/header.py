"""Tell a table's first row from the titles and comments above it."""

import re
from collections import Counter

from phoenix_cli.data.genes.names import column_key

NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
HEADER_WORDS = {"gene", "geneid", "sample", "sampleid", "trajectory", "target", "weight", "type"}
TITLE_ROWS = 10


def first_row_of_table(rows: list[list[str]]) -> int:
    """Pass over titles: rows above a usual header, or much emptier or wider than the rest."""
    body = [row for row in rows if filled_cells(row) > 1]
    if not body:
        return 0
    usual = commonest([filled_cells(row) for row in body])
    widest = max(len(row) for row in body[len(body) // 2 :])
    for place, row in enumerate(rows[:TITLE_ROWS]):
        if filled_cells(row) >= usual and HEADER_WORDS & set(map(column_key, row[:10])):
            return place
        if not row[0] or _has_number(row[2:]):
            break
    for place, row in enumerate(rows[:-1]):
        below, filled = rows[place + 1], filled_cells(row)
        above_header = not _has_number(below) and any(map(_has_number, rows[place + 2 :]))
        if row[0] and filled != usual and above_header and filled_cells(below) > 1:
            header_of_words = filled > usual and len(row) <= widest
            if not header_of_words and not _has_number(row[2:]):
                continue
        lone_header = filled == 1 and usual == 2 and _has_number(below) and _lacks_corner(row)
        if lone_header or (filled > 1 and 2 * filled >= min(usual, 8)):
            return place
    return len(rows) - 1


def _lacks_corner(row: list[str]) -> bool:
    return not row[0] or (len(row) == 1 and " " not in row[0])


def commented_header(cells: list[str], below: list[str]) -> list[str] | None:
    """The cells of a header such as `#source<tab>target`, unless a plain header follows it."""
    fits = len(cells) == len(below) > 1 and all(cells[1:]) and re.match(r"# ?\S*$", cells[0])
    return [cells[0].lstrip("# "), *cells[1:]] if fits and _has_number(below[1:]) else None


def filled_cells(row: list[str]) -> int:
    return sum(map(bool, row))


def _has_number(row: list[str]) -> bool:
    return any(map(NUMBER.fullmatch, row))


def commonest(numbers: list[int]) -> int:
    return max(Counter(numbers).items(), key=lambda pair: (pair[1], pair[0]))[0]
