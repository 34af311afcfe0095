"""The one rule for a sheet's other columns.

A column that divides the samples into replicated groups is part of the design, unless its name
says that it is technical. One that divides them in any other way is a question.
"""

import re
from dataclasses import dataclass
from string import ascii_lowercase

import numpy as np
import pandas as pd

from phoenix_cli.errors import InputError
from phoenix_cli.experiment import headers
from phoenix_cli.experiment.design import FACTOR, Design
from phoenix_cli.experiment.labels import has_a_control, numbers_in, places_of, varies_within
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
CLEAR_RATIO = 3  # the variance ratio above which samples with one label resemble each other


@dataclass
class ColumnRoles:
    """The columns that play each part."""

    factors: list[str]
    trajectory: str | None
    replicate: str | None
    batches: list[str]

    def used(self) -> set[str | None]:
        return {*self.factors, self.trajectory, self.replicate, *self.batches}

    def notes(self, design: Design, naming: list[str], measures: list[str]) -> list[str]:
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
        used = self.used().union(naming, *design.factors.values())
        varied = [name for name in design.table.columns if design.table[name].nunique() > 1]
        unused = [name for name in varied + measures if name.removeprefix(FACTOR) not in used]
        why = "Columns of the design that are pooled, as --condition-column asks"
        notes += tally(why, set(self.factors) - set(naming), 20)
        return notes + tally("Columns not used", unused, 40)


def named_roles(design: Design, options: SheetOptions) -> ColumnRoles:
    """The columns that the options name, or that a design file has."""
    header, exact = list(design.table.columns), design.exact
    wanted = options.condition_column or ("condition" if exact else "none")
    factors = headers.named_columns(design.label, header, wanted, "--condition-column")
    trajectory = design.column(options.trajectory_column, "--trajectory-column", "trajectory")
    replicate = design.column(None, "", "replicate") if exact else None
    batch = design.column(options.batch_column, "--batch-column", *["batch"] * exact)
    return ColumnRoles(factors, trajectory, replicate, [batch] if batch else [])


class RoleFinder:
    """Adds the other columns to the `roles`, once it is known whether the samples are cells."""

    def __init__(
        self, roles: ColumnRoles, design: Design, options: SheetOptions, preview: Preview
    ) -> None:
        self.roles, self.design, self.options, self.preview = roles, design, options, preview
        self.table = design.table
        times = design.rows["time"].fillna(0)
        self.later = (times > times.min()) | (times.nunique() == 1)
        if design.pseudotime or (design.cells and times.nunique() > MOST_BINS):
            times = pd.Series(assign_bins(times.to_numpy(), None), times.index)
        self.times = times
        self.given = places_of(design.rows[["perturbation", "lineage"]], design.inputs)
        self.kinds = {name: self._kind(name) for name in headers.by_rank(list(self.table.columns))}

    def sort(self) -> list[str]:
        """Give every column its part, and return those that make up the conditions' names."""
        roles, design, options = self.roles, self.design, self.options
        if not design.cells and (name := design.column(options.lineage_column, "--lineage-column")):
            roles.factors.append(name)
        lone = [name for name in self.table.columns if self.table[name][self.later].nunique() == 1]
        named = [n for n in roles.factors if n in lone or self._splits_arms(n, among_all=True)]
        roles.factors = list(named)
        self._add_factors()
        if options.condition_column is None:
            roles.factors += [*filter(self._shares_an_input, self._left("arm"))][:1]
            self._ask()
            named = roles.factors or [name for name in lone if column_key(name) == "condition"][:1]
        for name in [] if options.batch_column else self._left("batch"):
            varies = self._divides(name, places_of(self.times, self.table[roles.batches]))
            if varies and _repeat(places_of(self.table[[*roles.batches, name]])):
                roles.batches.append(name)
        for name in self._left("donor", "replicate", "trajectory", None):
            self._add_replicate(name)
        return named + self._inputs_that_split()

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
        if ["", *headers.words(name)][-1] in _MAY_BE_ARMS and not _are_numbered(labels):
            return None if _repeat(labels, self.times) or has_a_control(labels) else kind
        if cells or kind not in ("lineage", "state"):
            return kind
        return "arm" if kind == "lineage" else None  # bulk samples have neither

    def _repeats_another(self, name: str) -> bool:
        """Whether it names the replicates over again, or its labels each lie in one perturbation.

        The latter holds in screens only, and finds the guides that their spelling did not betray.
        """
        labels, targets = self.table[name], self.design.rows["perturbation"]
        screen = targets.nunique() > FEWEST_IN_SCREEN and not headers.names_libraries(name)
        if screen and targets.groupby(labels).nunique().max() == 1:
            return True
        replicates = [n for n in self.table.columns if headers.kind_of(n) == "replicate"]
        return any(
            not self._divides(name, self.table[n]) and not self._divides(n, labels)
            for n in replicates
        )

    def _add_factors(self) -> None:
        roles = self.roles
        for name in self._left("arm", None):
            labels = self.table[name]
            if (_repeat(labels) or name == "title") and not self._spans_times(name):
                shorter = {label: without_time(label) for label in labels.unique()}  # wt of wt_2h
                self.table[name] = labels if None in shorter.values() else labels.map(shorter)
        if not (roles.trajectory or self.options.trajectory_column or self.later.all()):
            followed = filter(self._spans_times, self._left("trajectory", "donor"))
            roles.trajectory = next((n for n in followed if self.table[n].nunique() > 1), None)
        for name in self._left("arm"):
            named_so = headers.words(name) == ["condition"]
            if self._spans_times(name) and self._splits_arms(name, among_all=named_so):
                roles.factors.append(name)
        unknown = sorted(self._left(None), key=lambda each: _are_numbered(self.design.labels(each)))
        for name in sorted(unknown, key=headers.names_libraries):
            if self.design.cells and roles.factors and headers.names_libraries(name):
                nested = not any(self._divides(n, self.table[name]) for n in roles.factors)
                self.kinds[name] = "replicate" if nested else None
            if not self.kinds[name] and self._groups(name) and not self._doubt(name):
                roles.factors.append(name)

    def _groups(self, name: str) -> bool:
        """Whether it divides an arm, and is no name, remark, measure or library of cells."""
        labels = self.table[name]
        if self._measures(name) or not (_repeat(labels) or has_a_control(labels)):
            return False
        return (self._spans_times(name) or not self.design.cells) and self._splits_arms(name)

    def _doubt(self, name: str) -> str | None:
        """What else the labels of a column that `_groups` the samples may be."""
        labels, times, later = self.table[name], self.times, self.later
        untimed = self.design.untimed_columns is not None and self.options.time_column is None
        codes = _are_numbered(labels) or set(labels) <= {"0", "1", "0.0", "1.0"}
        if untimed and numbers_in(labels) is not None and not codes:
            return f"may be times (--time-column '{name}') or doses (--input '{name}')"
        if self.design.cells:
            presence = times[later].groupby(labels).nunique().min() / times[later].nunique()
            vague = presence < 0.8 or _are_numbered(labels)
            others = f"batches (--batch-column '{name}') or lineages (--lineage-column '{name}')"
            return f"may be states, {others}" if vague else None
        series = places_of(self.table[[self.roles.trajectory or name, *self.roles.factors]])
        alone = self.roles.trajectory and places_of(series, self._places()).is_unique
        switches = alone and varies_within(labels[later], series)
        if switches or not (self._spans_times(name) and self._divides(name)):
            return f"change with time, as batches may (--batch-column '{name}')"
        if not (_repeat(labels, self._places()) or has_a_control(labels)):
            return f"may only name the replicates (--donor-column '{name}')"
        return None

    def _ask(self) -> None:
        grouping = filter(self._groups, self._left("arm", None))
        doubts = {name: self._doubt(name) or "may be batches" for name in grouping}
        for name in filter(self._measures, [] if self.design.cells else self._left(None)):
            # A number of its own for each sample makes no groups, yet may be a dose.
            numbers = self.table[name].replace("", "nan").astype(float)
            high = numbers > numbers.groupby(self._places()).transform("median")
            if not _are_numbered(self.table[name]) and self._resemble(high):
                doubts[name] = f"go with expression, as doses do (--input '{name}')"
        found = " ".join(
            f"The labels of {name} ({examples(self.table[name].unique())}) {why}."
            for name, why in doubts.items()
        )
        if found:
            factors = self.roles.factors
            raise InputError(
                f"{self.design.label} has a column whose role is unclear. {found} To take them as "
                f"arms, give --condition-column '{','.join([*factors, *doubts])}'. To leave "
                f"them out, give --condition-column '{','.join(factors) or 'none'}'."
            )

    def _add_replicate(self, name: str) -> None:
        roles, labels, kind = self.roles, self.table[name], self.kinds[name]
        donors = self.kinds.get(roles.trajectory or "") == "donor"
        if roles.replicate or donors or not self._divides(name):
            return
        if self.design.cells:
            library = not self._spans_times(name) and 20 * labels.nunique() <= len(labels)
            roles.replicate = name if kind or (library and numbers_in(labels) is None) else None
        elif roles.trajectory or kind == "donor":
            roles.replicate = name if kind in ("donor", "replicate") else None
        elif _repeat(labels) and self._resemble(labels):  # else they number each time's samples
            roles.replicate = name
            roles.trajectory = None if self.options.trajectory_column or self.later.all() else name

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
        rows, trajectory = self.design.rows, self.design.labels(self.roles.trajectory)
        factors = self.table[self.roles.factors]
        places = places_of(rows[["time", "perturbation"]], trajectory, factors)
        doses = self.design.inputs[(rows["time"] > rows["time"].min()) & (trajectory != "")]
        names = [name for name in doses.columns if varies_within(doses[name], places)]
        self.table[names] = self.design.inputs[names].map("{:g}".format)
        return names

    def _left(self, *kinds: headers.ColumnKind | None) -> list[str]:
        """The columns of these kinds that have no part yet."""
        free = [name for name in self.kinds if name not in self.roles.used()]
        return [name for kind in kinds for name in free if self.kinds[name] == kind]

    def _places(self) -> pd.Series:
        return places_of(self.times, self.given, self.table[self.roles.factors])

    def _divides(self, name: str, places: pd.Series | None = None) -> bool:
        places = self._places() if places is None else places
        return places_of(places, self.table[name]).nunique() > places.nunique()

    def _splits_arms(self, name: str, *, among_all: bool = False) -> bool:
        """Whether two labels run side by side. Labels that follow each other rename the times."""
        others = self.table[[factor for factor in self.roles.factors if factor != name]]
        arms = places_of(self.given * (not among_all), others)
        spans = self.times.groupby([arms, self.table[name]]).agg(["min", "max"]).sort_values("min")
        if (spans["min"] <= spans["max"].groupby(level=0).shift()).any():
            return True
        lasting = (spans["min"] < spans["max"]).groupby(level=0).sum().max() > 1
        series = places_of(self.design.labels(self.roles.trajectory), others)
        return bool(lasting and self.roles.trajectory and not self._divides(name, series))

    def _spans_times(self, name: str) -> bool:
        """Whether a label lasts, or else the labels are end points after a common start."""
        labels, times = self.table[name], self.times
        one_start = times.nunique() < 3 and labels[times == times.min()].nunique() < 2
        return times.nunique() == 1 or one_start or varies_within(times, labels)

    def _measures(self, name: str) -> bool:
        labels, of_cells = self.table[name], self.design.cells and not headers.kind_of(name)
        most = MOST_CODES if of_cells else max(2, len(labels) / 2)
        return labels.nunique() > most and numbers_in(labels) is not None

    def _resemble(self, labels: pd.Series) -> bool:
        """Whether samples with one label resemble each other: a two-way analysis of variance.

        F = (label's mean square) / (residual mean square), each summed over the most variable
        genes. Labels are compared within each arm, time and batch.
        """
        logs, samples = _variable_logs(self.preview), self.design.rows["sample"]
        places = places_of(self._places(), self.table[self.roles.batches]).groupby(samples).first()
        marks = pd.get_dummies(labels.groupby(samples).first(), dtype=float)
        marks = marks.reindex(self.preview.samples).dropna()
        centred = (each - each.groupby(places).transform("mean") for each in (logs, marks))
        values, design = (each.loc[marks.index].fillna(0).to_numpy(float) for each in centred)
        effects, _, rank, _ = np.linalg.lstsq(design, values, rcond=1e-9)
        degrees_of_freedom = len(marks) - places[marks.index].nunique() - rank
        explained = np.sum((design @ effects) ** 2)
        residual = np.sum(values**2) - explained
        return bool(explained * degrees_of_freedom > CLEAR_RATIO * rank * residual > 0)


def _repeat(labels: pd.Series, places: pd.Series | None = None) -> bool:
    """Whether half of the samples, those of the commonest label aside, have a like one."""
    pairs = pd.DataFrame({"label": labels, "place": places})[labels != labels.mode().iloc[0]]
    return pairs.empty or pairs.duplicated(keep=False).mean() >= 0.5


def _are_numbered(labels: pd.Series) -> bool:
    """Whether labels only count things, as r1, r2, r3 or A, B, C do."""
    names = set(labels) - {""}
    if {name.lower() for name in names} == set(ascii_lowercase[: len(names)]):
        return True
    matches = [match for name in names if (match := re.fullmatch(r"(\D*)(\d+)", name))]
    stems, numbers = {match[1] for match in matches}, {int(match[2]) for match in matches}
    counted = stems != {""} or numbers == set(range(1, len(names) + 1))
    return len(matches) == len(names) and len(stems) == 1 and counted


def _variable_logs(preview: Preview) -> pd.DataFrame:
    """The transformed values of the most variable genes, as samples x genes."""
    totals = np.maximum(np.nansum(preview.values, axis=1), 1e-30)
    depths = totals / totals.mean() if preview.scale == "counts" else 1.0
    transform = choose_transform(preview.scale, preview.values)
    logs = pd.DataFrame(transform.apply(preview.values.T, depths))
    return logs.loc[logs.var(axis=1).nlargest(VARIABLE_GENES).index].T.set_axis(preview.samples)
