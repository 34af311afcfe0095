"""Text that a spreadsheet would run gets an apostrophe in a CSV, and loses it when read back."""

import pyarrow as pa
import pyarrow.compute as pc

# Apostrophes that the text had already are doubled, so that exactly one comes off again.
FORMULA = r"('*(?:[=@\t\r]|[+-].*[^\d.]))"


def as_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.replace_substring_regex(cells, f"^{FORMULA}", r"'\1", max_replacements=1)


def as_typed(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.replace_substring_regex(cells, f"^'{FORMULA}", r"\1", max_replacements=1)
