"""Responses to time, inputs and conditions, as step responses on a grid of times.

A signal is time itself, a saturating function of an input, or a condition. When it steps up by 1,
whatever it drives follows a curve from 0 that is straight between knots. A later step, such as a
wash-out, adds the same curve from then on. The features here are those curves' weights, followed
by one lasting offset for each condition that has a start of its own.

Conditions that share an input each have dose curves of their own too. For one that was never
sampled without a dose these are its whole effect, so that a drug at dose 0 does nothing.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from phoenix_cli.experiment.arms import Arm, Grouping

MOST_KNOTS = 96
MOST_FEATURES = 512
MOST_DOSE_CURVES = 8


@dataclass(frozen=True)
class DoseCurve:
    """dose / (|dose| + half) of the dose above `baseline`, times `gain`."""

    input: int
    baseline: float
    half: float
    gain: float
    condition: int = -1  # the only one that it acts in, if any

    def __call__(self, doses: Sequence[float]) -> float:
        dose = doses[self.input] - self.baseline
        return self.gain * dose / (abs(dose) + self.half)


@dataclass(frozen=True)
class TimeBasis:
    knots: tuple[float, ...] = (0.0,)  # from 0, ascending; a curve is flat after the last
    steady: bool = False  # whether steady states have a value of their own
    dose_curves: tuple[DoseCurve, ...] = ()
    own_effect: tuple[int, ...] = ()  # conditions that no input or perturbation tells apart
    own_start: tuple[int, ...] = ()
    # Each condition that always had a dose, and the one that it acts as without, or -1.
    undosed: tuple[tuple[int, int], ...] = ()

    @property
    def end_points(self) -> bool:
        """Whether all samples are steady states, so that nothing is known about time."""
        return self.steady and len(self.knots) == 1

    @property
    def constant(self) -> tuple[int, ...]:
        """The conditions that are signals, whatever the dose."""
        dosed = dict(self.undosed)
        return tuple(condition for condition in self.own_effect if condition not in dosed)

    @property
    def signals(self) -> int:
        return 1 + len(self.dose_curves) + len(self.constant)

    @property
    def length(self) -> int:
        """The number of values in one curve."""
        return len(self.knots) - 1 + self.steady

    @property
    def size(self) -> int:
        return self.signals * self.length + len(self.own_start)

    def features(self, arm: Arm, times: np.ndarray) -> np.ndarray:
        """Return times x features."""
        curves, level = np.zeros((len(times), self.signals, self.length)), np.zeros(self.signals)
        acts_as = dict(self.undosed).get(arm.condition, arm.condition)
        for begin, doses in arm.schedule:
            dosed = [
                curve(doses) * (curve.condition in (-1, arm.condition))
                for curve in self.dose_curves
            ]
            wanted = np.array([1.0, *dosed, *(acts_as == each for each in self.constant)])
            curves += (wanted - level)[:, None] * self._hats(times - begin)[:, None]
            level = wanted
        offsets = np.tile(np.equal(self.own_start, arm.condition), (len(times), 1))
        return np.hstack([curves.reshape(len(times), -1), offsets]).astype(np.float32)

    def of_samples(self, grouping: Grouping) -> np.ndarray:
        """Return samples x features. A shared library has none of its conditions' own."""
        features = np.empty((len(grouping.times), self.size), np.float32)
        for number in np.unique(grouping.arm):
            rows = grouping.arm == number
            features[rows] = self.features(grouping.arms[number], grouping.times[rows])
        common = 1 + sum(curve.condition < 0 for curve in self.dose_curves)
        features[grouping.shared, common * self.length :] = 0
        return features

    def covariances(self) -> np.ndarray:
        """Return priors on the features' weights, kinds x features x features.

        Time and the other signals each get curves from rough to smooth; offsets come last.
        Distance is counted in knots, since people sample densely where things change fast.
        """
        places = np.arange(self.length + 1)
        count = max(2, round(np.log2(self.length + 1)) - 1)
        scales = np.geomspace(1, max(2, self.length / 2), count)
        is_time = np.arange(self.signals) == 0
        kinds = np.zeros((2 * len(scales) + 1, self.size, self.size), np.float32)
        curves = slice(self.signals * self.length)
        for number, scale in enumerate(scales):
            near = np.exp(-0.5 * ((places[:, None] - places) / scale) ** 2)
            from_zero = (near - near[0] - near[0, :, None] + 1)[1:, 1:] / 2
            kinds[2 * number, curves, curves] = np.kron(np.diag(is_time), from_zero)
            kinds[2 * number + 1, curves, curves] = np.kron(np.diag(~is_time), from_zero)
        kinds[-1, curves.stop :, curves.stop :] = np.eye(len(self.own_start))
        return kinds

    def _hats(self, times: np.ndarray) -> np.ndarray:
        places = np.interp(times, self.knots, np.arange(len(self.knots)))
        places[np.isinf(times)] = self.length
        return np.maximum(0, 1 - np.abs(places[:, None] - np.arange(1, self.length + 1)))


def choose_time_basis(grouping: Grouping) -> TimeBasis:
    arms = [grouping.arms[number] for number in np.unique(grouping.arm)]
    own_effect = grouping.own_effect
    conditions = np.array([arm.condition for arm in grouping.arms])[grouping.arm]
    started = conditions[(grouping.times == 0) & ~grouping.shared]
    own_start = sorted(set(started.tolist()) & set(own_effect))
    doses = _doses(arms)
    baselines = np.array([_baseline(column) for column in doses.T])
    curves = _dose_curves(doses, baselines, range(len(baselines)), MOST_DOSE_CURVES)
    # An input that all samples get alike is part of the medium, unless there is no other.
    varied = np.ptp(doses, axis=0) > 0
    inputs = np.flatnonzero(varied | ~varied.any()).tolist()
    room = MOST_FEATURES // max(len(own_effect) * len(set(grouping.times)), 1)
    for condition in own_effect if inputs else ():
        own = _doses([arm for arm in grouping.arms if arm.condition == condition])
        found = _dose_curves(own, baselines, inputs, int(np.clip(room, 2, MOST_DOSE_CURVES)))
        curves += [replace(curve, condition=condition) for curve in found]
    plain = {arm.condition for arm in arms if (_doses([arm]) == baselines)[:, inputs].all()}
    undosed = [(n, _most_alike(grouping, n, plain)) for n in own_effect if n not in plain]
    time_basis = TimeBasis(
        steady=bool(np.isinf(grouping.times).any()),
        dose_curves=tuple(curves),
        own_effect=own_effect,
        own_start=tuple(own_start),
        undosed=tuple(undosed),
    )

    times = _with_gaps_filled(np.union1d(0.0, grouping.times[np.isfinite(grouping.times)]))
    most = int(np.clip(MOST_FEATURES // time_basis.signals, 8, MOST_KNOTS))
    knots = times[np.unique(np.linspace(0, len(times) - 1, most).round().astype(int))]
    return replace(time_basis, knots=tuple(knots.tolist()))


def _doses(arms: Sequence[Arm]) -> np.ndarray:
    return np.array([doses for arm in arms for _, doses in arm.schedule])


def _baseline(doses: np.ndarray) -> float:
    """0, unless the input is never off, as a temperature is not."""
    return 0.0 if doses.min() <= 0 <= doses.max() or len(set(doses)) == 1 else float(doses.min())


def _most_alike(grouping: Grouping, condition: int, others: set[int]) -> int:
    """Return `dmso_ko` for `nutlin_ko`: the one whose name shares most words with it, or -1."""
    names = [set(each.name.split("_")) for each in grouping.conditions]
    shared = {other: len(names[other] & names[condition]) if names else 0 for other in others}
    best = [other for other in others if shared[other] == max(shared.values())]
    return best[0] if len(best) == 1 else -1


def _with_gaps_filled(times: np.ndarray) -> np.ndarray:
    """Bridge a hole in dense sampling with knots, so that the curve through it can bend."""
    gaps = np.diff(times)
    around = np.maximum(np.append(np.inf, gaps[:-1]), np.append(gaps[1:], np.inf))[: len(gaps)]
    pieces = np.where(gaps > 2.5 * around, np.minimum(np.round(gaps / around), 16), 1).astype(int)
    filled = [np.linspace(times[n], times[n + 1], count + 1)[1:] for n, count in enumerate(pieces)]
    return np.concatenate([times[:1], *filled])


def _dose_curves(
    doses: np.ndarray, baselines: np.ndarray, inputs: Iterable[int], most: int
) -> list[DoseCurve]:
    """A curve for each dose, half-saturating at even steps of log dose up to the highest.

    They begin a step below the lowest, since a gene may have responded in full by then.
    """
    curves = []
    for number in inputs:
        column, baseline = doses[:, number], baselines[number]
        sizes = np.unique(np.abs(column[column != baseline] - baseline))
        count = min(len(sizes), most)
        if not count:
            continue
        step = (sizes[-1] / sizes[0]) ** (1 / max(count - 1, 1))
        for half in np.geomspace(sizes[0] / step, sizes[-1], count):
            gain = (sizes[-1] + half) / sizes[-1] / count**0.5
            curves.append(DoseCurve(number, float(baseline), float(half), float(gain)))
    return curves
