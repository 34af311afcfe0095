"""Arms, the `Grouping` that puts samples in them and links each to its past, and dose series."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from phoenix_cli.experiment.headers import names_agents
from phoenix_cli.experiment.table import Condition, Experiment, Perturbation

Doses = tuple[float, ...]
DoseSchedule = tuple[tuple[float, Doses], ...]


@dataclass(frozen=True)
class Arm:
    """A condition, its perturbations and the inputs that it gets."""

    condition: int
    perturbations: tuple[Perturbation, ...] = ()
    schedule: DoseSchedule = ((0.0, ()),)  # from each model time on

    def treatment(self, own_effect: tuple[int, ...]) -> tuple[int, object]:
        """Equal for arms that differ only in their perturbations or in a name without effect."""
        return self.condition if self.condition in own_effect else -1, self.schedule


@dataclass(frozen=True)
class Grouping:
    """Per sample, unless said otherwise."""

    arms: tuple[Arm, ...]
    arm: np.ndarray  # a library that serves several conditions has the first one's
    shared: np.ndarray  # it serves several conditions
    times: np.ndarray  # since the experiment began, in model time; inf for a steady state
    series: np.ndarray  # a sample that is not followed through time is a series of its own
    previous: np.ndarray  # the sample before it in its series, or -1
    sources: np.ndarray  # samples with one number share their batch and their donor
    conditions: tuple[Condition, ...] = ()  # that the arms' numbers stand for

    @property
    def end_points(self) -> bool:
        return bool(np.isinf(self.times).all())

    @property
    def span(self) -> float:
        return self.times[np.isfinite(self.times)].max(initial=0)

    def arms_of(self, rows: np.ndarray) -> list[Arm]:
        return [self.arms[arm] for arm in self.arm[rows]]

    def take(self, rows: np.ndarray) -> "Grouping":
        """These samples, each following the nearest earlier one of its series that remains."""
        place = np.full(len(self.times) + 1, -1)
        place[rows] = np.arange(len(rows))
        previous = self.previous[rows]
        while (gone := (previous >= 0) & (place[previous] < 0)).any():
            previous = np.where(gone, self.previous[previous], previous)
        arm, shared, times = self.arm[rows], self.shared[rows], self.times[rows]
        links = self.series[rows], place[previous], self.sources[rows]
        return Grouping(self.arms, arm, shared, times, *links, self.conditions)

    @property
    def roots(self) -> np.ndarray:
        """The first sample of each sample's culture."""
        roots = np.where(self.previous < 0, np.arange(len(self.previous)), self.previous)
        while (roots[roots] != roots).any():
            roots = roots[roots]
        return roots

    @property
    def followed(self) -> np.ndarray:
        """Whether the sample's culture was sampled more than once."""
        return np.bincount(self.roots)[self.roots] > 1

    @property
    def perturbed(self) -> np.ndarray:
        return np.array([bool(arm.perturbations) for arm in self.arms])[self.arm]

    @property
    def groups(self) -> np.ndarray:
        """Samples with one number are replicates: they share their arm and time."""
        return number_rows(self.arm_or_shared, self.times)

    @property
    def arm_or_shared(self) -> np.ndarray:
        """Each sample's arm, or -1 - arm for a start that several conditions share."""
        return np.where(self.shared, -1 - self.arm, self.arm)

    @cached_property
    def own_effect(self) -> tuple[int, ...]:
        """The conditions that inputs and perturbations do not tell from the others."""
        alike = defaultdict(set)
        for arm in self.arms:
            alike[arm.perturbations, arm.schedule].add(arm.condition)
        # Among such conditions, nothing says which one a mutant of yet another name is like.
        unclear = {schedule for (_, schedule), conditions in alike.items() if len(conditions) > 1}
        named = {arm.condition for arm in self.arms if arm.schedule in unclear}
        return tuple(sorted(named | self._agents()))

    def _agents(self) -> set[int]:
        """Conditions that share an input, and are more than names for its doses.

        That shows where one of them has several doses, or where their column says so.
        """
        given: dict[int, dict[int, set[DoseSchedule]]] = defaultdict(lambda: defaultdict(set))
        for arm in self.arms:
            for number in np.flatnonzero(np.any([doses for _, doses in arm.schedule], 0)).tolist():
                given[number][arm.condition].add(arm.schedule)
        said = any(names_agents(name) for each in self.conditions for name in each.factors)
        return {
            condition
            for each in given.values()
            if len(each) > 1 and (said or max(map(len, each.values())) > 1)
            for condition in each
        }

    @cached_property
    def treatment_arms(self) -> list[int]:
        """The first arm of each treatment, whether or not these samples have it."""
        return sorted(set(self._arms_treatments))

    @cached_property
    def _arms_treatments(self) -> list[int]:
        keys = [arm.treatment(self.own_effect) for arm in self.arms]
        return [keys.index(key) for key in keys]

    @property
    def treatments(self) -> np.ndarray:
        """Samples whose arms differ in their perturbations alone get one number."""
        return np.array(self._arms_treatments)[self.arm]


def number_rows(*columns: np.ndarray) -> np.ndarray:
    """Number the distinct rows of these columns in ascending order."""
    return np.unique(np.column_stack(columns), axis=0, return_inverse=True)[1].ravel()


def rows_by(labels: np.ndarray) -> list[np.ndarray]:
    """Return the rows of each distinct label, in ascending order of both."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1) if len(order) else []


def group_samples(experiment: Experiment, time_unit: float) -> Grouping:
    finite = np.isfinite(experiment.times)
    start = experiment.times[finite].min() if finite.any() else 0
    times = (experiment.times - start) / time_unit
    # Rounded, so that the same times in another unit give the very same fit.
    mantissas, exponents = np.frexp(times)
    times = np.ldexp(np.round(mantissas * 2**20) / 2**20, exponents)
    condition, shared = experiment.serves.argmax(1), experiment.serves.sum(1) > 1
    alone = (experiment.trajectory < 0) | ~finite
    culture = np.where(alone, -1 - np.arange(len(times)), experiment.trajectory)
    series = number_rows(np.where(shared, -1, condition), experiment.perturbation, culture)

    schedules = _schedules(experiment, times, series, alone)
    perturbations = [experiment.perturbations[number] for number in experiment.perturbation]
    wanted = list(map(Arm, condition.tolist(), perturbations, schedules))
    # What is given at time 0 has not acted yet, so such a sample joins an arm that goes on.
    after_start = list(compress(wanted, times > 0))
    going_on = set(after_start)
    later = {(arm.condition, arm.perturbations): arm for arm in after_start}
    wanted = [a if a in going_on else later.get((a.condition, a.perturbations), a) for a in wanted]
    numbers = {arm: number for number, arm in enumerate(dict.fromkeys(wanted))}
    arm = np.array([numbers[each] for each in wanted])
    previous = _previous(experiment, times, culture)
    sources = number_rows(experiment.batch, experiment.replicate)
    arms, conditions = tuple(numbers), experiment.conditions
    return Grouping(arms, arm, shared, times, series, previous, sources, conditions)


def _previous(experiment: Experiment, times: np.ndarray, culture: np.ndarray) -> np.ndarray:
    """A series goes back to its culture's own earlier samples, which several arms may share."""
    previous = np.full(len(times), -1)
    for members in rows_by(culture):
        if len(members) == 1:
            continue
        members = members[np.argsort(times[members], kind="stable")]
        serves, perturbation = experiment.serves[members], experiment.perturbation[members]
        for place, sample in enumerate(members):
            earlier = (times[members] < times[sample]) & serves[:, serves[place]].all(1)
            found = members[earlier & (perturbation == perturbation[place])]
            if not len(found):  # a culture may be perturbed once its first sample has been taken
                found = members[earlier & (perturbation == 0) & (times[members] == 0)]
            previous[sample] = found[-1] if len(found) else -1
    return previous


def _schedules(
    experiment: Experiment, times: np.ndarray, series: np.ndarray, alone: np.ndarray
) -> list[DoseSchedule]:
    """Unpaired samples share a schedule if each of their times has one set of doses."""
    doses = [tuple(row) for row in experiment.inputs.tolist()]
    schedules: list[DoseSchedule] = [((0.0, row),) for row in doses]
    if not experiment.input_names:
        return schedules
    pools = number_rows(experiment.condition, experiment.perturbation)
    units = np.where(alone, -1 - pools, series)
    for members in rows_by(units):
        steps = sorted({(times[n], doses[n]) for n in members if 0 < times[n] < np.inf})
        if not steps or len(dict(steps)) < len(steps):
            continue
        begins = [0.0, *(float(time) for time, _ in steps)]
        schedule = tuple(
            (begins[n], row) for n, (_, row) in enumerate(steps) if not n or row != steps[n - 1][1]
        )
        for member in members[np.isfinite(times[members])]:
            schedules[member] = schedule
    return schedules


def interior_doses(arms: Sequence[Arm], own_effect: tuple[int, ...]) -> dict[int, tuple[int, int]]:
    """The two neighbours of each arm inside a dose series, series by series and by rising dose.

    A series raises one input alone, in unperturbed arms of one kind.
    """
    doses = np.array([arm.schedule[-1][1] for arm in arms])
    raised, series = doses > doses.min(0), defaultdict(list)
    for place, column in enumerate(doses.T):
        for number in np.argsort(column, kind="stable").tolist():
            if not arms[number].perturbations and not np.delete(raised[number], place).any():
                series[place, arms[number].treatment(own_effect)[0]].append(number)
    return {
        middle: (below, above)
        for line in series.values()
        for below, middle, above in zip(line, line[1:], line[2:], strict=False)
    }
