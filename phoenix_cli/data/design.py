"""Each sample's time, trajectory and condition, from a sheet, annotations or the names."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from phoenix_cli.data import columns
from phoenix_cli.data.expression import Expression
from phoenix_cli.data.names import MISSING, match_samples
from phoenix_cli.data.options import InputOptions
from phoenix_cli.data.sample_names import name_holds_time, sheet_from_names
from phoenix_cli.data.times import read_times
from phoenix_cli.data.wording import count, examples, tally
from phoenix_cli.errors import InputError


@dataclass(frozen=True)
class Sheet:
    label: str
    table: pd.DataFrame
    checksum: str = ""

    def sample_names(self) -> list[str]:
        column = columns.choose_column("", list(self.table.columns), None, "", columns.SAMPLE)
        return list(self.table.iloc[:, column or 0])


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
    if sheet is None:
        label, positions, notes = expression.label, np.arange(len(expression.samples)), []
        table = expression.annotations
    else:
        label = sheet.label
        table, positions, notes = _matched_rows(sheet, expression, options)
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
        notes.append(f"Times were read from {examples(table.columns[time_columns], 12)}")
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
    stated = {name.lower() for name in given}
    return pd.concat([table[[name for name in table if name not in stated]], given], axis=1)


def _matched_rows(
    sheet: Sheet, expression: Expression, options: InputOptions
) -> tuple[pd.DataFrame, np.ndarray, list[str]]:
    table, samples = sheet.table, list(expression.samples)
    if repeated := sorted(set(expression.samples[pd.Index(samples).duplicated()])):
        raise InputError(
            f"{expression.label} has several samples called {examples(repeated)}, which a sample "
            "sheet cannot tell apart. Give each a name of its own."
        )
    header = list(table.columns)
    named = columns.choose_column(
        sheet.label, header, options.sample_column, "--sample-column", columns.SAMPLE
    )
    names = table.iloc[:, named or 0].to_numpy()
    positions = match_samples(names, samples)
    if options.sample_column is None and not (positions >= 0).any():
        found = [match_samples(cells.to_numpy(), samples) for _, cells in table.items()]
        best = int(np.argmax([len(np.unique(each[each >= 0])) for each in found]))
        if (found[best] >= 0).any():
            names, positions = table.iloc[:, best].to_numpy(), found[best]
    timed = table.iloc[:, columns.time_columns(header) or slice(None)].ne("").any(axis=1)
    unmeasured = sorted(set(names[(positions < 0) & timed]) - {""})
    unlisted = sorted(np.delete(expression.samples, positions[positions >= 0]))
    if (unmeasured and unlisted) or not (positions >= 0).any():
        raise InputError(
            f"{sheet.label} does not match the expression data. {count(len(unmeasured), 'name')} "
            f"only in the sheet: {examples(unmeasured, 10)}. {count(len(unlisted), 'name')} only in "
            f"the data: {examples(unlisted, 10)}. Correct the names, or remove the sheet's rows "
            "for samples that were not measured."
        )
    notes = tally("Samples in the sheet that were not measured", unmeasured)
    notes += tally("Samples that the sheet does not list, left out", unlisted)
    found_rows = positions >= 0
    respelled = names[found_rows][names[found_rows] != expression.samples[positions[found_rows]]]
    notes += tally("Samples matched under another spelling", set(respelled))
    return table[found_rows].reset_index(drop=True), positions[found_rows], notes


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
    parts, notes, unit = [], [], None
    for column in time_columns:
        name = header[column]
        times, unit = read_times(table.iloc[:, column], label, columns.unit_in_name(name))
        if len(time_columns) > 1:
            lineage = condition + "_" + name if condition.nunique() > 1 else name
        elif options.condition_column is None and not condition.any():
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
    first, *others = chosen.values()
    note = f"Conditions were read from {examples(chosen)}; --condition-column overrides this"
    return first.str.cat(others, sep="_") if others else first, [note]


def _one_spelling(rows: pd.DataFrame, name: str) -> pd.Series:
    """WT and wt are one label, unless that would put two samples at one place in a trajectory."""
    spellings = sorted(rows[name].unique(), reverse=True)
    chosen = {label.casefold(): label for label in spellings}
    if len(chosen) == len(spellings):
        return rows[name]
    merged = rows[name].map({label: chosen[label.casefold()] for label in spellings})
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
