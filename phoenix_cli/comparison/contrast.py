"""Compare two trajectories, time by time, by moderated F tests against the replicates' variance.

    F = (standardised differences along one shape)^2 / that shape's moderated variance

The shapes are those in which whole cultures vary, and a rest. Simes's rule joins their p-values.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import fdtrc

from phoenix_cli.p_values import simes_p_values
from phoenix_cli.profiles import Profiles, Replicated, culture_shape


@dataclass(frozen=True)
class Contrast:
    """The groups of a target and of a reference at each compared time."""

    profiles: Profiles
    arms: tuple[int, int]  # the target's and the reference's place in the model
    target: np.ndarray
    reference: np.ndarray
    from_start: bool = False  # the reference is the target's own first time
    # Where the reference was not sampled at the target's time, its trajectory is interpolated:
    following: np.ndarray | None = None  # its next group
    fractions: np.ndarray | None = None  # and how far the time lies towards that

    @classmethod
    def of_arms(cls, profiles: Profiles, target: int, reference: int | None) -> "Contrast":
        """Pair two arms at their common times, or else along the reference's trajectory.

        None is the target's start. A reference with only the start serves every later time.
        """
        ours, times = profiles.groups_of(target), profiles.times
        if reference is None:
            starts = ours[:1].repeat(len(ours[1:]))
            return cls(profiles, (target, target), ours[1:], starts, from_start=True)
        arms, theirs = (target, reference), profiles.groups_of(reference)
        ours, timed = ours[~np.isin(ours, theirs)], theirs[np.isfinite(times[theirs])]
        common = ours[np.isin(times[ours], times[theirs])]
        later = ours[(times[ours] > 0) & np.isfinite(times[ours])]
        if (times[common] > 0).any() or not (len(later) and len(timed)):
            return cls(profiles, arms, common, theirs[times[theirs].searchsorted(times[common])])
        grid = times[timed]
        ours = later[(grid[0] <= times[later]) & ((times[later] <= grid[-1]) | (grid[-1] == 0))]
        places = np.interp(times[ours], grid, np.arange(len(grid)))
        before, after = (timed[each(places).astype(int)] for each in (np.floor, np.ceil))
        return cls(profiles, arms, ours, before, following=after, fractions=places % 1)

    @property
    def times(self) -> np.ndarray:
        return self.profiles.times[self.target]

    @property
    def groups(self) -> np.ndarray:
        """The target's, and then all that the reference needs."""
        later = self.reference[:0] if self.following is None else self.following
        return np.concatenate([self.target, self.reference, later])

    @property
    def matched(self) -> bool:
        """Whether both sides were sampled at the compared times."""
        return self.following is None

    def of(self, values: np.ndarray) -> np.ndarray:
        """Return the differences in rows x groups."""
        return values[:, self.target] - self.at_reference(lambda groups: values[:, groups])

    def at_reference(self, values_at: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        before = values_at(self.reference)
        if self.following is None:
            return before
        return before + self.fractions * (values_at(self.following) - before)

    def replicated(self) -> "Contrast":
        """Keep the times that can be tested: those with replicates on both sides."""
        sizes = self.profiles.sizes
        kept = (sizes[self.target] > 1) & (sizes[self.reference] > 1)
        tested = self
        if self.following is not None and self.fractions is not None:
            kept &= sizes[self.following] > 1
            tested = replace(self, following=self.following[kept], fractions=self.fractions[kept])
        return replace(tested, target=self.target[kept], reference=self.reference[kept])

    def variances(self, summary: Replicated | None) -> np.ndarray:
        """Return the variance of each difference between replicates; 0 where there are none."""
        if summary is None:
            return np.zeros((1, len(self.target)))
        ours, theirs = (
            np.interp(summary.means[:, side], *summary.trend) / self.profiles.sizes[side]
            for side in (self.target, self.reference)
        )
        return np.nan_to_num(summary.variances[:-1].sum(0)[:, None] * (ours + theirs))

    def in_other_batches(self, summary: Replicated | None) -> bool:
        """Whether the sides lie in different batches, and nothing shows how much batches differ."""
        if summary is None or summary.degrees_of_freedom[-1]:
            return False
        return bool(np.abs(self.of(summary.batches)).max(initial=0) > 0.5)

    def p_values(self, summary: Replicated | None) -> np.ndarray | None:
        """Test each row for any difference. Return None without replicates."""
        tested = self.replicated()
        if summary is None or not len(tested.target):
            return None
        return simes_p_values(tested._tests(summary))

    def _tests(self, summary: Replicated) -> np.ndarray:
        """Return parts x rows of p-values.

        The differences are split into the shapes in which whole cultures vary, and a rest. Each
        part has its own variance.
        """
        differences, errors, batches = self._differences(summary)
        standard = differences / errors
        strata, tests = Strata.of(summary, standard.shape[1]), []
        batch_degrees = max(summary.degrees_of_freedom[-1], 1)
        parts = zip(strata.shapes, strata.variances, strata.degrees_of_freedom, strict=True)
        # Against its own start, a trajectory's level is no difference.
        for shape, variance, degrees in list(parts)[self.from_start :]:
            offsets = summary.variances[-1] * np.square((shape / errors) @ batches.T).sum(1)
            # Satterthwaite's degrees of freedom for a sum of two estimates.
            total = variance + offsets
            joint = total**2 / (variance**2 / degrees + offsets**2 / batch_degrees)
            tests.append(fdtrc(1, joint, (standard @ shape) ** 2 / total))
        if rest := standard.shape[1] - len(strata.shapes):
            squares = np.square(standard - standard @ strata.shapes.T @ strata.shapes).sum(1)
            tests.append(fdtrc(rest, summary.degrees_of_freedom[0], squares / rest / strata.noise))
        return np.array(tests)

    def _differences(self, summary: Replicated) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the differences, their errors before a row's own factor, and the batches'."""
        means, sizes = summary.means, self.profiles.sizes
        if self.from_start:  # all share the start's noise, so take each time against their mean
            groups = np.append(self.reference[0], self.target)
            variances = np.interp(means[:, groups], *summary.trend) / sizes[groups]
            centre = np.average(means[:, groups], 1, 1 / variances, keepdims=True)
            batches = summary.batches[:, groups]
            batches = batches - batches.mean(1, keepdims=True)
            return means[:, groups] - centre, variances**0.5, batches
        middle = np.interp(means[:, self.target] - self.of(means) / 2, *summary.trend)
        ours, theirs = (
            np.maximum(np.interp(means[:, side], *summary.trend), middle) / sizes[side]
            for side in (self.target, self.reference)
        )
        if self.following is not None and self.fractions is not None:
            # Times that lean on the same samples share their noise. Between two samples, the
            # trajectory is a Brownian bridge whose steps are as large as the one that was seen.
            uses = np.bincount(self.reference)[self.reference]
            steps = np.square(means[:, self.following] - means[:, self.reference])
            bridge = self.fractions * (1 - self.fractions) * steps / summary.variances[0][:, None]
            theirs = uses * (theirs + bridge)
        return self.of(means), (ours + theirs) ** 0.5, self.of(summary.batches)


@dataclass(frozen=True)
class Strata:
    """How means vary over time: along a few orthonormal shapes, and in any other direction."""

    shapes: np.ndarray  # shapes x times
    variances: np.ndarray  # shapes x rows
    degrees_of_freedom: np.ndarray
    noise: np.ndarray

    @classmethod
    def of(cls, summary: Replicated, times: int) -> "Strata":
        cultures, degrees = summary.variances[1:-1].astype(float), summary.degrees_of_freedom[1:-1]
        count = int(np.clip(np.count_nonzero(degrees), 1, times))
        shapes = np.array([culture_shape(n, np.arange(times), times) for n in range(count)])
        # With fewer times than shapes, the other shapes are so much noise.
        noise = summary.variances[0] + cultures[count:].sum(0)
        degrees = np.where(degrees > 0, degrees, summary.degrees_of_freedom[0])[:count]
        return cls(shapes / times**0.5, noise + times * cultures[:count], degrees, noise)


def at_peak(differences: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of each row's largest difference, whatever its sign."""
    return np.arange(len(differences)), np.abs(differences).argmax(1)
