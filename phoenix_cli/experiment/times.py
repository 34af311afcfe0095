"""Times as people type them: 0, 30min, 2 h, 1d, D3, Day-6, steady."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from phoenix_cli.errors import InputError
from phoenix_cli.genes.names import MISSING
from phoenix_cli.wording import examples

STEADY = "steady"
SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86_400, "wk": 604_800, "mo": 2_629_800}
_SPELLINGS = {
    "s": "s sec secs second seconds",
    "min": "m min mins minute minutes '",
    "h": "h hr hrs hour hours hpi hpf hpt",
    "d": "d day days dpi dpf dpt",
    "wk": "w wk wks week weeks wpi",
    "mo": "mo month months",
}
UNIT_OF = {word: unit for unit, words in _SPELLINGS.items() for word in words.split()}
_PREFIXES = {"t": None, "tp": None, "time": None, "timepoint": None, "zt": "h", "ct": "h"} | {
    word: UNIT_OF[word] for word in ("d", "day", "h", "hr", "hour", "wk", "week", "min")
}

UNIT_PATTERN = "|".join(sorted(UNIT_OF, key=len, reverse=True))
PREFIX_PATTERN = "|".join(sorted(_PREFIXES, key=len, reverse=True))
_TIME = re.compile(
    rf"(?:({PREFIX_PATTERN}|e)([ _=.]??))?([-+]?(?:\d+[.,p]?\d*|(?<![a-z])[.,]\d+)(?:e[-+]?\d+)?)"
    rf"[ _-]?({UNIT_PATTERN})?\.?"
)
_COMPOUND = re.compile(r"(\d+) ?(h|d) ?(\d+) ?(m|min|h)")


class Time(NamedTuple):
    number: float  # NaN if missing, inf for a steady state
    unit: str | None = None
    hyphenated: bool = False  # as in Day-6, where the hyphen may be no minus


def parse_time(text: str) -> Time | None:
    """None for a label."""
    text = re.sub("[\u2212\u2013]", "-", text.strip().lower().replace("\u00a0", " "))
    if text in MISSING or text.lstrip("+-") in ("inf", "infinity"):
        return Time(np.nan)
    if re.fullmatch(r"steady([ _-]?state)?", text):
        return Time(np.inf)
    if (match := _COMPOUND.fullmatch(text)) and match[2] != match[4]:
        small = UNIT_OF[match[4]]
        return Time(int(match[1]) * SECONDS[match[2]] / SECONDS[small] + int(match[3]), small)
    if not (match := _TIME.fullmatch(text)):
        return None
    prefix, gap, number, unit = match.groups()
    hyphenated = bool(prefix) and not gap and number.startswith("-")
    value = float(re.sub("[,p]", ".", number))
    return Time(value, UNIT_OF.get(unit) or _PREFIXES.get(prefix), hyphenated)


def times_in_column(
    cells: pd.Series, where: str, unit: str | None = None
) -> tuple[np.ndarray, str | None]:
    """Times in the smallest unit among them. `unit` is that of bare numbers."""
    try:
        times = cells.to_numpy(dtype=np.float64, na_value=np.nan)
        return np.where(np.isfinite(times), times, np.nan), unit
    except (ValueError, TypeError):
        codes, distinct = pd.factorize(cells.astype("string").fillna(""))
    texts = list(distinct)
    parsed = [parse_time(text) for text in texts]
    if labels := [text for text, time in zip(texts, parsed, strict=True) if time is None]:
        raise InputError(
            f"{where} has times that are not numbers: {examples(labels)}. The model needs the "
            "time between samples, so give each as a number, with or without a unit: 0, 30min, 2h."
        )
    found = [time for time in parsed if time]
    numbers, units = _without_hyphens(where, texts, found), [time.unit or unit for time in found]
    _check_units(where, texts, numbers, units)
    smallest = min(filter(None, units), key=SECONDS.__getitem__, default=None)
    if smallest:
        numbers = numbers * [SECONDS[each or smallest] / SECONDS[smallest] for each in units]
    return numbers[codes], smallest


def parse_times(times: str | Iterable[float | str], unit: str | None) -> list[float]:
    """Times that a user typed, such as `30min,2h` or `steady`, in a model's unit."""
    parts = re.split(r"[,;]|\s+(?=[-+.\d]|steady)", times) if isinstance(times, str) else times
    found = []
    for text in filter(None, (str(part).strip() for part in parts)):
        time = parse_time(text)
        if time is None or np.isnan(time.number):
            raise InputError(
                f"'{text}' is no time. Give times such as 1,2,5 or 30min,2h or steady."
            )
        if time.unit and not unit:
            raise InputError(
                f"The time {text} has a unit, but the model's times had none. Give bare numbers "
                "as in its sample sheet, or fit again with --time-unit."
            )
        ratio = SECONDS[time.unit] / SECONDS[unit] if time.unit and unit else 1
        found.append(time.number * ratio)
    if not found:
        raise InputError("No time is given. Give times such as 1,2,5 or 30min,2h or steady.")
    return found


def named_unit(word: str | None) -> str | None:
    """The unit that --time-unit names."""
    if word is not None and word.lower() not in UNIT_OF:
        raise InputError(f"--time-unit is '{word}'. Choose from {', '.join(SECONDS)}.")
    return word and UNIT_OF[word.lower()]


def _without_hyphens(where: str, texts: list[str], times: list[Time]) -> np.ndarray:
    """Day-0, Day-6 count up, and in t-1, t0, t2 the hyphen is a minus. Others are in doubt."""
    numbers = np.array([time.number for time in times])
    hyphenated = np.array([time.hyphenated for time in times])
    others = numbers[~hyphenated & np.isfinite(numbers)]
    bare_zero = "0" in texts and len(others) == 1
    if not hyphenated.any() or not others.size or bare_zero or 0 in numbers[hyphenated]:
        return np.where(hyphenated, np.abs(numbers), numbers)
    spaced = any(re.match(r"(?i)[a-z]+[ _]\d", text) for text in texts)
    if spaced or hyphenated.sum() > np.sum(others > 0):
        raise InputError(
            f"{where} has times such as {texts[hyphenated.argmax()]}, whose hyphen may be a minus "
            "sign. Write them without it or, if they are before time 0, as plain numbers: -6d."
        )
    return numbers


def _check_units(
    where: str, texts: list[str], numbers: np.ndarray, units: list[str | None]
) -> None:
    rows = list(zip(texts, np.nan_to_num(numbers, posinf=0), units, strict=True))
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
