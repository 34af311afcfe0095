"""Each sample's time, trajectory and condition, from a sheet, annotations or the names."""

from dataclasses import dataclass, field, replace
from functools import reduce
from unicodedata import normalize

import numpy as np
import pandas as pd

from phoenix_cli.data.experiment import columns
from phoenix_cli.data.experiment.sample_names import name_holds_time, sheet_from_names
from phoenix_cli.data.experiment.sheet import Sheet, match_rows
from phoenix_cli.data.experiment.times import read_times
from phoenix_cli.data.genes.names import MISSING
from phoenix_cli.data.options import InputOptions
from phoenix_cli.data.values.expression import Expression
from phoenix_cli.data.wording import examples, tally
from phoenix_cli.errors import InputError


@dataclass(frozen=True)
class Design:
    """`rows` has `sample` (a position), `time`, `trajectory`, `condition` and `replicate`.

    Labels are "" where absent. A sample that conditions or lineages share has a row in each.
    """

    label: str
    rows: pd.DataFrame
    time_unit: str | None
    pseudotime: bool = False
    donors: np.ndarray | None = None  # per sample; its trajectory, should the samples be cells
    notes: list[str] = field(default_factory=list)

    def with_rows(self, rows: pd.DataFrame, notes: list[str]) -> "Design":
        return replace(self, rows=rows.reset_index(drop=True), notes=self.notes + notes)


def read_design(expression: Expression, sheet: Sheet | None, options: InputOptions) -> Design:
    notes: list[str] = []
    if sheet is None:
        label, table = expression.label, expression.annotations
        positions = np.arange(len(expression.samples))
    else:
        label = sheet.label
        table, positions, notes = match_rows(sheet, expression, options)
    time_columns = columns.choose_time_columns(label, list(table.columns), options.time_column)
    if not time_columns:
        if sheet is not None or _lacks_times(expression):
            raise InputError(
                f"{label} has no column of times or pseudotimes. It has {examples(table, 30)}. "
                "Name one with --time-column, or add one called time; cells need a pseudotime "
                "(such as scanpy's dpt) or the time of collection."
            )
        table, time_columns = _table_from_names(expression), [0]
        notes.append("Times were read from the samples' names; --samples overrides this")
    elif sheet is None or table.columns[time_columns[0]].lower() != "time":
        notes.append(_time_note(list(table.columns), time_columns))
    replicates = sheet is None and table is not expression.annotations
    design = _from_columns(label, table, positions, time_columns, options, replicates)
    timed = design.rows["time"].notna()
    untimed = np.setdiff1d(design.rows["sample"], design.rows["sample"][timed])
    if not timed.any():
        raise InputError(f"{label} gives no sample a time: the column is blank.")
    notes += tally("Samples without a finite time, left out", expression.samples[untimed])
    rows = design.rows[timed].drop_duplicates()
    _check_one_time_each(label, rows, expression)
    return replace(design, rows=rows.reset_index(drop=True), notes=notes + design.notes)


def _time_note(header: list[str], chosen: list[int]) -> str:
    note = f"Times were read from {examples((header[column] for column in chosen), 12)}"
    others = [name for name in np.delete(header, chosen) if columns.is_pseudotime(name)]
    return note + f"; --time-column picks another ({examples(others)})" * bool(others)


def _lacks_times(expression: Expression) -> bool:
    """Cells' barcodes and numbers are no place to look for times."""
    return expression.from_anndata and not all(map(name_holds_time, expression.samples[:50]))


def _table_from_names(expression: Expression) -> pd.DataFrame:
    samples, annotations = list(expression.samples), expression.annotations
    titled = "title" in annotations and not name_holds_time(samples[0])
    table = sheet_from_names(
        expression.label, samples, list(annotations["title"]) if titled else samples
    )
    given = annotations.drop(columns=["title", "replicate"], errors="ignore")
    stated = {name.lower() for name in given.columns}
    return pd.concat([table[[name for name in table if name not in stated]], given], axis=1)


def _from_columns(
    label: str,
    table: pd.DataFrame,
    positions: np.ndarray,
    time_columns: list[int],
    options: InputOptions,
    replicates: bool,
) -> Design:
    header = list(table.columns)

    def labels(wanted: str | None, option: str, usual: tuple[str, ...]) -> pd.Series:
        column = columns.choose_column(label, header, wanted, option, usual)
        return pd.Series("", table.index) if column is None else _labels(table.iloc[:, column])

    trajectory = labels(options.trajectory_column, "--trajectory-column", columns.TRAJECTORY)
    condition = labels(options.condition_column, "--condition-column", columns.CONDITION)
    replicate = labels(options.trajectory_column and "none", "", ("replicate",) * replicates)
    parts, unit = [], None
    notes: list[str] = []
    for column in time_columns:
        name = header[column]
        times, unit = read_times(table.iloc[:, column], label, columns.unit_in_name(name))
        if len(time_columns) > 1:
            lineage = condition + "_" + name if condition.nunique() > 1 else name
        elif options.condition_column is None and (condition == "").all():
            lineage, notes = _implied_condition(table, times)
        else:
            lineage = condition
        part = {"sample": positions, "time": times, "trajectory": trajectory}
        parts.append(pd.DataFrame(part | {"condition": lineage, "replicate": replicate}))
    rows = pd.concat(parts, ignore_index=True)
    for name in ("condition", "trajectory"):
        rows[name] = _one_spelling(rows, name)
    donors = np.full(positions.max() + 1, "", dtype=object)
    if options.trajectory_column is None:
        donors[positions] = labels(None, "", columns.DONOR)
    pseudotime = columns.is_pseudotime(header[time_columns[0]])
    return Design(label, rows, unit, pseudotime, donors, notes)


def _labels(cells: pd.Series) -> pd.Series:
    text = cells.astype("string").fillna("").str.strip()
    # "none" and "-" are usual names for the untreated condition.
    return text.mask(text.str.lower().isin(MISSING - {"none", "-"}), "").astype(object)


def _implied_condition(table: pd.DataFrame, times: np.ndarray) -> tuple[pd.Series, list[str]]:
    """Columns such as `strain` are conditions, if several of their values have a time course."""
    chosen = {}
    for usual in columns.LIKE_CONDITION:
        column = columns.choose_column("", list(table.columns), None, "", [usual])
        if column is not None:
            labels = _labels(table.iloc[:, column])
            if (pd.Series(times).groupby(labels).nunique() > 1).sum() > 1:
                chosen[table.columns[column]] = labels
    if not chosen:
        return pd.Series("", table.index), []
    note = f"Conditions were read from {examples(chosen)}; --condition-column overrides this"
    return reduce(lambda first, second: first + "_" + second, chosen.values()), [note]


def _one_spelling(rows: pd.DataFrame, name: str) -> pd.Series:
    """WT and wt are one label, unless that would put two samples at one place in a trajectory."""
    spellings = sorted(rows[name].unique(), reverse=True)
    keys = {label: normalize("NFKC", label).casefold().rstrip(".") for label in spellings}
    commonest_last = rows[name].value_counts()[spellings].sort_values(kind="stable").index
    chosen = {keys[label]: label for label in commonest_last}
    if len(chosen) == len(spellings):
        return rows[name]
    merged = rows[name].map({label: chosen[keys[label]] for label in spellings})
    place = ["condition", "trajectory", "time"]
    clash = rows.assign(**{name: merged}).duplicated(place).sum() > rows.duplicated(place).sum()
    return rows[name] if name == "trajectory" and clash else merged


def _check_one_time_each(label: str, rows: pd.DataFrame, expression: Expression) -> None:
    twice = rows.duplicated(["sample", "trajectory", "condition"])
    if twice.any():
        raise InputError(
            f"{label} gives more than one time to "
            f"{examples(expression.samples[rows['sample'][twice].unique()])}. A sample has one "
            "row, or one for each trajectory or condition that shares it."
        )
