"""From the columns of a sheet to a design, of single cells or of bulk samples."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from phoenix_cli.errors import InputError
from phoenix_cli.experiment import conditions, headers, series
from phoenix_cli.experiment.column_roles import ColumnRoles
from phoenix_cli.experiment.design import FACTOR, START_COLUMN, Design
from phoenix_cli.experiment.doses import read_inputs
from phoenix_cli.experiment.labels import joined, label_table, places_of
from phoenix_cli.experiment.perturbations import read_perturbation_column, unassigned
from phoenix_cli.experiment.sample_times import no_times
from phoenix_cli.experiment.series import as_trajectories, complete_lineages, fork
from phoenix_cli.experiment.table import has_one_time
from phoenix_cli.expression.matrix import Expression, Preview
from phoenix_cli.genes.names import NameIndex
from phoenix_cli.options.input_files import SheetOptions
from phoenix_cli.wording import count

LONG_SERIES = 50
MOSTLY_ZEROS = 0.7
TOO_MANY_TO_BE_BULK = 5000


def read_design(
    design: Design,
    expression: Expression,
    preview: Preview,
    known: NameIndex,
    options: SheetOptions,
    input_units: Mapping[str, str],
) -> None:
    """Complete a design that has its times. `known` holds the genes, and a prior's sources."""
    read_inputs(design, options, input_units)
    scores = headers.named_columns(
        design.label, list(design.table.columns), options.regress_out or "none", "--regress-out"
    )
    design.table = design.table.drop(columns=scores)
    typed = read_perturbation_column(design, known, options)
    header, exact = list(design.table.columns), design.exact
    design.table, notes = label_table(design.table, as_typed=exact)
    design.notes += notes
    measures = [name for name in header if name not in design.table]
    if not exact:
        design.table = conditions.with_indicators_joined(design.table, options.columns())
    columns = ColumnRoles(design, options, preview)
    design.cells = _are_cells(columns, expression)
    design.leave_out("with no assigned perturbation", unassigned(design, typed))
    if design.cells:
        _take_lineages(columns)
    naming = columns.factors if exact else columns.sort()
    rows = _labelled_rows(columns, naming)
    design.naming = [name for name in naming if name not in design.inputs]
    design.factors = conditions.levels_of(rows, _factor_columns(design, naming))
    design.start = _start_name(design, naming, set(rows["condition"]))
    design.inputs = design.inputs.groupby(design.rows["sample"]).min()
    design.rows = _with_series(columns, rows.reset_index(drop=True))
    design.notes += columns.notes(naming, measures)


def _are_cells(columns: ColumnRoles, expression: Expression) -> bool:
    design, options, table = columns.design, columns.options, columns.design.table
    if options.bins is not None or options.velocity_layer:
        return options.bins != 0
    if design.exact:
        return design.column(None, "", "lineage") is not None
    rows = design.rows.assign(trajectory=design.labels(columns.trajectory))
    arms = [name for name in table.columns if headers.kind_of(name) in ("arm", "lineage")]
    arms = [name for name in arms if 2 * table[name].nunique() <= len(table)] + columns.factors
    found = places_of(rows[["trajectory", "perturbation", "lineage"]], design.inputs, table[arms])
    zeros, ordered = float((columns.preview.values == 0).mean()), bool(options.order_from)
    if why := why_cells(expression, rows, found, zeros, design.pseudotime, ordered):
        if has_one_time(rows["time"]) and zeros <= MOSTLY_ZEROS and not design.perturbations:
            doubt = (
                f"These seem to be cells, since {why}, but may be a cohort of bulk samples. For "
                "end points, --bins 1 sums cells by library, and --bins 0 keeps each sample."
            )
            if design.untimed_columns is not None:
                raise no_times(design.label, design.untimed_columns, doubt)
            raise InputError(f"{design.label} has one time. {doubt}")
        design.notes += [
            f"The samples are taken as single cells, because {why}; --bins 0 overrides this"
        ]
    return bool(why)


def _take_lineages(columns: ColumnRoles) -> None:
    """From their column, or from conditions that fork as lineages do."""
    design, options, rows = columns.design, columns.options, columns.design.rows
    name = design.column(options.lineage_column, "--lineage-column", "lineage", "branch")
    if name is None and options.lineage_column is None and not design.exact:
        arms = next(iter(columns.factors), None)
        arms = arms or design.column(options.condition_column, "", "condition")
        name = arms if arms and fork(rows, design.table[arms], design.pseudotime) else None
    if name is not None and (rows["lineage"] == "").all():
        rows["lineage"] = design.table.pop(name)
        columns.factors = [factor for factor in columns.factors if factor != name]


def _labelled_rows(columns: ColumnRoles, naming: list[str]) -> pd.DataFrame:
    """The rows with all their labels, and a shared start once for each of its conditions."""
    design, times = columns.design, columns.design.rows["time"]
    naming = [name for name in naming if (design.table[name] != "").any()]
    unlabelled = (design.table[naming] == "").any(axis=1) & (times != times.min())
    if design.cells and unlabelled.mean() < 0.2:  # more would be an arm of their own
        design.leave_out("without a condition", unlabelled)
    table = design.table
    places = places_of(design.rows[["time", "perturbation"]], table[columns.factors])
    trajectory = series.one_spelling_unless_two(design.labels(columns.trajectory), places)
    pooled = table[[name for name in columns.factors if name not in naming]]
    reused = (joined(pooled).groupby(trajectory).nunique().drop("", errors="ignore") > 1).any()
    paired = reused or headers.kind_of(columns.trajectory or "") == "donor"
    own = joined(pooled.assign(trajectory=trajectory)).where(trajectory != "", "")
    rows = design.rows.assign(
        trajectory=own if reused else trajectory,  # pooled arms keep their series apart
        replicate=trajectory
        if paired and not columns.replicate
        else design.labels(columns.replicate),
        batch=joined(table[columns.batches]),
    )
    return conditions.assign_conditions(design, rows, table[naming])


def _start_name(design: Design, naming: list[str], conditions: set[str]) -> str | None:
    """The one level that only the first samples have, and that has become no condition."""
    table, first = design.table, design.rows["time"] == design.rows["time"].min()
    if design.exact:
        return (table[START_COLUMN].iloc[0] or None) if START_COLUMN in table else None
    arms = [name for name in table.columns if headers.kind_of(name) == "arm"]
    levels = {
        level
        for name in {*naming, *(name for name in arms if table[name][~first].nunique() == 1)}
        for level in set(table[name][first]) - set(table[name][~first])
        if level[:1].isalpha() and not any(f"_{level}_" in f"_{each}_" for each in conditions)
    }
    return levels.pop() if len(levels) == 1 and not first.all() else None


def _factor_columns(design: Design, naming: list[str]) -> pd.DataFrame:
    """The columns that may stay known as the conditions' factors."""
    table = design.table
    if design.exact:
        return table.filter(regex=f"^{FACTOR}").rename(columns=lambda n: n.removeprefix(FACTOR))
    return table[[n for n in table.columns if n in naming or headers.kind_of(n) == "arm"]]


def _with_series(columns: ColumnRoles, rows: pd.DataFrame) -> pd.DataFrame:
    design = columns.design
    if not design.cells:
        rows = as_trajectories(rows)
    elif not design.exact:
        rows = complete_lineages(design, rows)
    rows = series.one_place_each(design, rows)
    if design.exact:
        return rows
    if not design.cells and headers.kind_of(columns.trajectory or "") == "trajectory":
        series.check_no_switch(design.label, rows)
    return series.complete_series(design, rows)


def why_cells(
    expression: Expression,
    rows: pd.DataFrame,
    series: pd.Series,
    zeros: float,
    pseudotime: bool,
    ordered: bool,
) -> str | None:
    """The evidence that the samples are single cells, or None. `series` numbers each row's.

    Samples that were `ordered` here are not judged by their neighbours, which that order chose.
    """
    sparse = zeros > 0.3
    ties = places_of(series, rows["time"]).value_counts()
    tied, lengths = ties.median(), rows["time"].groupby(series).nunique()
    if pseudotime and len(rows) >= 20 and (sparse or expression.from_anndata or tied > 1):
        return "they are ordered by pseudotime"
    # A cohort has dozens of end points in an arm, and bulk tables of all genes are half zeros.
    likely = (
        zeros > MOSTLY_ZEROS
        if has_one_time(rows["time"])
        else sparse or rows["trajectory"].nunique() > 1
    )
    if tied >= (20 if likely or expression.from_anndata else 200):
        return f"about {tied:.0f} share each time"
    if zeros > 0.6 and len(rows) > 20 * LONG_SERIES:
        return f"there are {len(rows):,}, and most values are 0"
    # A designed experiment repeats its times, across trajectories or in equal numbers.
    distinct = rows.drop_duplicates("sample")
    designed = distinct["time"].nunique() <= 0.6 * len(distinct) and np.mean(ties == tied) > 0.8
    if lengths.max() < LONG_SERIES or designed:
        return None
    longest = rows[series == lengths.idxmax()].sort_values("time")
    if sparse or len(longest) > TOO_MANY_TO_BE_BULK:
        return f"one series has {count(len(longest), 'sample')}" + ", with many zeros" * int(sparse)
    if ordered:
        return None
    values = np.nan_to_num(expression.values(longest["sample"].unique()))
    # Along a real path the squared distance grows with the lag; between cells it is all noise.
    near, far = (np.mean((values[:, lag:] - values[:, :-lag]) ** 2) for lag in (1, 2))
    if near > 0.85 * far:
        return f"in a series of {len(longest):,}, neighbours differ by noise alone"
    return None
