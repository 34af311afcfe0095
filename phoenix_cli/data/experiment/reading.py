"""From the columns of a sheet to a design."""

import numpy as np
import pandas as pd

from phoenix_cli.data.experiment import conditions, end_points, headers, lineages, series
from phoenix_cli.data.experiment.binning import MOST_BINS, assign_bins
from phoenix_cli.data.experiment.columns import Roles, Sorter
from phoenix_cli.data.experiment.design import FACTOR, INPUTS, START, Design, places_of
from phoenix_cli.data.experiment.effects import Profiles
from phoenix_cli.data.experiment.labels import joined, label_table
from phoenix_cli.data.experiment.listing import Listing
from phoenix_cli.data.experiment.recognising import why_cells
from phoenix_cli.data.experiment.treatments import read_inputs, read_perturbations
from phoenix_cli.data.genes.names import NameIndex, column_key
from phoenix_cli.data.options import SheetOptions
from phoenix_cli.data.values.expression import Expression, Glance
from phoenix_cli.data.wording import examples, tally


def read_design(
    expression: Expression,
    listing: Listing,
    glance: Glance,
    known: NameIndex,
    options: SheetOptions,
) -> Design:
    """`known` holds the names that a perturbation may have: the genes, and a prior's sources."""
    inputs = read_inputs(listing, options)
    column, labels, perturbations = read_perturbations(listing, known, options)
    taken = [*inputs.columns, column, *[INPUTS] * listing.exact]
    others = listing.table.drop(columns=taken, errors="ignore")
    reader = _Reader(listing, options, listing.rows.assign(perturbation=labels), others, inputs)
    cells = reader.are_cells(expression, glance)
    if cells and listing.untimed:
        raise end_points.no_times(
            listing.label,
            listing.table,
            "These seem to be cells; --bins 0 takes them as bulk end points.",
        )
    if cells:
        reader.take_lineages()
    naming = reader.choose_factors(glance, cells=cells)
    rows = reader.labelled_rows(naming, cells=cells)
    factors = conditions.levels_of(rows, reader.factor_columns(naming))
    rows = reader.with_series(rows.reset_index(drop=True), cells=cells)
    return Design(
        listing.label,
        listing.names,
        rows,
        inputs.groupby(listing.rows["sample"]).min(),
        factors,
        [name for name in naming if name not in inputs],
        perturbations,
        listing.time_unit,
        listing.pseudotime,
        cells,
        reader.notes + reader.notes_on_columns(naming, factors),
        reader.start_name(naming, set(rows["condition"])),
        list(listing.table.columns) if listing.untimed else None,
    )


class _Reader:
    """A sheet's labels, and the part that each of its columns has been given so far."""

    def __init__(
        self,
        listing: Listing,
        options: SheetOptions,
        rows: pd.DataFrame,
        others: pd.DataFrame,
        inputs: pd.DataFrame,
    ) -> None:
        self.listing, self.options, self.rows, self.inputs = listing, options, rows, inputs
        exact = listing.exact
        table, notes = label_table(others, as_typed=exact)
        self.notes = listing.notes + notes
        self.measures = [name for name in others.columns if name not in table]
        self.table = table if exact else conditions.with_indicators_joined(table, options.columns())
        wanted = options.condition_column or ("condition" if exact else "none")
        batch = self._column(options.batch_column, "--batch-column", *["batch"] * exact)
        self.roles = Roles(
            headers.named_columns(
                listing.label, list(self.table.columns), wanted, "--condition-column"
            ),
            self._column(options.trajectory_column, "--trajectory-column", "trajectory"),
            self._column(None, "", *["replicate"] * exact),
            [batch] if batch else [],
        )

    def are_cells(self, expression: Expression, glance: Glance) -> bool:
        if self.options.bins is not None or self.options.velocity_layer:
            return self.options.bins != 0
        if self.listing.exact:
            return self._column(None, "", "lineage") is not None
        table, rows = self.table, self.rows.assign(trajectory=self._labels(self.roles.trajectory))
        arms = [
            name
            for name in table.columns
            if headers.kind_of(name) in ("arm", "lineage")
            and 2 * table[name].nunique() <= len(table)
        ]
        labels = rows[["trajectory", "perturbation", "lineage"]]
        found = places_of(labels, self.inputs, table[arms + self.roles.factors])
        zeros = float(np.mean(glance.values == 0))
        reason = why_cells(
            expression,
            rows,
            found,
            zeros,
            pseudotime=self.listing.pseudotime,
            ordered=bool(self.options.order_from),
        )
        if reason:
            self.notes.append(
                f"The samples are taken as single cells, because {reason}; --bins 0 overrides this"
            )
        return bool(reason)

    def take_lineages(self) -> None:
        """From their column, or from conditions that fork as lineages do."""
        options, factors = self.options, self.roles.factors
        name = self._column(options.lineage_column, "--lineage-column", "lineage", "branch")
        if name is None and options.lineage_column is None and not self.listing.exact:
            name = (
                factors[0] if factors else self._column(options.condition_column, "", "condition")
            )
            if name is None or not lineages.fork(
                self.rows, self.table[name], self.listing.pseudotime
            ):
                return
        if name is not None and (self.rows["lineage"] == "").all():
            self.rows["lineage"] = self.table.pop(name)
            self.roles.factors = [factor for factor in factors if factor != name]

    def choose_factors(self, glance: Glance, *, cells: bool) -> list[str]:
        """Give every column its part, and return those that make up the conditions' names."""
        options, roles = self.options, self.roles
        if self.listing.exact:
            return roles.factors
        if not cells and (lineage := self._column(options.lineage_column, "--lineage-column")):
            roles.factors.append(lineage)
        sorter = self._sorter(glance, cells=cells)
        later = (self.rows["time"] != self.rows["time"].min()) | sorter.end_points
        lone = [name for name in self.table.columns if self.table[name][later].nunique() == 1]
        roles.factors = [name for name in roles.factors if name in lone or sorter.splits_arms(name)]
        named = list(roles.factors)
        sorter.sort()
        self.notes += roles.notes
        if options.condition_column is None:
            unused = [name for name in self.table.columns if name not in roles.used()]
            roles.factors += [name for name in unused if self._shares_an_input(name, later)][:1]
            if self.listing.untimed and options.time_column is None:
                end_points.check_no_numbers(self.listing.label, self.table[roles.factors])
            named = roles.factors or [name for name in lone if column_key(name) == "condition"][:1]
        return named + self._inputs_that_split()

    def labelled_rows(self, naming: list[str], *, cells: bool) -> pd.DataFrame:
        """The rows with all their labels, and a shared start once for each of its conditions."""
        listing, roles, table = self.listing, self.roles, self.table
        places = places_of(self.rows[["time", "perturbation"]], table[roles.factors])
        trajectory = series.one_spelling_unless_two(self._labels(roles.trajectory), places)
        pooled = table[[name for name in roles.factors if name not in naming]]
        reused = (joined(pooled).groupby(trajectory).nunique().drop("", errors="ignore") > 1).any()
        donors = headers.kind_of(roles.trajectory or "") == "donor"
        own = joined(pooled.assign(trajectory=trajectory)).where(trajectory != "", "")
        rows = self.rows.assign(
            trajectory=own if reused else trajectory,  # pooled arms keep their series apart
            replicate=trajectory
            if (donors or reused) and not roles.replicate
            else self._labels(roles.replicate),
            batch=joined(table[roles.batches]),
        )
        factors = table[[name for name in naming if (table[name] != "").any()]]
        unlabelled = (factors == "").any(axis=1) & (rows["time"] != rows["time"].min())
        if cells and unlabelled.mean() < 0.2:  # more would be an arm of their own
            self.notes += tally(
                "Cells without a condition, left out", listing.names[rows["sample"][unlabelled]]
            )
            rows, factors = rows[~unlabelled], factors[~unlabelled]
        return conditions.assign_conditions(
            listing.label, listing.names, rows, factors, guess=not listing.exact
        )

    def start_name(self, naming: list[str], conditions: set[str]) -> str | None:
        """The one level that only the first samples have, and that has become no condition."""
        table, first = self.table, self.rows["time"] == self.rows["time"].min()
        if self.listing.exact:
            return (table[START].iloc[0] or None) if START in table else None
        arms = [name for name in table.columns if headers.kind_of(name) == "arm"]
        lone = [name for name in arms if table[name][~first].nunique() == 1]
        levels = {
            level
            for name in {*naming, *lone}
            for level in set(table[name][first]) - set(table[name][~first])
            if level[:1].isalpha() and not any(f"_{level}_" in f"_{each}_" for each in conditions)
        }
        return levels.pop() if len(levels) == 1 and not first.all() else None

    def factor_columns(self, naming: list[str]) -> pd.DataFrame:
        """The columns that may stay known as the conditions' factors."""
        names = list(self.table.columns)
        if self.listing.exact:
            table = self.table[[name for name in names if name.startswith(FACTOR)]]
            return table.rename(columns=lambda name: name.removeprefix(FACTOR))
        return self.table[
            [name for name in names if name in naming or headers.kind_of(name) == "arm"]
        ]

    def with_series(self, rows: pd.DataFrame, *, cells: bool) -> pd.DataFrame:
        listing = self.listing
        if not cells:
            rows = lineages.as_trajectories(rows)
        elif not listing.exact:
            rows, notes = lineages.completed(rows, listing.names, listing.pseudotime)
            self.notes += notes
        rows = series.one_place_each(listing.label, listing.names, rows)
        if listing.exact:
            return rows
        if not cells and headers.kind_of(self.roles.trajectory or "") == "trajectory":
            series.check_no_switch(listing.label, rows)
        return series.completed(rows, cells=cells, pseudotime=listing.pseudotime)

    def notes_on_columns(self, naming: list[str], factors: dict[str, dict[str, str]]) -> list[str]:
        roles = self.roles
        parts = {
            "condition": ("Conditions", naming),
            "trajectory": ("Trajectories", [roles.trajectory] if roles.trajectory else []),
            "batch": ("Batches", roles.batches),
        }
        notes = [
            f"{what} were read from {examples(names, 8)}; --{usual}-column overrides this"
            for usual, (what, names) in parts.items()
            if list(map(column_key, names)) not in ([], [usual])
        ]
        pooled = [name for name in roles.factors if name not in naming]
        used = roles.used().union(naming, *factors.values())
        varied = [name for name in self.table.columns if self.table[name].nunique() > 1]
        unused = [name for name in varied + self.measures if name.removeprefix(FACTOR) not in used]
        return [
            *notes,
            *tally("Columns of the design that are pooled, as --condition-column asks", pooled, 20),
            *tally("Columns that describe the cells' states, which are no arms", roles.states, 20),
            *tally("Columns not used", unused, 40),
        ]

    def _column(self, wanted: str | None, option: str, *usual: str) -> str | None:
        return headers.choose_column(
            self.listing.label, list(self.table.columns), wanted, option, usual
        )

    def _labels(self, name: str | None) -> pd.Series:
        return pd.Series("", self.table.index) if name is None else self.table[name]

    def _sorter(self, glance: Glance, *, cells: bool) -> Sorter:
        options, rows, times = self.options, self.rows, self.rows["time"]
        if self.listing.pseudotime or (cells and times.nunique() > MOST_BINS):
            times = pd.Series(assign_bins(times.to_numpy(), None), times.index)
        first_rows = rows.index.to_series().groupby(rows["sample"]).first()
        profiles = Profiles.of(first_rows[glance.samples].to_numpy(), glance, cells=cells)
        named: dict[headers.Kind, str | None] = {
            "arm": options.condition_column,
            "trajectory": options.trajectory_column,
            "batch": options.batch_column,
        }
        settled = {kind for kind, column in named.items() if column}
        given = places_of(rows[["perturbation", "lineage"]], self.inputs)
        return Sorter(
            self.listing.label, self.table, times.fillna(0), given, profiles, self.roles, settled
        )

    def _shares_an_input(self, name: str, later: pd.Series) -> bool:
        """Drugs with one column of doses stay apart, even where no two have the same dose."""
        labels = self.table[name].mask(self.table[name] == "")
        for _, doses in self.inputs.items() if headers.kind_of(name) == "arm" else ():
            counts = doses[later & (doses != 0)].groupby(labels).nunique()
            if len(counts) > 1 and (headers.names_agents(name) or counts.max() > 1):
                return True
        return False

    def _inputs_that_split(self) -> list[str]:
        """Where one donor gets several doses at once, each dose needs a series of its own."""
        rows, trajectory = self.rows, self._labels(self.roles.trajectory)
        places = places_of(
            rows[["time", "perturbation"]], trajectory, self.table[self.roles.factors]
        )
        followed = (rows["time"] > rows["time"].min()) & (trajectory != "")
        names = [
            name
            for name in self.inputs.columns
            if self.inputs[name][followed].groupby(places).nunique().max() > 1
        ]
        for name in names:
            self.table[name] = self.inputs[name].map("{:g}".format)
        return names
