"""How much of a start's deviation from its arm's trajectory lasts, fades, or was noise.

    later deviation_g = (lasting_g + fading_g * exp(-rate_g t)) * deviation_g + error

It is a ridge regression for each gene, centred on the estimate from all genes together.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.constants import HORIZON, PRIOR_COUNT, SOME_SAMPLES
from phoenix_cli.experiment.arms import Grouping
from phoenix_cli.ode.dynamics import StartShrinkage
from phoenix_cli.ode.forecaster import Forecaster
from phoenix_cli.tensors.device import evenly_spaced, on_host
from phoenix_cli.tensors.operations import group_means

SHARE_VARIANCE = 1 / 12  # between genes, as if a share were uniform


def first_shrinkage(
    states: Tensor, unexplained: Tensor, noise: Tensor, grouping: Grouping
) -> StartShrinkage:
    """Take all of a deviation that is not white noise for the state."""
    first = grouping.times == grouping.times.min()
    enough = first.sum() > PRIOR_COUNT * (len(set(grouping.groups[first])) + 2)
    chosen = first if enough else np.ones_like(first)
    groups = np.unique(grouping.groups[chosen], return_inverse=True)[1]
    means, sizes = group_means(states[:, chosen], groups)
    degrees_of_freedom = len(groups) - len(sizes)
    if degrees_of_freedom > 2:
        variances = (states[:, chosen] - means[:, groups]).square().sum(1) / degrees_of_freedom
    else:
        variances = unexplained.square().mean(1)
    variances = torch.maximum(variances, noise)
    usual = variances.lerp(variances.median(), PRIOR_COUNT / (len(groups) + PRIOR_COUNT)).sqrt()
    return on_host(StartShrinkage(0 * usual, 1 - noise / variances, usual + 1e-4))


def refined_shrinkage(
    forecaster: Forecaster, states: Tensor, errors: Tensor, grouping: Grouping
) -> StartShrinkage:
    """Regress the errors of forecasts on their starts' deviations, pooling the genes."""
    shrinkage, rates = forecaster.shrinkage, forecaster.field.rate
    assert shrinkage is not None
    origins = window_starts(grouping)
    later = np.flatnonzero(origins >= 0)
    if not len(later):
        return on_host(shrinkage)
    origins, arms = origins[later], grouping.arms_of(later)
    waits = grouping.times[later] - grouping.times[origins]
    errors, deviations = errors[:, later], forecaster.deviations(states[:, origins], arms)
    kept = torch.exp(-rates[:, None] * states.new_tensor(waits))
    responses = errors + shrinkage.fading[:, None] * deviations * kept
    # The errors of one window go together, and count for about two samples.
    weights = states.new_tensor(np.minimum(1, 2 / np.bincount(origins)[origins]))
    weights = weights / (errors.square().mean(1, keepdim=True) + 1e-8)
    features = torch.stack([deviations, deviations * kept], 1)
    grams = (features * weights[:, None]) @ features.mT
    matches = (features * (weights * responses)[:, None]).sum(2)
    means = torch.stack([0 * shrinkage.fading, shrinkage.fading], 1)
    precision = torch.eye(2, device=states.device) / SHARE_VARIANCE
    pulls = matches - (grams @ means[:, :, None])[:, :, 0]
    means += torch.linalg.solve(grams.sum(0) + precision, pulls.sum(0))
    shares = torch.linalg.solve(grams + precision, matches + means / SHARE_VARIANCE)
    lasting, fading = shares.clamp(0, 1).T
    return on_host(replace(shrinkage, lasting=lasting, fading=torch.minimum(fading, 1 - lasting)))


def window_starts(
    grouping: Grouping, window: int = HORIZON, most: int = SOME_SAMPLES // 2
) -> np.ndarray:
    """Return the sample that each one is forecast from, or -1."""
    origins, steps = np.full(len(grouping.times), -1), np.zeros(len(grouping.times), int)
    for sample in np.argsort(grouping.times, kind="stable"):
        if (before := grouping.previous[sample]) >= 0:
            origins[sample] = origins[before] if steps[before] % window else before
            steps[sample] = steps[before] + 1
    used = np.unique(origins[origins >= 0])
    return np.where(np.isin(origins, evenly_spaced(used, most)), origins, -1)
