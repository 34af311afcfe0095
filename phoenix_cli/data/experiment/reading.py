"""From the columns of a sheet to a design."""

from collections.abc import Mapping

import pandas as pd

from phoenix_cli.data.experiment import conditions, headers, lineages, series, treatments
from phoenix_cli.data.experiment.columns import Columns
from phoenix_cli.data.experiment.design import FACTOR, START, Design, places_of
from phoenix_cli.data.experiment.doses import read_inputs
from phoenix_cli.data.experiment.end_points import has_one_time, no_times
from phoenix_cli.data.experiment.labels import joined, label_table
from phoenix_cli.data.experiment.recognising import MOSTLY_ZEROS, why_cells
from phoenix_cli.data.genes.names import NameIndex
from phoenix_cli.data.options import SheetOptions
from phoenix_cli.data.values.expression import Expression, Glance
from phoenix_cli.errors import InputError


def read_design(
    design: Design,
    expression: Expression,
    glance: Glance,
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
    typed = treatments.read_perturbations(design, known, options)
    header, exact = list(design.table.columns), design.exact
    design.table, notes = label_table(design.table, as_typed=exact)
    design.notes += notes
    measures = [name for name in header if name not in design.table]
    if not exact:
        design.table = conditions.with_indicators_joined(design.table, options.columns())
    columns = Columns(design, options, glance)
    design.cells = _are_cells(columns, expression)
    design.leave_out("with no assigned perturbation", treatments.unassigned(design, typed))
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


def _are_cells(columns: Columns, expression: Expression) -> bool:
    design, options, table = columns.design, columns.options, columns.design.table
    if options.bins is not None or options.velocity_layer:
        return options.bins != 0
    if design.exact:
        return design.column(None, "", "lineage") is not None
    rows = design.rows.assign(trajectory=design.labels(columns.trajectory))
    arms = [name for name in table.columns if headers.kind_of(name) in ("arm", "lineage")]
    arms = [name for name in arms if 2 * table[name].nunique() <= len(table)] + columns.factors
    found = places_of(rows[["trajectory", "perturbation", "lineage"]], design.inputs, table[arms])
    zeros, ordered = float((columns.glance.values == 0).mean()), bool(options.order_from)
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


def _take_lineages(columns: Columns) -> None:
    """From their column, or from conditions that fork as lineages do."""
    design, options, rows = columns.design, columns.options, columns.design.rows
    name = design.column(options.lineage_column, "--lineage-column", "lineage", "branch")
    if name is None and options.lineage_column is None and not design.exact:
        arms = next(iter(columns.factors), None)
        arms = arms or design.column(options.condition_column, "", "condition")
        name = arms if arms and lineages.fork(rows, design.table[arms], design.pseudotime) else None
    if name is not None and (rows["lineage"] == "").all():
        rows["lineage"] = design.table.pop(name)
        columns.factors = [factor for factor in columns.factors if factor != name]


def _labelled_rows(columns: Columns, naming: list[str]) -> pd.DataFrame:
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
        return (table[START].iloc[0] or None) if START in table else None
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


def _with_series(columns: Columns, rows: pd.DataFrame) -> pd.DataFrame:
    design = columns.design
    if not design.cells:
        rows = lineages.as_trajectories(rows)
    elif not design.exact:
        rows = lineages.completed(design, rows)
    rows = series.one_place_each(design, rows)
    if design.exact:
        return rows
    if not design.cells and headers.kind_of(columns.trajectory or "") == "trajectory":
        series.check_no_switch(design.label, rows)
    return series.completed(design, rows)
