"""Predict perturbations that a fit never saw, and learn how far such predictions hold."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.dynamics.dynamics import Dynamics
from phoenix_cli.dynamics.forecaster import Forecaster
from phoenix_cli.dynamics.series import forecast_samples
from phoenix_cli.fitting import contrasts
from phoenix_cli.fitting.baselines import Baselines
from phoenix_cli.verdict import FEWEST_PERTURBATIONS, Unseen

SHARE_DEVIATION = 0.5  # around 1, before any perturbation has been held out
LEAST_REACH = 0.2  # a knock-out always shows in its probable targets


def score_unseen(
    forecaster: Forecaster, baselines: Baselines, samples: np.ndarray
) -> tuple[Unseen, ...]:
    grouping, states, dynamics = baselines.grouping, baselines.states, forecaster.dynamics
    if not len(samples):
        return ()
    arms, times = [grouping.arms[arm] for arm in grouping.arm[samples]], grouping.times[samples]
    both = arms + [replace(arm, perturbations=()) for arm in arms]
    perturbed, plain = forecast_samples(
        forecaster, states, both, np.full(len(both), -1), np.tile(times, 2)
    ).chunk(2, 1)
    features = [
        dynamics.shifted(arm, arm.perturbations, forecaster.places, time[None])
        for arm, time in zip(arms, times, strict=True)
    ]
    shared = forecaster.field.responses[:, dynamics.course.size :] @ states.new_tensor(
        np.vstack(features).T
    )
    others = np.flatnonzero(baselines.training & grouping.perturbed)
    alike = (grouping.treatments[others, None] == grouping.treatments[samples]) * (
        1e-3 + (grouping.times[others, None] == times)
    ) + 1e-6
    usual = _changes(baselines, others, baselines.training) @ states.new_tensor(
        alike / np.maximum(alike.sum(0), 1e-9)
    )
    measured, scores = _changes(baselines, samples, ~baselines.training), []
    parts = torch.stack([measured, perturbed - plain, usual, perturbed - plain - shared, shared])
    for perturbations in dict.fromkeys(arm.perturbations for arm in arms):
        columns = np.array([arm.perturbations == perturbations for arm in arms])
        genes = ~np.isin(np.arange(len(states)), [each.regulator for each in perturbations])
        own = parts[:, :, columns][:, genes]
        model_r, others_r = own[:3].mean(2).corrcoef()[0, 1:].nan_to_num().tolist()
        compared = own[[3, 4, 0]].flatten(1)
        products = (compared @ compared.T / compared.shape[1]).cpu().numpy()
        # How much a knock-down leaves is not known until it is measured.
        complete = all(each.mode != "kd" for each in perturbations)
        scores.append(Unseen(model_r, others_r, products * complete))
    return tuple(scores)


def _changes(baselines: Baselines, rows: np.ndarray, among: np.ndarray) -> Tensor:
    """The two sides get their own controls, or the controls' noise would pass for agreement."""
    grouping, states = baselines.grouping, baselines.states
    differences, compared = contrasts.changes(
        states[:, among], grouping.take(np.flatnonzero(among))
    )
    places = np.cumsum(among)[rows] - 1
    otherwise = states[:, rows] - baselines.time_mean(rows, grouping.times[rows], plain=True)
    has_control = torch.from_numpy(compared[places]).to(states.device)
    return torch.where(has_control, differences[:, places], otherwise)


def with_shares(dynamics: Dynamics, unseen: Sequence[Unseen]) -> Dynamics:
    """Scale what the edges and the spillover predict by what each got right out of fold."""
    products = np.array([each.products for each in unseen if each.products[2, 2] > 0], np.float64)
    if dynamics.spillover is None or len(products) < FEWEST_PERTURBATIONS:
        return dynamics
    products /= np.sqrt(products[:, 2:, 2:])  # a large change has a large error, too
    grams, matches = products[:, :2, :2], products[:, :2, 2]
    inverse = np.linalg.pinv(grams.sum(0))
    shares = inverse @ matches.sum(0)
    variances = np.square((matches - grams @ shares) @ inverse).sum(0)
    known = (grams.sum(0).diagonal() > 0) / (1 + variances / SHARE_DEVIATION**2)
    reach, strength = np.clip(1 + known * (shares - 1), [LEAST_REACH, 0], [1, 2]).tolist()
    return replace(dynamics, spillover=replace(dynamics.spillover, reach=reach, strength=strength))
