"""What each sample remembers of its regulators' past, as a linear map on the samples.

    y(t) = integral of r exp(-r * age) u(t - age) over all ages, which solves dy/dt = r (u - y)

The production u is known at the samples only. Between two, it moves early and then levels off, as
after any step. A sample with no earlier one of its own borrows the mean trajectory of the
unperturbed samples of its treatment, and is taken to have differed from it all along.
"""

import math

import numpy as np

from phoenix_cli.constants import SETTLING, SOME_SAMPLES
from phoenix_cli.experiment.arms import Grouping


def delay_filters(grouping: Grouping, rates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the filters, rates x samples x samples, and the share of each that a start makes up.

    The filters take every culture to be at rest when it is first sampled.
    """
    times, previous, count = grouping.times, grouping.previous, len(grouping.times)
    filters, kept = np.zeros((len(rates), count, count)), np.ones((len(rates), count))
    own, treatments = np.eye(count), grouping.treatments
    plain = ~grouping.perturbed & np.isfinite(times)
    for sample in np.argsort(times, kind="stable"):
        before = previous[sample]
        if before < 0:
            alike = plain & (grouping.shared | (treatments == treatments[sample]))
            if not (alike & (times == 0)).any():
                alike |= plain & (times == 0)
            filters[:, sample] = _borrowed(rates, times, alike, times[sample], own[sample])
            continue
        weights = _weights(rates, times[sample] - times[before])
        filters[:, sample] = _advance(weights, filters[:, before], own[before], own[sample])
        kept[:, sample] = weights[0, :, 0] * kept[:, before]
    return filters, kept * grouping.followed


def culture_kernels(grouping: Grouping) -> list[np.ndarray]:
    """Return the ways in which an activity differs from its arm's: briefly, lastingly, by drift."""
    times = np.nan_to_num(grouping.times, posinf=0)
    near = np.exp(-np.abs(times[:, None] - times) / max(1, times.max()) ** 0.5)
    culture, series = (each[:, None] == each for each in (grouping.roots, grouping.series))
    return [np.eye(len(times)), culture, series * near]


def block_order(grouping: Grouping) -> list[np.ndarray]:
    """Deal whole cultures into blocks that each see every arm. A very long series is cut."""
    count = len(grouping.times)
    if count <= SOME_SAMPLES:
        return [np.arange(count)]
    roots, size = grouping.roots, SOME_SAMPLES // 4
    firsts = np.unique(roots)
    groups = grouping.groups[firsts]
    turns = np.empty(count)
    for group in np.unique(groups):
        members = firsts[groups == group]
        turns[members] = (np.arange(len(members)) + 0.5) / len(members)
    order = np.lexsort((grouping.times, roots, turns[roots]))
    wanted = np.linspace(0, count, math.ceil(count / size) + 1)[1:-1].astype(int)
    breaks = np.flatnonzero(np.diff(roots[order], prepend=-1))
    nearest = breaks[np.abs(breaks - wanted[:, None]).argmin(1)]
    return np.split(order, np.where(np.abs(nearest - wanted) < size // 3, nearest, wanted))


def _borrowed(
    rates: np.ndarray, times: np.ndarray, alike: np.ndarray, time: float, own: np.ndarray
) -> np.ndarray:
    """Return the filters of the sample that `own` marks, from the means of those `alike`."""
    earlier = np.unique(times[alike & (times < time)])
    if np.isinf(time) or not len(earlier):
        return own
    grid = np.append(earlier, time)
    at = alike & (times == grid[:, None])
    means = np.where(at.any(1)[:, None], at / np.maximum(at.sum(1), 1)[:, None], own)
    filtered = means[0]
    for step, duration in enumerate(np.diff(grid)):
        filtered = _advance(_weights(rates, duration), filtered, *means[step : step + 2])
    return filtered + own - means[-1]


def _weights(rates: np.ndarray, duration: float) -> np.ndarray:
    """Return the weights of the earlier state, and of production at the interval's two ends."""
    decay, settling = rates * duration, SETTLING * duration
    kept = np.exp(-decay)
    gap = np.maximum(np.abs(decay - settling), 1e-9)
    overlap = decay * np.exp(-np.minimum(decay, settling)) * -np.expm1(-gap) / gap
    end = (1 - kept - overlap) / -np.expm1(-settling)
    return np.stack([kept, 1 - kept - end, end])[:, :, None]


def _advance(weights: np.ndarray, *terms: np.ndarray) -> np.ndarray:
    return weights[0] * terms[0] + weights[1] * terms[1] + weights[2] * terms[2]
