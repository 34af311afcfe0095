"""The one rule for a sheet's other columns.

A column that divides the samples at a time is part of the design, or labels replicates or batches,
or is named as unused. Its name may say which. If not, it is unused unless it changes expression.
"""

import re
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from phoenix_cli.data.experiment import headers
from phoenix_cli.data.experiment.design import places_of
from phoenix_cli.data.experiment.effects import STRONG, Profiles
from phoenix_cli.data.experiment.end_points import has_one_time
from phoenix_cli.data.experiment.labels import are_numbered, control_rank
from phoenix_cli.data.experiment.sample_names import without_time
from phoenix_cli.data.wording import examples
from phoenix_cli.errors import InputError

_NOTHING = re.compile(r"(?i)no|none|false|normal|-|0.*")
MOST_ALIKE = 4  # labels that may be arms though each has one trajectory, or comes and goes in cells


@dataclass
class Roles:
    """The columns that play each part."""

    factors: list[str] = field(default_factory=list)
    trajectory: str | None = None
    replicate: str | None = None
    batches: list[str] = field(default_factory=list)
    states: list[str] = field(default_factory=list)  # of cells, which their expression explains
    notes: list[str] = field(default_factory=list)

    def used(self) -> set[str | None]:
        return {*self.factors, self.trajectory, self.replicate, *self.batches, *self.states}


@dataclass
class Sorter:
    """Gives each column its part, starting from the `roles` that the user has named."""

    label: str
    table: pd.DataFrame  # labels
    times: pd.Series  # binned, where they are continuous
    given: pd.Series  # a number for each arm that perturbations, inputs and lineages tell apart
    profiles: Profiles
    roles: Roles
    settled: set[headers.Kind]  # what options have decided

    @cached_property
    def kinds(self) -> dict[str, headers.Kind | None]:
        return {name: self._kind(name) for name in headers.by_rank(list(self.table.columns))}

    @cached_property
    def end_points(self) -> bool:
        return has_one_time(self.times)

    def sort(self) -> None:
        roles = self.roles
        for name in self._left("arm", None):
            self.table[name] = self._over_time(name)
        if not self.end_points:
            self._add_trajectory()
        for name in self._left("arm"):
            named_so = headers.words(name) == ["condition"]
            if self._spans_times(name) and self.splits_arms(name, among_all=named_so):
                roles.factors.append(name)
        for name in self._left("batch"):
            self._add_batch(name)
        while self._add_strongest():
            pass
        self._ask_about_numbers()
        for name in self._left("donor", "replicate", "trajectory", None):
            self._add_replicate(name)
        roles.states += [name for name in self._left("state") if self._divides(name)]

    def splits_arms(self, name: str, *, among_all: bool = True) -> bool:
        """Whether two labels run side by side. Labels that follow each other rename the times."""
        others = [factor for factor in self.roles.factors if factor != name]
        arms = places_of(self.given * (not among_all), self.table[others])
        labels = self.table[name]
        spans = self.times.groupby([arms, labels]).agg(["min", "max"]).sort_values("min")
        if (spans["min"] <= spans["max"].groupby(level=0).shift()).any():
            return True
        lasting = (spans["min"] < spans["max"]).groupby(level=0).sum().max() > 1
        return bool(lasting and self._of_trajectories(name))

    def _kind(self, name: str) -> headers.Kind | None:
        kind, labels = headers.kind_of(name), self.table[name]
        if kind is None and self.end_points and _has_a_control(labels):
            return "arm"
        if kind in ("quality", "arm"):
            numbers = _numbers(labels) is not None
            if kind == "quality" and not numbers:  # such as `growth factor`
                return None
            if kind == "arm" and numbers and 2 * labels.nunique() > len(labels):
                return None  # such as the RNA's `concentration`
        if kind == "batch" and headers.words(name)[-1] in ("experiment", "site", "pool"):
            return kind if are_numbered(labels) else None  # with names, these may well be arms
        if self.profiles.cells or kind not in ("lineage", "state"):
            return kind
        return "arm" if kind == "lineage" else None  # bulk samples have neither

    def _left(self, *kinds: headers.Kind | None) -> list[str]:
        """The columns of these kinds that have no part yet."""
        free = [name for name in self.kinds if name not in self.roles.used()]
        return [name for kind in kinds for name in free if self.kinds[name] == kind]

    def _places(self) -> pd.Series:
        return places_of(self.times, self.given, self.table[self.roles.factors])

    def _divides(self, name: str, places: pd.Series | None = None) -> bool:
        places = self._places() if places is None else places
        return places_of(places, self.table[name]).max() > places.max()

    def _spans_times(self, name: str) -> bool:
        """Whether a label lasts, or else the labels are end points after a common start."""
        if self.end_points:
            return True
        labels = self.table[name]
        at_start = labels[self.times == self.times.min()].nunique()
        return self.times.groupby(labels).nunique().max() > 1 or (
            self.times.nunique() < 3 and at_start < 2
        )

    def _over_time(self, name: str) -> pd.Series:
        """`wt` for `wt_2h`, where a column names each arm and time as a group of its own."""
        labels = self.table[name]
        if (2 * labels.nunique() > len(labels) and name != "title") or self._spans_times(name):
            return labels
        shorter = {label: without_time(label) for label in labels.unique()}
        return labels if None in shorter.values() else labels.map(shorter)

    def _of_trajectories(self, name: str) -> bool:
        units = self._units()
        return units is not None and not self._divides(name, places_of(units))

    def _units(self) -> pd.Series | None:
        name = self.roles.trajectory
        return None if name is None else places_of(self.table[name], self.table[self.roles.factors])

    def _effect(self, name: str) -> float:
        places = places_of(self._places(), self.table[self.roles.batches])
        return self.profiles.effect(self.table[name], places, self._units())

    def _add_trajectory(self) -> None:
        if self.roles.trajectory is None and "trajectory" not in self.settled:
            for name in self._left("trajectory", "donor"):
                if self.table[name].nunique() > 1 and self._spans_times(name):
                    self.roles.trajectory = name
                    return

    def _add_batch(self, name: str) -> None:
        if "batch" in self.settled or not self._divides(name):
            return
        nested = not self._divides(name, places_of(self._places(), self.table[self.roles.batches]))
        if not nested and (headers.words(name)[-1] == "batch" or self._effect(name)):
            self.roles.batches.append(name)

    def _add_strongest(self) -> bool:
        """Of the columns whose names say nothing, use the one that changes expression most."""
        names = [name for name in self._left(None, "arm") if self._may_be_arms(name)]
        effects = {name: self._effect(name) for name in names}
        name = max(effects, key=effects.__getitem__, default=None)
        if name is None or not effects[name]:
            return False
        labels, later = self.table[name], self.times > self.times.min()
        presence = self.times[later].groupby(labels).nunique() / max(self.times[later].nunique(), 1)
        comes_and_goes = self.profiles.cells and presence.min() < 0.8
        if comes_and_goes and labels.nunique() > MOST_ALIKE:
            self.roles.states.append(name)
            return True
        if comes_and_goes:
            self._ask(name, "may be arms, lineages or states of the cells", "--lineage-column")
        elif not self._spans_times(name):
            self._ask(name, "each occur at one time", "--batch-column")
        self.roles.factors.append(name)
        self.roles.notes.append(f"The column {name} clearly changes expression")
        return True

    def _may_be_arms(self, name: str) -> bool:
        labels, places = self.table[name], self._places()
        if 2 * labels.nunique() > len(labels) or not self._divides(name):
            return False
        if self.profiles.cells:  # numbers measure cells, and a label of one time is a library
            return self._spans_times(name) and not (
                _numbers(labels) is not None and labels.nunique() > 10
            )
        units = self._units()
        if (
            units is not None
            and self._of_trajectories(name)
            and not self._divides_labels(name, units)
        ):
            return labels.nunique() <= MOST_ALIKE and not are_numbered(labels)
        if places_of(places, labels).duplicated().any():
            return True
        # Labels that every arm has once each pair its replicates, as donors do.
        pairs = self.end_points and places.nunique() > 1 and labels.nunique() > 2
        return not pairs and not are_numbered(labels)

    def _divides_labels(self, name: str, units: pd.Series) -> bool:
        """Whether some label has several trajectories."""
        return units.nunique() > places_of(self.table[[name, *self.roles.factors]]).nunique()

    def _ask_about_numbers(self) -> None:
        """A measure with a value of its own for each sample cannot name arms, yet may be a dose."""
        for name in self._left(None) * (not self.profiles.cells):
            numbers = _numbers(self.table[name])
            if numbers is None or numbers.nunique() <= MOST_ALIKE or are_numbered(self.table[name]):
                continue
            high = numbers > numbers.groupby(self._places()).transform("median")
            if self.profiles.effect(high, self._places(), self._units()) > STRONG:
                self._ask(name, "are numbers", "--input")

    def _ask(self, name: str, doubt: str, option: str) -> None:
        if "arm" not in self.settled:
            factors = self.roles.factors
            raise InputError(
                f"{self.label} has a column {name} that clearly changes expression, and its "
                f"labels ({examples(self.table[name].unique())}) {doubt}. Use it with {option} "
                f"'{name}' or --condition-column '{','.join([*factors, name])}', or leave it out "
                f"with --condition-column '{','.join(factors) or 'none'}'."
            )

    def _add_replicate(self, name: str) -> None:
        roles, labels, kind = self.roles, self.table[name], self.kinds[name]
        donors = self.kinds.get(roles.trajectory or "") == "donor"
        if roles.replicate or donors or not self._divides(name):
            return
        if self.profiles.cells:
            library = not self._spans_times(name) and 20 * labels.nunique() <= len(labels)
            roles.replicate = name if kind or (library and _numbers(labels) is None) else None
        elif roles.trajectory or kind == "donor":
            roles.replicate = name if kind in ("donor", "replicate") else None
        # Labels that only number each time's replicates must not affect the result.
        elif 2 * labels.nunique() <= len(labels) and (effect := self._effect(name)):
            roles.replicate = name
            if effect > STRONG and "trajectory" not in self.settled and not self.end_points:
                roles.trajectory = name
                roles.notes.append(f"Samples with one {name} resemble each other over time")


def _has_a_control(labels: pd.Series) -> bool:
    """`no`, `none` and `0` also answer questions that have nothing to do with the design."""
    names = labels.unique()
    named = any(control_rank(name) and not _NOTHING.fullmatch(name) for name in names)
    return named and 2 * len(names) <= len(labels)


def _numbers(labels: pd.Series) -> pd.Series | None:
    try:
        return labels.mask(labels == "", np.nan).astype(float)
    except ValueError:
        return None
