"""Times as people type them: 0, 30min, 2 h, 1d, D3."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from phoenix_cli.data.genes.names import MISSING
from phoenix_cli.data.wording import examples
from phoenix_cli.errors import InputError

SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86_400, "wk": 604_800, "mo": 2_629_800}
_SPELLINGS = {
    "s": "s sec secs second seconds",
    "min": "m min mins minute minutes '",
    "h": "h hr hrs hour hours hpi hpf hpt",
    "d": "d day days dpi dpf dpt",
    "wk": "w wk wks week weeks wpi",
    "mo": "mo month months",
}
_UNIT_OF = {word: unit for unit, words in _SPELLINGS.items() for word in words.split()}
_PREFIXES = {"t": None, "tp": None, "time": None, "zt": "h", "ct": "h"} | {
    word: _UNIT_OF[word] for word in ("d", "day", "h", "hour", "wk", "week", "min")
}

UNIT = "|".join(sorted(_UNIT_OF, key=len, reverse=True))
PREFIX = "|".join(sorted(_PREFIXES, key=len, reverse=True))
_TIME = re.compile(
    rf"(?:({PREFIX}|e)[ _=]?)?([-+]?(?:\d+[.,p]?\d*|[.,]\d+)(?:e[-+]?\d+)?)[ _]?({UNIT})?\.?"
)
_COMPOUND = re.compile(r"(\d+) ?h ?(\d+) ?m(?:in)?")


def unit_of(word: str) -> str | None:
    return _UNIT_OF.get(word)


def parse_time(text: str) -> tuple[float, str | None] | None:
    """The number and its unit, if it has one. NaN for a missing time, None for a label."""
    text = text.strip().lower().replace("\u2212", "-").replace("\u00a0", " ")
    if text in MISSING or text.lstrip("+-") in ("inf", "infinity"):
        return np.nan, None
    if match := _COMPOUND.fullmatch(text):
        return 60.0 * int(match[1]) + int(match[2]), "min"
    if not (match := _TIME.fullmatch(text)):
        return None
    prefix, number, unit = match.groups()
    return float(re.sub("[,p]", ".", number)), _UNIT_OF.get(unit) or _PREFIXES.get(prefix)


def read_times(
    cells: Sequence[object] | pd.Series, where: str, unit: str | None = None
) -> tuple[np.ndarray, str | None]:
    """Times in the smallest unit among them, NaN where missing. `unit` is that of bare numbers."""
    column = pd.Series(cells)
    if pd.api.types.is_numeric_dtype(column):
        times = column.to_numpy(dtype=np.float64, na_value=np.nan)
        return np.where(np.isfinite(times), times, np.nan), unit
    codes, texts = pd.factorize(column.astype("string").fillna(""))
    parsed = [parse_time(text) for text in texts]
    if labels := [text for text, time in zip(texts, parsed, strict=True) if time is None]:
        raise InputError(
            f"{where} has times that are not numbers: {examples(labels)}. The model needs the "
            "time between samples, so give each as a number, with or without a unit: 0, 30min, 2h."
        )
    numbers = np.array([time[0] for time in parsed if time])
    units = [time[1] or unit for time in parsed if time]
    _check_units(where, list(texts), numbers, units)
    smallest = min(filter(None, units), key=SECONDS.__getitem__, default=None)
    if smallest:
        numbers = numbers * [SECONDS[each or smallest] / SECONDS[smallest] for each in units]
    return np.where(np.isfinite(numbers), numbers, np.nan)[codes], smallest


def _check_units(
    where: str, texts: list[str], numbers: np.ndarray, units: list[str | None]
) -> None:
    rows = list(zip(texts, np.nan_to_num(numbers), units, strict=True))
    bare = [text for text, number, unit in rows if number and not unit]
    marked = [text for text, number, unit in rows if number and unit]
    if bare and marked:
        raise InputError(
            f"{where} has times with a unit ({examples(marked)}) and times without one "
            f"({examples(bare)}). Give every time a unit, or none."
        )
    vague = [text for text in marked if re.search(r"(?i)\d ?m$", text)]
    if vague and {"d", "wk"} & set(units) and "h" not in units:
        raise InputError(
            f"{where} has the time {vague[0]}, which may be minutes or months. Write min or mo."
        )
    grouped = [text for text in texts if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text)]
    if grouped and not any(re.search(r",(\d{1,2}|\d{4,})\b|^0,", text) for text in texts):
        raise InputError(
            f"{where} has the time {grouped[0]}, whose comma may mark decimals or thousands. "
            "Write it with a decimal point and no thousands separator."
        )
