"""Measure the parts of `Propagation` on the principal components. The folds give their weights.

    covariance_jk = (direct effects of j's fall) . v_k * lambda_k / (lambda_k + mean lambda)
    activity_jk   = -Cov(a_j, score_k) / sd(a_j), among samples of one treatment and time

v_k is a latent factor's loadings, and lambda_k the variance of its score.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from phoenix_cli.constants import COMPONENTS, FEWEST_PERTURBATIONS
from phoenix_cli.experiment.arms import Grouping, number_rows, rows_by
from phoenix_cli.inference.contrasts import changes_from_control, without_sources
from phoenix_cli.ode.dynamics import Dynamics
from phoenix_cli.ode.propagation import MODES, Propagation
from phoenix_cli.tensors.device import on_device
from phoenix_cli.tensors.linear_algebra import principal_components
from phoenix_cli.tensors.operations import group_means
from phoenix_cli.tensors.sparse import Sparse


def with_propagation(
    dynamics: Dynamics, states: Tensor, activities: Tensor, grouping: Grouping
) -> Dynamics:
    field, activity = dynamics.field, dynamics.field.activity
    made = {arm.perturbations for arm in grouping.arms} - {()}
    if activity is None or len(made) < FEWEST_PERTURBATIONS:
        return dynamics
    states, activities = (without_sources(each, grouping) for each in (states, activities))
    centred = states - states.mean(1, keepdim=True)
    latent_factors, deviations = principal_components(centred, COMPONENTS)
    scores = latent_factors.T @ centred

    # A latent factor that varies more than the average direction carries a change on in full.
    passed = deviations**2 / (deviations**2 + centred.square().sum() / centred.shape[1] ** 2)
    falls = states.new_tensor(activity.floor) - activities.mean(1)
    slopes = on_device(field.edge_slopes, states.device)
    direct = falls[:, None] * (slopes @ latent_factors.contiguous())
    peers = number_rows(grouping.treatments, grouping.times)
    within, own = (x - group_means(x, peers)[0][:, peers] for x in (scores, activities))
    varying = -normalize(own, dim=1, eps=1e-6) @ within.T / len(peers) ** 0.5
    of_regulators = torch.stack([direct * passed, varying], 1).cpu().numpy()

    # The latent factors become features that move the genes alone.
    responses = np.hstack([field.responses, latent_factors.cpu().numpy()])
    padding = (0, 0), (0, latent_factors.shape[1])
    activity = replace(activity, responses=np.pad(activity.responses, padding))
    if (landscape := field.landscape) is not None:
        landscape = replace(landscape, responses=np.pad(landscape.responses, padding))
    field = replace(field, responses=responses, activity=activity, landscape=landscape)
    of_treatments, onsets = _of_treatments(scores, grouping)
    treatments = tuple(grouping.arms[arm] for arm in grouping.treatment_arms)
    propagation = Propagation.unweighted(treatments, onsets, of_regulators, of_treatments)
    if grouping.end_points:  # at other times, what edges leave is mostly their delay
        carried = falls[:, None] * _carried(slopes, own, within, latent_factors)
        propagation = replace(propagation, carried=carried.cpu().numpy())
    return replace(dynamics, field=field, propagation=propagation)


def _carried(slopes: Sparse, activities: Tensor, scores: Tensor, latent_factors: Tensor) -> Tensor:
    """Regress what the edges leave of the latent factors' `scores` on what they explain.

    Both are deviations from like samples. Return its forecast for a unit of each activity.
    """
    along = slopes.transposed @ activities.contiguous()
    along = pad(along, (0, 0, 0, len(latent_factors) - len(along)))
    gram = along.T @ along
    gram.diagonal().add_(gram.trace() / len(gram) + 1e-12)
    return (slopes @ along) @ torch.linalg.solve(gram, scores.T - along.T @ latent_factors)


def _of_treatments(scores: Tensor, grouping: Grouping) -> tuple[np.ndarray, np.ndarray]:
    """Return the treatments' parts, and each mode's onset."""
    differences, compared = changes_from_control(scores, grouping)
    treatments = grouping.treatments
    members = [np.flatnonzero(treatments == arm) for arm in grouping.treatment_arms]
    parts = np.zeros((len(members) + 1, len(MODES), 2, len(scores)), np.float32)
    ends = [_last(rows[~grouping.perturbed[rows]], grouping) for rows in members]
    levels = {n: scores[:, end].mean(1).cpu().numpy() for n, end in enumerate(ends) if len(end)}
    for number, level in levels.items():
        parts[number, :, 1] = np.mean(list(levels.values()), 0) - level

    times = np.nan_to_num(grouping.times, posinf=1)
    onsets = np.full(len(MODES), times.max(), float)
    for column, mode in enumerate(MODES):
        alone = [[each.mode for each in arm.perturbations] == [mode] for arm in grouping.arms]
        samples = np.flatnonzero(compared & np.array(alone)[grouping.arm] & (times > 0))
        if not len(samples):
            continue
        ends = [_last(samples[rows], grouping) for rows in rows_by(grouping.arm[samples])]
        measured = torch.stack([differences[:, end].mean(1) for end in ends]).cpu().numpy()
        firsts = [end[0] for end in ends]
        # The mean over all treatments counts as one more perturbation in each.
        own = treatments[firsts] == np.append(grouping.treatment_arms, -1)[:, None]
        parts[:, column, 0] = (own @ measured + measured.mean(0)) / (own.sum(1)[:, None] + 1)
        onsets[column] = np.median(times[firsts])
    return parts, onsets


def _last(rows: np.ndarray, grouping: Grouping) -> np.ndarray:
    return rows[grouping.times[rows] == grouping.times[rows].max(initial=0)]
