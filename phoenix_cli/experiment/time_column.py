"""Which column of a sheet holds the times, and in which unit."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from phoenix_cli.errors import InputError
from phoenix_cli.experiment import headers
from phoenix_cli.experiment.labels import filled_down, text_of
from phoenix_cli.experiment.times import SECONDS, UNIT_OF, named_unit, times_in_column
from phoenix_cli.genes.names import column_key, words_of
from phoenix_cli.options.input_files import SheetOptions
from phoenix_cli.wording import examples

PSEUDOTIME = "pseudotime"  # what a design file's `time_unit` calls it

_USUAL = re.compile(r"time(point)?s?|(dpt|palantir|monocle3?|sling(shot)?)?pseudotime")
_WITH_UNIT = re.compile(r"time(?:point)?s?(?:in)?(\w+)")
_WHOLE_UNIT = re.compile(r"(second|minute|hour|day|week)s?|[hd]pi")
_OTHER_PSEUDOTIME = re.compile(r".*pseudotime.*|latenttime")
_OF_LINEAGE = re.compile(r"(?i)(.*pseudo_?time|lineage|curve)[ _.]?(\d+)|pseudo_?time[ _.](.+)")


@dataclass(frozen=True)
class Timing:
    times: pd.DataFrame  # a row per row of the sheet, and a column per lineage, or just one
    unit: str | None
    pseudotime: bool
    columns: list[str]  # all that it has used
    notes: list[str]


def time_columns(names: Sequence[str]) -> list[str]:
    """The columns with a usual name for time or, failing that, for a pseudotime."""
    usual = [name for name in names if _is_usual(column_key(headers.bare(name)))]
    return usual or [name for name in names if _is_pseudotime(name)]


def _is_pseudotime(name: str) -> bool:
    return bool(_OTHER_PSEUDOTIME.fullmatch(column_key(name)) or _OF_LINEAGE.fullmatch(name))


def read_timing(label: str, table: pd.DataFrame, options: SheetOptions) -> Timing | None:
    """None if no column holds times."""
    header, unit = list(table.columns), named_unit(options.time_unit)
    if options.time_column is not None:
        names = headers.named_columns(label, header, options.time_column, "--time-column")
        return _read(label, table, names, unit) if names else None
    names = time_columns(header) or [name for name in header if mentions_time(name)]
    if not names:
        return None
    if all(map(_OF_LINEAGE.fullmatch, names)):
        return _read(label, table, names, unit)
    readings, refusals = [], []
    for name in headers.by_rank(names):
        try:
            readings.append(_read(label, table, [name], unit))
        except InputError as refusal:  # labels such as early and late, beside the real times
            refusals.append(refusal)
    if not readings:
        raise refusals[0]
    if len(readings) == 1 and not readings[0].pseudotime:
        readings += _rivals(label, table, readings[0])
    return _one_of(label, table, readings)


def _is_usual(key: str) -> bool:
    """MIN, SEC and HR are also genes, so a unit on its own must be the whole word."""
    joined = _WITH_UNIT.fullmatch(key)
    with_unit = joined and joined[1] in UNIT_OF
    return bool(with_unit or _USUAL.fullmatch(key) or _WHOLE_UNIT.fullmatch(key))


def mentions_time(name: str) -> bool:
    found = words_of(headers.bare(name))
    timed = any(word in ("time", "timepoint") or _WHOLE_UNIT.fullmatch(word) for word in found)
    return timed and not {"unit", "units"} & set(found)


def _unit_in_name(name: str) -> str | None:
    """The unit of a column called `time (min)`, `timeh` or `hours after infection`."""
    joined = _WITH_UNIT.fullmatch(key := column_key(headers.bare(name)))
    last = joined[1] if joined and not _USUAL.fullmatch(key) else ""
    found = [*words_of(headers.bare(name)), last]
    return None if _is_pseudotime(name) else next(filter(None, map(UNIT_OF.get, found)), None)


def _unit_column(table: pd.DataFrame, name: str) -> str | None:
    for other in headers.unit_columns(list(table.columns), name):
        if set() < set(text_of(table[other]).str.lower()) - {""} <= {*UNIT_OF, PSEUDOTIME}:
            return other
    return None


def _read(label: str, table: pd.DataFrame, names: list[str], unit: str | None) -> Timing:
    used, pseudotime = list(names), _is_pseudotime(names[0])
    notes: list[str] = []
    times, found = {}, None
    for name in names:
        cells = table[name]
        if not pseudotime and len(names) == 1:
            cells, notes = filled_down(cells, name)
        if (units := _unit_column(table, name)) and not pseudotime:
            used.append(units)
            words = text_of(filled_down(table[units], units)[0]).str.lower()
            pseudotime = bool((words == PSEUDOTIME).any())
            bare = text_of(cells).str.fullmatch(r"[-+.,\de]+") & (words != PSEUDOTIME)
            cells = text_of(cells) + words.where(bare, "")
        times[name], found = times_in_column(cells, label, _unit_in_name(name) or unit)
    if [name.lower() for name in names] != ["time"]:
        others = [n for n in table.columns.drop(used) if _is_pseudotime(n) or mentions_time(n)]
        hint = f"; --time-column picks another ({examples(others)})" * bool(others)
        notes.append(f"Times were read from {examples(names, 12)}{hint}")
    return Timing(pd.DataFrame(times), found, pseudotime, used, notes)


def _counts_time_points(timing: Timing, table: pd.DataFrame) -> bool:
    """Whether the times are T1, T2, T3 or 1, 2, 3, which may only number the time points."""
    numbers = np.unique(timing.times.dropna())
    prefixed = text_of(table[timing.columns[0]]).str.match("(?i)t").any()
    consecutive = len(numbers) > 1 and (np.diff(numbers) == 1).all()
    return bool(not timing.unit and consecutive and (prefixed or numbers[0] in (0, 1)))


def _rivals(label: str, table: pd.DataFrame, timing: Timing) -> list[Timing]:
    """Other columns that rise with the times, one for one, and may be the real ones."""
    rivals, counting = [], _counts_time_points(timing, table)
    for name in table.columns.difference(timing.columns):
        if table[name].nunique() == timing.times.iloc[:, 0].nunique():
            try:
                rival = _read(label, table, [name], None)
            except InputError:
                continue
            unknown = headers.kind_of(name) is None
            plausible = mentions_time(name) or (unknown and (rival.unit or counting))
            if plausible and _same_order(timing, rival):
                rivals.append(rival)
    return rivals


def _same_order(first: Timing, second: Timing) -> bool:
    ranks = [each.times.iloc[:, 0].rank(method="dense") for each in (first, second)]
    return ranks[0].equals(ranks[1])


def _one_of(label: str, table: pd.DataFrame, readings: list[Timing]) -> Timing:
    """The column with a unit, if the others say the same or only number its time points."""
    readings = [each for each in readings if each.times.iloc[:, 0].nunique() > 1] or readings[:1]
    best = min(readings, key=lambda each: SECONDS.get(each.unit or "", np.inf))

    def agrees(other: Timing) -> bool:
        ratio = SECONDS[other.unit] / SECONDS[best.unit] if other.unit and best.unit else 1
        if np.allclose(other.times.to_numpy() * ratio, best.times, 0.02, equal_nan=True):
            return True
        return bool(best.unit) and _counts_time_points(other, table) and _same_order(best, other)

    if not all(map(agrees, readings)):
        raise InputError(
            f"{label} has several columns that could be the time: "
            f"{examples((each.columns[0] for each in readings), 12)}. Choose with --time-column."
        )
    used = [name for each in readings for name in each.columns]
    return replace(best, columns=used)
