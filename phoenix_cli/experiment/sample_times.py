"""The samples and their times, from a sheet, a file's own annotations or the samples' names."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from phoenix_cli.errors import InputError
from phoenix_cli.experiment import headers
from phoenix_cli.experiment.design import Design, is_design_file
from phoenix_cli.experiment.labels import labels_of
from phoenix_cli.experiment.sample_names import name_holds_time, sheet_from_names, times_in
from phoenix_cli.experiment.sheet import Sheet, match_rows
from phoenix_cli.experiment.time_column import Timing, read_timing, time_columns
from phoenix_cli.experiment.times import parse_time
from phoenix_cli.expression.matrix import Expression, distinct_names
from phoenix_cli.expression.pseudotime import pseudotimes
from phoenix_cli.options.input_files import SheetOptions
from phoenix_cli.wording import examples, tally

_IF_NOT = "If the samples are end points, say so with --time-column none."


def list_samples(expression: Expression, sheet: Sheet | None, options: SheetOptions) -> Design:
    names = distinct_names(expression.samples)
    if sheet is None:
        label, samples = expression.label, np.arange(len(names))
        table, notes = expression.annotations.reindex(samples), list[str]()
    else:
        label = sheet.label
        table, samples, notes = match_rows(sheet, expression, options)
    if exact := is_design_file(table):
        options = replace(options, time_column="time", order_from=None)
    if options.order_from:
        timing: Timing | None = _ordered(label, table, expression, samples, options)
    else:
        timing = read_timing(label, table, options)
    if timing is None and options.velocity_layer:
        timing = Timing(pd.DataFrame({"time": np.nan}, table.index), None, False, [], [])
    if timing is None and sheet is None and (named := _from_names(expression, table)) is not None:
        table = named
        if "time" in table:
            timing = read_timing(label, table, replace(options, time_column="time"))
        found = "Times" if timing else "Conditions and replicates"
        notes.append(f"{found} were read from the samples' names; --samples overrides this")
    if timing and timing.times.isna().all(axis=None) and not options.velocity_layer:
        table, timing = table.drop(columns=timing.columns), None
    untimed_sheet = timing is None
    if timing is None:
        if options.time_column is None:
            unnamed = table.drop(columns=options.columns(), errors="ignore")
            _check_no_hidden_times(label, unnamed, names[samples])
        timing = Timing(pd.DataFrame({"time": np.inf}, table.index), None, False, [], [])

    width = timing.times.shape[1]
    row = np.tile(np.arange(len(table)), width)
    lineages = np.repeat(timing.times.columns, len(table)) if width > 1 else ""
    times = timing.times.to_numpy().T.ravel()
    rows = pd.DataFrame({"sample": samples[row], "time": times, "lineage": lineages})
    timed = rows["time"].notna().to_numpy()
    timed = timed | ~timed.any()
    untimed = np.setdiff1d(samples, rows["sample"][timed])
    _check_blanks(label, table, timing, names[untimed])
    notes += timing.notes + tally("Samples without a finite time, left out", names[untimed])
    others = table.drop(columns=timing.columns).iloc[row[timed]].reset_index(drop=True)
    rows = rows[timed].reset_index(drop=True)
    header = list(others.columns) if untimed_sheet else None
    return Design(label, names, rows, others, timing.unit, timing.pseudotime, exact, header, notes)


def _check_blanks(label: str, table: pd.DataFrame, timing: Timing, untimed: np.ndarray) -> None:
    """A few samples may lack a time. Many blanks more likely mean the time above them."""
    few = max(1, len(table) / 5)
    if len(untimed) <= few or timing.pseudotime:
        return
    if table[timing.columns[0]].isin([""]).sum() > few:
        raise InputError(
            f"{label} leaves the time of many samples blank ({examples(untimed)}). Fill in every "
            "row, and write NA for a sample that is to be left out."
        )


def _ordered(
    label: str, table: pd.DataFrame, expression: Expression, rows: np.ndarray, options: SheetOptions
) -> Timing:
    """The pseudotime that --order-from asks for. `rows` holds each row's sample."""
    wanted, _, value = (part.strip() for part in (options.order_from or "").partition("="))
    named = pd.DataFrame({"sample": expression.samples[rows], **dict(table.items())})
    column = headers.named_column(label, list(named.columns), wanted, "--order-from")
    labels = labels_of(named[column])
    roots = labels.str.casefold().isin([value.casefold(), f"{value}.0"])
    if not roots.any():
        raise InputError(
            f"{label} has no sample whose {column} is '{value}', as --order-from asks. "
            f"It has {examples(labels.unique(), 20)}."
        )
    samples, of_row = np.unique(rows, return_inverse=True)
    scale = expression.preview(samples, options.scale).scale
    times = pseudotimes(expression, samples, np.isin(samples, rows[roots]), scale)[of_row]
    used = [name for name in table.columns if name in (column, *time_columns(list(table.columns)))]
    note = f"Times are a diffusion pseudotime, which starts where {column} is {value}"
    return Timing(pd.DataFrame({"time": times}), None, True, used, [note])


def _from_names(expression: Expression, given: pd.DataFrame) -> pd.DataFrame | None:
    """The file's own columns with those that its names imply, or None if the names add nothing."""
    samples = list(expression.samples)
    if expression.from_anndata and not all(map(name_holds_time, samples[:50])):
        return None  # cells' barcodes and numbers are no place to look for times
    titled = "title" in given and not name_holds_time(samples[0])
    names = list(given["title"]) if titled else samples
    arms = [name for name in given.columns if headers.kind_of(name) == "arm"]
    has_arms = (given[arms].nunique() > 1).any()
    try:
        table = sheet_from_names(expression.label, samples, names)
    except InputError:
        if has_arms and not any(map(name_holds_time, names)):
            return None
        raise
    if has_arms and "time" not in table:
        return None
    stated = {name.lower() for name in given.columns}
    implied = table[[name for name in table if name not in stated]]
    return pd.concat([implied, given.drop(columns="title", errors="ignore")], axis=1)


def _check_no_hidden_times(label: str, table: pd.DataFrame, samples: np.ndarray) -> None:
    """Ask before a time course is taken for end points, only because its times were not found."""
    for name in table.columns:
        if headers.kind_of(name) not in (None, "arm", "state"):
            continue
        labels = sorted(set(labels_of(table[name])) - {""})
        if len(labels) > 1 and 2 * sum(map(_is_marked_time, labels)) > len(labels):
            raise InputError(
                f"{label} has no column called time, but {name} seems to hold times "
                f"({examples(labels)}). Use them with --time-column '{name}'. {_IF_NOT}"
            )
        _check_names(label, labels, f"the labels of {name}")
    _check_names(label, list(samples), "the samples' names")


def _is_marked_time(label: str) -> bool:
    """Such as 2h, D3 or T0. A bare number may be anything."""
    time = parse_time(label)
    return time is not None and bool(time.unit or label[0].isalpha())


def _check_names(label: str, names: list[str], what: str) -> None:
    times = times_in(names)
    if 2 * len(times) > len(names) and len({parse_time(time) for time in times.values()}) > 1:
        raise InputError(
            f"{label} has no column of times, but {what} seem to hold some ({examples(times)}). "
            f"Add a column called time. {_IF_NOT}"
        )


def no_times(label: str, columns: Iterable[object], otherwise: str) -> InputError:
    return InputError(
        f"{label} has no column of times or pseudotimes. It has {examples(columns, 30)}. Name "
        "one with --time-column, or add one called time. Samples without times can be ordered "
        f"with --order-from COLUMN=VALUE, and cells fitted with --velocity-layer. {otherwise}"
    )
