"""The one rule for a sheet's other columns.

A column that divides the samples into replicated groups is part of the design, unless its name
says that it is technical. One that divides them in any other way is a question.
"""

import numpy as np
import pandas as pd

from phoenix_cli.errors import InputError
from phoenix_cli.experiment import headers
from phoenix_cli.experiment.design import FACTOR, Design
from phoenix_cli.experiment.labels import are_numbered, has_a_control, numbers_in, places_of, repeat
from phoenix_cli.experiment.perturbations import FEWEST_IN_SCREEN
from phoenix_cli.experiment.pseudobulk import assign_bins
from phoenix_cli.experiment.sample_names import without_time
from phoenix_cli.experiment.table import MOST_BINS
from phoenix_cli.experiment.time_column import mentions_time
from phoenix_cli.expression.matrix import Preview
from phoenix_cli.expression.transform import choose_transform
from phoenix_cli.genes.names import column_key
from phoenix_cli.options.input_files import SheetOptions
from phoenix_cli.wording import examples, tally

_MAY_BE_ARMS = ("experiment", "culture", "series", "mouse", "animal")
MOST_CODES = 10  # more numbers than these measure cells, and do not group them
VARIABLE_GENES = 500
CLEAR_RATIO = 3


class ColumnRoles:
    """The columns that play each part: at first, those that the user has named."""

    def __init__(self, design: Design, options: SheetOptions, preview: Preview) -> None:
        self.design, self.options, self.preview, exact = design, options, preview, design.exact
        header = list(design.table.columns)
        wanted = options.condition_column or ("condition" if exact else "none")
        self.factors = headers.named_columns(design.label, header, wanted, "--condition-column")
        self.trajectory = design.column(
            options.trajectory_column, "--trajectory-column", "trajectory"
        )
        self.replicate = design.column(None, "", *["replicate"] * exact)
        batch = design.column(options.batch_column, "--batch-column", *["batch"] * exact)
        self.batches = [batch] if batch else []

    def sort(self) -> list[str]:
        """Give every column its part, and return those that make up the conditions' names."""
        design, options, times = self.design, self.options, self.design.rows["time"].fillna(0)
        self.later = (times > times.min()) | (times.nunique() == 1)
        if design.pseudotime or (design.cells and times.nunique() > MOST_BINS):
            times = pd.Series(assign_bins(times.to_numpy(), None), times.index)
        self.table, self.times = design.table, times
        self.given = places_of(design.rows[["perturbation", "lineage"]], design.inputs)
        self.kinds = {name: self._kind(name) for name in headers.by_rank(list(self.table.columns))}
        if not design.cells and (name := design.column(options.lineage_column, "--lineage-column")):
            self.factors.append(name)
        lone = [name for name in self.table.columns if self.table[name][self.later].nunique() == 1]
        named = [n for n in self.factors if n in lone or self._splits_arms(n, among_all=True)]
        self.factors = list(named)
        self._add_factors()
        if options.condition_column is None:
            self.factors += [*filter(self._shares_an_input, self._left("arm"))][:1]
            self._ask()
            named = self.factors or [name for name in lone if column_key(name) == "condition"][:1]
        for name in self._left("batch") * (not options.batch_column):
            varies = self._divides(name, places_of(times, self.table[self.batches]))
            if varies and repeat(places_of(self.table[[*self.batches, name]])):
                self.batches.append(name)
        for name in self._left("donor", "replicate", "trajectory", None):
            self._add_replicate(name)
        return named + self._inputs_that_split()

    def notes(self, naming: list[str], measures: list[str]) -> list[str]:
        parts = {
            "condition": ("Conditions", naming),
            "trajectory": ("Trajectories", [self.trajectory] if self.trajectory else []),
            "batch": ("Batches", self.batches),
        }
        notes = [
            f"{what} were read from {examples(names, 8)}; --{usual}-column overrides this"
            for usual, (what, names) in parts.items()
            if list(map(column_key, names)) not in ([], [usual])
        ]
        table, used = self.design.table, self._used().union(naming, *self.design.factors.values())
        varied = [name for name in table.columns if table[name].nunique() > 1] + measures
        pooled = set(self.factors) - set(naming)
        notes += tally(
            "Columns of the design that are pooled, as --condition-column asks", pooled, 20
        )
        unused = [name for name in varied if name.removeprefix(FACTOR) not in used]
        return notes + tally("Columns not used", unused, 40)

    def _kind(self, name: str) -> headers.ColumnKind | None:
        labels, cells = self.table[name], self.design.cells
        stems = {label.rstrip("0123456789") for label in labels.unique()}  # as in rep1, rep2
        kind = headers.kind_of(name) or (headers.kind_of(*stems) if len(stems) == 1 else None)
        if self.design.pseudotime and mentions_time(name):  # another clock, such as the day
            return "quality"
        if cells and kind is None and self._repeats_another(name):
            return "quality"
        if kind == "quality":
            return None if numbers_in(labels) is None else kind
        if kind == "arm" and self._measures(name):  # such as the RNA's `concentration`
            return None
        if ["", *headers.words(name)][-1] in _MAY_BE_ARMS and not are_numbered(labels):
            return None if repeat(labels, self.times) or has_a_control(labels) else kind
        if cells or kind not in ("lineage", "state"):
            return kind
        return "arm" if kind == "lineage" else None  # bulk samples have neither

    def _repeats_another(self, name: str) -> bool:
        """Whether it names the guides of a screen, or the replicates over again."""
        labels, targets = self.table[name], self.design.rows["perturbation"]
        screen = targets.nunique() > FEWEST_IN_SCREEN and not headers.names_libraries(name)
        return (screen and targets.groupby(labels).nunique().max() == 1) or any(
            not self._divides(name, self.table[other]) and not self._divides(other, labels)
            for other in self.table.columns
            if headers.kind_of(other) == "replicate"
        )

    def _add_factors(self) -> None:
        for name in self._left("arm", None):
            labels = self.table[name]
            if (repeat(labels) or name == "title") and not self._spans_times(name):
                shorter = {label: without_time(label) for label in labels.unique()}  # wt of wt_2h
                self.table[name] = labels if None in shorter.values() else labels.map(shorter)
        if not (self.trajectory or self.options.trajectory_column or self.later.all()):
            followed = filter(self._spans_times, self._left("trajectory", "donor"))
            self.trajectory = next((n for n in followed if self.table[n].nunique() > 1), None)
        for name in self._left("arm"):
            named_so = headers.words(name) == ["condition"]
            if self._spans_times(name) and self._splits_arms(name, among_all=named_so):
                self.factors.append(name)
        unknown = sorted(self._left(None), key=lambda each: are_numbered(self.design.labels(each)))
        for name in sorted(unknown, key=headers.names_libraries):
            if self.design.cells and self.factors and headers.names_libraries(name):
                nested = not any(self._divides(n, self.table[name]) for n in self.factors)
                self.kinds[name] = "replicate" if nested else None
            if not self.kinds[name] and self._groups(name) and not self._doubt(name):
                self.factors.append(name)

    def _groups(self, name: str) -> bool:
        """Whether it divides an arm, and is no name, remark, measure or library of cells."""
        labels = self.table[name]
        if self._measures(name) or not (repeat(labels) or has_a_control(labels)):
            return False
        return (self._spans_times(name) or not self.design.cells) and self._splits_arms(name)

    def _doubt(self, name: str) -> str | None:
        """What else the labels of a column that `_groups` the samples may be."""
        labels, times, later = self.table[name], self.times, self.later
        untimed = self.design.untimed_columns is not None and self.options.time_column is None
        codes = are_numbered(labels) or set(labels) <= {"0", "1", "0.0", "1.0"}
        if untimed and numbers_in(labels) is not None and not codes:
            return f"may be times (--time-column '{name}') or doses (--input '{name}')"
        if self.design.cells:
            presence = times[later].groupby(labels).nunique().min() / times[later].nunique()
            vague = presence < 0.8 or are_numbered(labels)
            others = f"batches (--batch-column '{name}') or lineages (--lineage-column '{name}')"
            return f"may be states, {others}" if vague else None
        series = places_of(self.table[[self.trajectory or name, *self.factors]])
        alone = self.trajectory and not places_of(series, self._places()).duplicated().any()
        switches = alone and labels[later].groupby(series).nunique().max() > 1
        if switches or not (self._spans_times(name) and self._divides(name)):
            return f"change with time, as batches may (--batch-column '{name}')"
        if not (repeat(labels, self._places()) or has_a_control(labels)):
            return f"may only name the replicates (--donor-column '{name}')"
        return None

    def _ask(self) -> None:
        grouping = filter(self._groups, self._left("arm", None))
        doubts = {name: self._doubt(name) or "may be batches" for name in grouping}
        for name in filter(self._measures, self._left(None) * (not self.design.cells)):
            # A number of its own for each sample makes no groups, yet may be a dose.
            numbers = self.table[name].replace("", "nan").astype(float)
            high = numbers > numbers.groupby(self._places()).transform("median")
            if not are_numbered(self.table[name]) and self._resemble(high):
                doubts[name] = f"go with expression, as doses do (--input '{name}')"
        found = " ".join(
            f"The labels of {name} ({examples(self.table[name].unique())}) {why}."
            for name, why in doubts.items()
        )
        if found:
            raise InputError(
                f"{self.design.label} has a column whose role is unclear. {found} To take them as "
                f"arms, give --condition-column '{','.join([*self.factors, *doubts])}'. To leave "
                f"them out, give --condition-column '{','.join(self.factors) or 'none'}'."
            )

    def _add_replicate(self, name: str) -> None:
        labels, kind = self.table[name], self.kinds[name]
        donors = self.kinds.get(self.trajectory or "") == "donor"
        if self.replicate or donors or not self._divides(name):
            return
        if self.design.cells:
            library = not self._spans_times(name) and 20 * labels.nunique() <= len(labels)
            self.replicate = name if kind or (library and numbers_in(labels) is None) else None
        elif self.trajectory or kind == "donor":
            self.replicate = name if kind in ("donor", "replicate") else None
        elif repeat(labels) and self._resemble(labels):  # else they only number each time's samples
            self.replicate = name
            self.trajectory = None if self.options.trajectory_column or self.later.all() else name

    def _shares_an_input(self, name: str) -> bool:
        """Drugs with one column of doses stay apart, even where no two have the same dose."""
        labels = self.table[name].mask(self.table[name] == "")
        for _, doses in self.design.inputs.items():
            counts = doses[self.later & (doses != 0)].groupby(labels).nunique()
            if len(counts) > 1 and (headers.names_agents(name) or counts.max() > 1):
                return True
        return False

    def _inputs_that_split(self) -> list[str]:
        """Where one donor gets several doses at once, each dose needs a series of its own."""
        rows, trajectory = self.design.rows, self.design.labels(self.trajectory)
        places = places_of(rows[["time", "perturbation"]], trajectory, self.table[self.factors])
        doses = self.design.inputs[(rows["time"] > rows["time"].min()) & (trajectory != "")]
        names = [name for name in doses.columns if doses[name].groupby(places).nunique().max() > 1]
        self.table[names] = self.design.inputs[names].map("{:g}".format)
        return names

    def _used(self) -> set[str | None]:
        return {*self.factors, self.trajectory, self.replicate, *self.batches}

    def _left(self, *kinds: headers.ColumnKind | None) -> list[str]:
        """The columns of these kinds that have no part yet."""
        free = [name for name in self.kinds if name not in self._used()]
        return [name for kind in kinds for name in free if self.kinds[name] == kind]

    def _places(self) -> pd.Series:
        return places_of(self.times, self.given, self.table[self.factors])

    def _divides(self, name: str, places: pd.Series | None = None) -> bool:
        places = self._places() if places is None else places
        return places_of(places, self.table[name]).nunique() > places.nunique()

    def _splits_arms(self, name: str, *, among_all: bool = False) -> bool:
        """Whether two labels run side by side. Labels that follow each other rename the times."""
        others = self.table[[factor for factor in self.factors if factor != name]]
        arms = places_of(self.given * (not among_all), others)
        spans = self.times.groupby([arms, self.table[name]]).agg(["min", "max"]).sort_values("min")
        if (spans["min"] <= spans["max"].groupby(level=0).shift()).any():
            return True
        lasting = (spans["min"] < spans["max"]).groupby(level=0).sum().max() > 1
        series = places_of(self.design.labels(self.trajectory), others)
        return bool(lasting and self.trajectory and not self._divides(name, series))

    def _spans_times(self, name: str) -> bool:
        """Whether a label lasts, or else the labels are end points after a common start."""
        labels, times = self.table[name], self.times
        one_start = times.nunique() < 3 and labels[times == times.min()].nunique() < 2
        return times.nunique() == 1 or one_start or times.groupby(labels).nunique().max() > 1

    def _measures(self, name: str) -> bool:
        labels, of_cells = self.table[name], self.design.cells and not headers.kind_of(name)
        most = MOST_CODES if of_cells else max(2, len(labels) / 2)
        return labels.nunique() > most and numbers_in(labels) is not None

    def _resemble(self, labels: pd.Series) -> bool:
        places, samples = (
            places_of(self._places(), self.table[self.batches]),
            self.design.rows["sample"],
        )
        return resemble(self.preview, *(each.groupby(samples).first() for each in (labels, places)))


def resemble(preview: Preview, labels: pd.Series, places: pd.Series) -> bool:
    """Whether samples with one label resemble each other: a two-way analysis of variance.

    F = (label's mean square) / (residual mean square), each summed over the most variable genes.
    Labels are compared within `places`. Both have the samples' positions as their index.
    """
    totals = np.maximum(np.nansum(preview.values, axis=1), 1e-30)
    depths = totals / totals.mean() if preview.scale == "counts" else 1.0
    logs = pd.DataFrame(
        choose_transform(preview.scale, preview.values).apply(preview.values.T, depths)
    )
    logs = logs.loc[logs.var(axis=1).nlargest(VARIABLE_GENES).index].T.set_axis(preview.samples)
    marks = pd.get_dummies(labels, dtype=float).reindex(preview.samples).dropna()
    values, design = (
        (each - each.groupby(places).transform("mean")).loc[marks.index].fillna(0).to_numpy(float)
        for each in (logs, marks)
    )
    effects, _, used, _ = np.linalg.lstsq(design, values, rcond=1e-9)
    degrees_of_freedom = len(marks) - places[marks.index].nunique() - used
    explained = np.sum((design @ effects) ** 2)
    return bool(
        explained * degrees_of_freedom > CLEAR_RATIO * used * (np.sum(values**2) - explained) > 0
    )
