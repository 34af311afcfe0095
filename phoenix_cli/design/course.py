"""Responses to time, inputs and conditions, as step responses on a grid of times.

A signal is time itself, a saturating function of an input, or a condition. When it steps up by 1,
whatever it drives follows a curve from 0 that is straight between knots. A later step, such as a
wash-out, adds the same curve from then on. The features here are those curves' weights, followed
by one lasting offset for each condition that has a start of its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from phoenix_cli.design.arms import Arm, Grouping

MOST_KNOTS = 96
MOST_FEATURES = 512
MOST_DOSE_CURVES = 3


@dataclass(frozen=True)
class DoseCurve:
    """dose / (|dose| + half) of the dose above `baseline`, times `gain`."""

    input: int
    baseline: float
    half: float
    gain: float

    def __call__(self, doses: Sequence[float]) -> float:
        dose = doses[self.input] - self.baseline
        return self.gain * dose / (abs(dose) + self.half)


@dataclass(frozen=True)
class Course:
    knots: tuple[float, ...] = (0.0,)  # from 0, ascending; a curve is flat after the last
    steady: bool = False  # whether steady states have a value of their own
    dose_curves: tuple[DoseCurve, ...] = ()
    own_effect: tuple[int, ...] = ()  # conditions that no input or perturbation tells apart
    own_start: tuple[int, ...] = ()

    @property
    def signals(self) -> int:
        return 1 + len(self.dose_curves) + len(self.own_effect)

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
        for begin, doses in arm.schedule:
            wanted = np.array(
                [1.0]
                + [curve(doses) for curve in self.dose_curves]
                + [arm.condition == condition for condition in self.own_effect]
            )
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
        features[grouping.shared, (1 + len(self.dose_curves)) * self.length :] = 0
        return features

    def covariances(self) -> np.ndarray:
        """Return priors on the features' weights, kinds x features x features.

        Time and the other signals each get curves from rough to smooth; offsets come last.
        Distance is counted in knots, since people sample densely where things change fast.
        """
        places = np.arange(self.length + 1)
        scales = np.geomspace(
            1, max(2, self.length / 2), max(2, round(np.log2(self.length + 1)) - 1)
        )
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


def choose_course(grouping: Grouping) -> Course:
    arms = [grouping.arms[number] for number in np.unique(grouping.arm)]
    own_effect = grouping.own_effect
    conditions = np.array([arm.condition for arm in grouping.arms])[grouping.arm]
    started = conditions[(grouping.times == 0) & ~grouping.shared]
    own_start = sorted(set(started.tolist()) & set(own_effect))
    curves = _dose_curves(np.array([doses for arm in arms for _, doses in arm.schedule]))

    times = _with_gaps_filled(np.union1d(0.0, grouping.times[np.isfinite(grouping.times)]))
    most = int(np.clip(MOST_FEATURES // (1 + len(curves) + len(own_effect)), 8, MOST_KNOTS))
    knots = times[np.unique(np.linspace(0, len(times) - 1, most).round().astype(int))]
    steady = bool(np.isinf(grouping.times).any())
    return Course(tuple(knots.tolist()), steady, curves, own_effect, tuple(own_start))


def _with_gaps_filled(times: np.ndarray) -> np.ndarray:
    """Bridge a hole in dense sampling with knots, so that the curve through it can bend."""
    gaps = np.diff(times)
    around = np.maximum(np.append(np.inf, gaps[:-1]), np.append(gaps[1:], np.inf))[: len(gaps)]
    pieces = np.where(gaps > 2.5 * around, np.minimum(np.round(gaps / around), 16), 1).astype(int)
    return np.concatenate(
        [
            times[:1],
            *(np.linspace(times[n], times[n + 1], count + 1)[1:] for n, count in enumerate(pieces)),
        ]
    )


def _dose_curves(doses: np.ndarray) -> tuple[DoseCurve, ...]:
    """Half-saturate at doses spread over those given, with no more curves than there are doses."""
    curves = []
    for number, column in enumerate(doses.T):
        baseline = (
            0.0 if column.min() <= 0 <= column.max() or len(set(column)) == 1 else column.min()
        )
        sizes = np.unique(np.abs(column[column != baseline] - baseline))
        count = min(len(sizes), MOST_DOSE_CURVES)
        for half in np.geomspace(sizes[0], sizes[-1], count) if count else ():
            gain = (sizes[-1] + half) / sizes[-1] / count**0.5
            curves.append(DoseCurve(number, float(baseline), float(half), float(gain)))
    return tuple(curves)
