"""Which arm each arm is compared with. That follows from the design, never from the data."""

import re
from collections.abc import Callable, Iterable

import numpy as np

from phoenix_cli.arms.names import control_arms, names_start, words_in
from phoenix_cli.experiment.labels import control_rank
from phoenix_cli.model import Model


def evident_pairs(model: Model) -> list[tuple[int, int | None]]:
    """Pair each arm with its control, or else with None for its own start.

    Treatments against their controls come first, and perturbations last. An arm with no control
    and one time is left out.
    """
    if model.profiles is None:
        return []
    controls = Controls(model)
    pairs = [(number, controls.of(number)) for number in range(len(model.arms))]
    pairs = [pair for pair in pairs if pair[1] is not None or len(controls.times[pair[0]]) > 1]
    perturbed = [bool(arm.perturbations) for arm in model.arms]
    return sorted(pairs, key=lambda pair: (perturbed[pair[0]], pair[1] is None))


def reference_arm(model: Model) -> int | None:
    """Return the one control that all others lead back to, if there is one."""
    controls = list(map(Controls(model).of, range(len(model.arms))))
    roots = {each for each in controls if each is not None and controls[each] is None}
    return roots.pop() if len(roots) == 1 else None


class Controls:
    """Each list has an entry per arm, except `chosen`: the arms that --control names."""

    def __init__(self, model: Model) -> None:
        self.model, self.arms = model, model.arms
        name = model.preparation.control
        self.from_start = name is not None and names_start(model, name)
        self.chosen = [] if name is None or self.from_start else control_arms(model, name)
        self.words = [self._words(arm.condition) for arm in model.arms]
        doses = [np.array([doses for _, doses in arm.schedule]) for arm in model.arms]
        least = np.vstack(doses).min(0)
        self.lowest = [bool((each == least).all()) for each in doses]
        profiles = model.profiles
        self.times = [
            np.zeros(1) if profiles is None else profiles.times[profiles.groups_of(number)]
            for number in range(len(model.arms))
        ]
        self.kinds = [set(np.isinf(times).tolist()) for times in self.times]

    def of(self, number: int) -> int | None:
        """Return an arm's reference among `model.arms`, or None if no arm evidently is that."""
        arm, own_effect = self.arms[number], self.model.dynamics.time_basis.own_effect
        pool = self.chosen if number in self.chosen else range(len(self.arms))
        # A steady state can be set only against another.
        others = [n for n in pool if n != number and self.kinds[n] & self.kinds[number]]
        plain = [n for n in others if not self.arms[n].perturbations]
        chosen = [n for n in others if n in self.chosen and number not in self.chosen]
        if arm.perturbations and set(chosen) <= set(plain):
            treatment = arm.treatment(own_effect)
            alike = [n for n in plain if self.arms[n].treatment(own_effect) == treatment]
            if (found := self._nearest(number, alike)) is not None:
                return found
        if chosen or self.from_start:
            return self._nearest(number, chosen)
        undosed = [n for n in plain if self.lowest[n] and not self.lowest[number]]
        found_in_turn = (
            self._nearest(number, [n for n in undosed if self.arms[n].condition == arm.condition]),
            self._by_name(number, [n for n in plain if self.arms[n].schedule == arm.schedule]),
            self._by_name(number, undosed),
            self._nearest(number, undosed),
        )
        return next((each for each in found_in_turn if each is not None), None)

    def _by_name(self, number: int, others: list[int]) -> int | None:
        """The arm that differs least from this one, and only by having a control's word."""
        own = self.words[number]
        ranks = {n: [control_rank(word) for word in self.words[n] - own] for n in others}
        had = {n: sum(map(bool, map(control_rank, own - self.words[n]))) for n in others}
        fitting = [n for n in others if all(ranks[n]) and len(ranks[n]) > had[n]]
        return _only_least(fitting, lambda n: (len(own ^ self.words[n]), min(ranks[n])))

    def _nearest(self, number: int, others: list[int]) -> int | None:
        schedule, own = self.arms[number].schedule, self.words[number]

        def distance(n: int) -> tuple[int, ...]:
            return -len(own & self.words[n]), self.arms[n].schedule != schedule, not self.lowest[n]

        return _only_least(others, distance)

    def _words(self, condition: int) -> set[str]:
        """Among several factors, a level such as `no` or `0` follows its column's name."""
        name = self.model.conditions[condition] if self.model.conditions else ""
        for column in self.model.preparation.factors:
            name = re.sub(rf"{re.escape(column)}(?=(?i:no|false|0)(_|$))", "", name)
        return set(words_in(name))


def _only_least(numbers: Iterable[int], key: Callable[[int], tuple[int, ...]]) -> int | None:
    """A tie is no answer."""
    keys = {number: key(number) for number in numbers}
    least = min(keys.values(), default=None)
    best = [number for number in keys if keys[number] == least]
    return best[0] if len(best) == 1 else None
