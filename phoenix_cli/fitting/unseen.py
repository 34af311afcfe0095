"""Predict perturbations that a fit never saw."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.dynamics.forecaster import Forecaster
from phoenix_cli.dynamics.series import forecast_samples
from phoenix_cli.fitting import contrasts
from phoenix_cli.fitting.baselines import Baselines
from phoenix_cli.verdict import Unseen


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
    parts = torch.stack([perturbed - plain - shared, shared, measured, usual])
    for perturbations in dict.fromkeys(arm.perturbations for arm in arms):
        columns = [n for n, arm in enumerate(arms) if arm.perturbations == perturbations]
        genes = np.setdiff1d(np.arange(len(states)), [each.regulator for each in perturbations])
        covariances = parts[:, :, columns].mean(2)[:, genes].cov().cpu().numpy()
        scores.append(Unseen(covariances, all(each.mode != "kd" for each in perturbations)))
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
