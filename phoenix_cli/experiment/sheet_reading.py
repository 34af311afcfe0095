"""From the columns of a sheet to a design, of single cells or of bulk samples."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from phoenix_cli.errors import InputError
from phoenix_cli.experiment import conditions, headers, series
from phoenix_cli.experiment.column_roles import ColumnRoles, RoleFinder, named_roles
from phoenix_cli.experiment.design import FACTOR, START_COLUMN, Design
from phoenix_cli.experiment.doses import read_inputs
from phoenix_cli.experiment.labels import joined, label_table, places_of, varies_within
from phoenix_cli.experiment.perturbations import read_perturbation_column, unassigned
from phoenix_cli.experiment.sample_times import no_times
from phoenix_cli.experiment.table import has_one_time
from phoenix_cli.expression.matrix import Expression, Preview
from phoenix_cli.genes.names import NameIndex
from phoenix_cli.options.input_files import SheetOptions
from phoenix_cli.wording import count

# What tells single cells from bulk samples.
LONG_SERIES = 50  # distinct times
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
    header, wanted = list(design.table.columns), options.regress_out or "none"
    scores = headers.named_columns(design.label, header, wanted, "--regress-out")
    design.table = design.table.drop(columns=scores)
    typed = read_perturbation_column(design, known, options)
    header, exact = list(design.table.columns), design.exact
    design.table, notes = label_table(design.table, as_typed=exact)
    design.notes += notes
    measures = [name for name in header if name not in design.table]
    if not exact:
        design.table = conditions.with_indicators_joined(design.table, options.columns())
    roles = named_roles(design, options)
    design.cells = _are_cells(design, roles, options, expression, preview)
    design.leave_out("with no assigned perturbation", unassigned(design, typed))
    if design.cells:
        _take_lineages(design, roles, options)
    naming = roles.factors if exact else RoleFinder(roles, design, options, preview).sort()
    rows = _labelled_rows(design, roles, naming)
    design.naming = [name for name in naming if name not in design.inputs]
    design.factors = conditions.levels_of(rows, _factor_columns(design, naming))
    design.start = _start_name(design, naming, set(rows["condition"]))
    design.inputs = design.inputs.groupby(design.rows["sample"]).min()
    design.rows = _with_series(design, roles, rows.reset_index(drop=True))
    design.notes += roles.notes(design, naming, measures)


def _are_cells(
    design: Design, roles: ColumnRoles, options: SheetOptions, data: Expression, preview: Preview
) -> bool:
    if options.bins is not None or options.velocity_layer:
        return options.bins != 0
    if design.exact:
        return design.column(None, "", "lineage") is not None
    zeros = float((preview.values == 0).mean())
    why = _why_cells(design, roles, data, zeros, ordered=bool(options.order_from))
    if why is None:
        return False
    if has_one_time(design.rows["time"]) and zeros <= MOSTLY_ZEROS and not design.perturbations:
        doubt = (
            f"These seem to be cells, since {why}, but may be a cohort of bulk samples. For "
            "end points, --bins 1 sums cells by library, and --bins 0 keeps each sample."
        )
        if design.untimed_columns is not None:
            raise no_times(design.label, design.untimed_columns, doubt)
        raise InputError(f"{design.label} has one time. {doubt}")
    note = f"The samples are taken as single cells, because {why}; --bins 0 overrides this"
    design.notes.append(note)
    return True


def _why_cells(
    design: Design, roles: ColumnRoles, expression: Expression, zeros: float, *, ordered: bool
) -> str | None:
    """The evidence that the samples are single cells, or None. `zeros` is their share of values.

    Samples that were `ordered` here are not judged by their neighbours, which that order chose.
    """
    table, rows = design.table, design.rows.assign(trajectory=design.labels(roles.trajectory))
    arms = [name for name in table.columns if headers.kind_of(name) in ("arm", "lineage")]
    arms = [name for name in arms if 2 * table[name].nunique() <= len(table)] + roles.factors
    labels = rows[["trajectory", "perturbation", "lineage"]]
    series_id = places_of(labels, design.inputs, table[arms])
    ties = places_of(series_id, rows["time"]).value_counts()
    tied, lengths = ties.median(), rows["time"].groupby(series_id).nunique()
    sparse = zeros > 0.3
    if design.pseudotime and len(rows) >= 20 and (sparse or expression.from_anndata or tied > 1):
        return "they are ordered by pseudotime"
    likely = sparse or rows["trajectory"].nunique() > 1
    # A cohort has dozens of end points in an arm, and bulk tables of all genes are half zeros.
    if has_one_time(rows["time"]):
        likely = zeros > MOSTLY_ZEROS
    if tied >= (20 if likely or expression.from_anndata else 200):
        return f"about {tied:.0f} share each time"
    if zeros > 0.6 and len(rows) > 20 * LONG_SERIES:
        return f"there are {len(rows):,}, and most values are 0"
    # A designed experiment repeats its times, across trajectories or in equal numbers.
    distinct = rows.drop_duplicates("sample")
    designed = distinct["time"].nunique() <= 0.6 * len(distinct) and np.mean(ties == tied) > 0.8
    if lengths.max() < LONG_SERIES or designed:
        return None
    longest = rows[series_id == lengths.idxmax()].sort_values("time")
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


def _take_lineages(design: Design, roles: ColumnRoles, options: SheetOptions) -> None:
    """From their column, or from conditions that fork as lineages do."""
    rows = design.rows
    name = design.column(options.lineage_column, "--lineage-column", "lineage", "branch")
    if name is None and options.lineage_column is None and not design.exact:
        arms = next(iter(roles.factors), None)
        arms = arms or design.column(options.condition_column, "", "condition")
        name = arms if arms and series.fork(rows, design.table[arms], design.pseudotime) else None
    taken = name in (roles.trajectory, *roles.batches)
    if taken and options.lineage_column is None:  # an option outranks the column's name
        return
    if name is not None and (rows["lineage"] == "").all():
        rows["lineage"] = design.table[name] if taken else design.table.pop(name)
        roles.factors = [factor for factor in roles.factors if factor != name]


def _labelled_rows(design: Design, roles: ColumnRoles, naming: list[str]) -> pd.DataFrame:
    """The rows with all their labels, and a shared start once for each of its conditions."""
    times = design.rows["time"]
    naming = [name for name in naming if (design.table[name] != "").any()]
    unlabelled = (design.table[naming] == "").any(axis=1) & (times != times.min())
    if design.cells and unlabelled.mean() < 0.2:  # more would be an arm of their own
        design.leave_out("without a condition", unlabelled)
    table = design.table
    places = places_of(design.rows[["time", "perturbation"]], table[roles.factors])
    trajectory = series.one_spelling_unless_two(design.labels(roles.trajectory), places)
    pooled = table[[name for name in roles.factors if name not in naming]]
    followed = trajectory != ""
    reused = varies_within(joined(pooled)[followed], trajectory)
    paired = reused or headers.kind_of(roles.trajectory or "") == "donor"
    replicate = trajectory if paired and not roles.replicate else design.labels(roles.replicate)
    if reused:  # pooled arms keep their series apart
        trajectory = joined(pooled.assign(trajectory=trajectory)).where(followed, "")
    batch = joined(table[roles.batches])
    rows = design.rows.assign(trajectory=trajectory, replicate=replicate, batch=batch)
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


def _with_series(design: Design, roles: ColumnRoles, rows: pd.DataFrame) -> pd.DataFrame:
    if not design.cells:
        rows = series.as_trajectories(rows)
    elif not design.exact:
        rows = series.complete_lineages(design, rows)
    rows = series.one_place_each(design, rows)
    if design.exact:
        return rows
    if not design.cells and headers.kind_of(roles.trajectory or "") == "trajectory":
        series.check_no_switch(design.label, rows)
    return series.complete_series(design, rows)
