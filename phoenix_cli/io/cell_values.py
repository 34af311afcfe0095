"""Cells as spreadsheets write and read them: decimal commas, digit groups and formulas."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from phoenix_cli.errors import InputError
from phoenix_cli.genes.names import MISSING
from phoenix_cli.spreadsheets import FORMULA, NOT_TEXT

PLAIN_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
NUMBER_LIKE = r"(?i)^\s*[-+\x{2212}]?([\d.,' \x{a0}\x{202f}]*\d[.]?(e[-+]?\d+)?|inf)\s*$"

Place = Callable[[int], str]
"""Says where the cell at an index lies, for a message."""


def to_numbers(cells: pa.ChunkedArray, separator: str, place: Place) -> np.ndarray:
    """As float64, with NaN for a blank or NA. Other text is refused."""
    if separator == ";":
        _check_points(cells, place)
    try:
        return _cast(cells)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        text = pc.utf8_trim_whitespace(pc.cast(cells, pa.string()))
    text = pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(sorted(MISSING))), None, text)
    try:
        return _cast(text)
    except pa.ArrowInvalid:
        plain = _without_local_marks(text, separator, place)
    index = pc.index(pc.match_substring_regex(plain, PLAIN_NUMBER), False).as_py()
    if index >= 0:
        raise InputError(
            f"{place(index)} holds '{text[index].as_py()[:40]}', which is not a number. "
            "Correct it, or leave the cell blank if the value is missing."
        )
    return _cast(plain)


def holds_numbers(cells: pa.ChunkedArray) -> bool:
    """Whether numbers outweigh words among the first cells that are not blank."""
    if not pa.types.is_string(cells.type):
        return not pa.types.is_boolean(cells.type)
    text = cells[:200]
    numbers = pc.sum(pc.match_substring_regex(text, NUMBER_LIKE)).as_py() or 0
    if 2 * numbers > len(text):
        return True
    words = sum((cell or "").strip().lower() not in MISSING for cell in text.to_pylist()) - numbers
    return numbers >= words


def _check_points(cells: pa.ChunkedArray, place: Place) -> None:
    """Where semicolons separate, a point may group thousands: 1.234 among 567 and 89."""
    grouped = pc.match_substring_regex(cells, r"^[1-9]\d{0,2}(\.\d{3})+$")
    whole = pc.match_substring_regex(cells, r"^[1-9]\d{1,2}$")
    other = pc.and_not(pc.match_substring_regex(cells, r"\d[.,]\d"), grouped)
    if pc.any(grouped).as_py() and pc.any(whole).as_py() and not pc.any(other).as_py():
        index = pc.index(grouped, True).as_py()
        raise _ambiguous(place(index), cells[index].as_py(), "point")


def _ambiguous(place: str, cell: str, mark: str) -> InputError:
    return InputError(
        f"{place} holds '{cell}', whose {mark} may mark decimals or thousands. Save the numbers "
        "with a decimal point and no thousands separator, and with tabs between the cells."
    )


def _cast(cells: pa.ChunkedArray) -> np.ndarray:
    return pc.cast(cells, pa.float64(), safe=False).to_numpy()


def _without_local_marks(text: pa.ChunkedArray, separator: str, place: Place) -> pa.ChunkedArray:
    """Drop digit groups, and make decimal commas points. One reading holds for all the cells."""

    def find(pattern: str) -> int:
        return pc.index(pc.match_substring_regex(text, pattern), True).as_py()

    text = pc.replace_substring(text, "\u2212", "-")
    group = r"[ '\x{a0}\x{202f}]"
    grouped = pc.match_substring_regex(text, rf"^[-+]?\d{{1,3}}({group}\d{{3}})+([.,]\d+)?$")
    text = pc.if_else(grouped, pc.replace_substring_regex(text, group, ""), text)
    comma = find(r"\d,\d")
    if comma < 0:
        return text
    decimal = find(r"^[-+]?(0|\d{4,}|[\d.]*\.\d{3}),\d|\d,(\d{1,2}|\d{4,})([eE][-+]?\d+)?$") >= 0
    thousands = find(r",\d{3}[,.]\d|^[^,]*\.(\d{1,2}|\d{4,})$") >= 0
    if decimal or (separator == ";" and not thousands):
        mark, groups = ".", r"^[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d+)?$"
    elif thousands or separator == ",":
        mark, groups = ",", r"^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?$"
    else:
        raise _ambiguous(place(comma), text[comma].as_py(), "comma")
    grouped = pc.match_substring_regex(text, groups)
    text = pc.if_else(grouped, pc.replace_substring(text, mark, ""), text)
    return pc.replace_substring(text, ",", ".") if mark == "." else text


def escape_formulas(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.replace_substring_regex(cells, f"^({FORMULA})", r"'\1", max_replacements=1)


def unescape_formulas(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.replace_substring_regex(cells, f"(?i)^'({NOT_TEXT})", r"\1", max_replacements=1)
