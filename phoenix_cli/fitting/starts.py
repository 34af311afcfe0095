"""Learn how much of a start's deviation from its arm's course lasts, fades, or was noise."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.design.arms import Grouping
from phoenix_cli.dynamics.dynamics import StartReading
from phoenix_cli.dynamics.forecaster import Forecaster
from phoenix_cli.fitting.contrasts import group_means

WINDOW = 8  # a longer series is cut, so that it gives several starts
MOST_STARTS = 96
GENES_PER_KIND = 200
MOST_KINDS = 12
DRIFTS = (0.0, 0.05, 0.15, 0.4)
SHARE_VARIANCE = 0.05  # between genes of one kind


def first_reading(
    states: Tensor, unexplained: Tensor, noise: Tensor, grouping: Grouping
) -> StartReading:
    """Take all of a deviation that is not white noise for the state."""
    first = grouping.times == grouping.times.min()
    chosen = (
        first if first.sum() > 3 * len(set(grouping.groups[first])) + 6 else np.ones_like(first)
    )
    groups = np.unique(grouping.groups[chosen], return_inverse=True)[1]
    means, sizes = group_means(states[:, chosen], groups)
    freedom = len(groups) - len(sizes)
    squares = (states[:, chosen] - means[:, groups]).square().sum(1)
    variances = squares / freedom if freedom > 2 else unexplained.square().mean(1)
    variances = torch.maximum(variances, noise)
    usual = (variances + 0.2 * variances.median()).sqrt()
    parts = 0 * usual, 1 - noise / variances, usual + 1e-4
    lasting, fading, deviations = (part.cpu().numpy() for part in parts)
    return StartReading(lasting, fading, deviations)


def refined_reading(
    forecaster: Forecaster, states: Tensor, errors: Tensor, grouping: Grouping
) -> StartReading:
    """Regress the errors of forecasts on their starts' deviations, pooling genes that are alike."""
    reading, rates = forecaster.reading, forecaster.field.rate
    assert reading is not None and forecaster.dynamics.reading is not None
    origins = window_starts(grouping)
    later = np.flatnonzero(origins >= 0)
    if not len(later):
        return forecaster.dynamics.reading
    origins, arms = origins[later], [grouping.arms[arm] for arm in grouping.arm[later]]
    waits = grouping.times[later] - grouping.times[origins]
    errors, deviations = errors[:, later], forecaster.deviations(states[:, origins], arms)
    kept = torch.exp(-rates[:, None] * states.new_tensor(waits))
    responses = errors + reading.fading[:, None] * deviations * kept
    # The errors of one window go together, and count for about two samples.
    weights = states.new_tensor(np.minimum(1, 2 / np.bincount(origins)[origins]))
    weights = weights / (errors.square().mean(1, keepdim=True) + 1e-8)

    def products(drift: float) -> tuple[Tensor, Tensor]:
        features = torch.stack(
            [deviations * states.new_tensor(np.exp(-drift * waits)), deviations * kept], 1
        )
        return (features * weights[:, None]) @ features.mT, (
            features * (weights * responses)[:, None]
        ).sum(2)

    def explained(grams: Tensor, matches: Tensor) -> float:
        pooled = grams.sum(0) + torch.eye(2, device=grams.device)
        return float(matches.sum(0) @ torch.linalg.solve(pooled, matches.sum(0)))

    drift = max(DRIFTS, key=lambda drift: explained(*products(drift)))
    grams, matches = products(drift)
    kinds = min(MOST_KINDS, -(-len(states) // GENES_PER_KIND))
    kind = reading.fading.argsort(stable=True).argsort() * kinds // len(states)
    means = torch.stack([0 * reading.fading, reading.fading], 1)
    precision = torch.eye(2, device=states.device) / SHARE_VARIANCE
    pulls = matches - (grams @ means[:, :, None])[:, :, 0]
    pooled = grams.new_zeros(kinds, 2, 2).index_add_(0, kind, grams) + precision
    means += torch.linalg.solve(pooled, pulls.new_zeros(kinds, 2).index_add_(0, kind, pulls))[kind]
    lasting, fading = (
        torch.linalg.solve(grams + precision, matches + means / SHARE_VARIANCE).clamp(0, 1).T
    )
    shares = lasting, torch.minimum(fading, 1 - lasting)
    return replace(
        forecaster.dynamics.reading,
        lasting=shares[0].cpu().numpy(),
        fading=shares[1].cpu().numpy(),
        drift=drift,
    )


def window_starts(grouping: Grouping, window: int = WINDOW, most: int = MOST_STARTS) -> np.ndarray:
    """Return the sample that each one is forecast from, or -1."""
    origins, steps = np.full(len(grouping.times), -1), np.zeros(len(grouping.times), int)
    for sample in np.argsort(grouping.times, kind="stable"):
        if (before := grouping.previous[sample]) >= 0:
            restart = steps[before] % window == 0
            origins[sample], steps[sample] = (
                before if restart else origins[before],
                steps[before] + 1,
            )
    used = np.unique(origins[origins >= 0])
    return np.where(np.isin(origins, used[:: -(-len(used) // most) or 1]), origins, -1)
