"""Cross-validation of perturbations: predict whole ones that a fold model never saw."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.experiment.arms import Arm, Grouping, rows_by
from phoenix_cli.genes.prior import Prior
from phoenix_cli.inference.contrasts import changes_from_control, without_sources
from phoenix_cli.ode.forecaster import Forecaster, forecast_samples
from phoenix_cli.ode.propagation import FIRST_WEIGHTS, MODES
from phoenix_cli.validation.baselines import Baselines, prior_changes
from phoenix_cli.validation.stacking import HeldOutPerturbation


def score_perturbations(
    forecaster: Forecaster,
    prior: Prior | None,
    states: Tensor,
    grouping: Grouping,
    held_out: np.ndarray,
    unseen: np.ndarray,
) -> tuple[HeldOutPerturbation, ...]:
    """`states` are all samples' x. The masks mark the fold, and perturbations held out whole."""
    samples = np.flatnonzero(held_out & unseen & (grouping.times > 0))
    if not len(samples):
        return ()
    # The fold's controls may come from one batch, and its perturbations from all.
    states = without_sources(states, grouping)
    baselines = Baselines(states, grouping, ~held_out)
    arms, times = grouping.arms_of(samples), grouping.times[samples]
    both = arms + [replace(arm, perturbations=()) for arm in arms]
    origins = np.full(len(both), -1)
    forecasts = forecast_samples(forecaster, states, both, origins, np.tile(times, 2))
    perturbed, plain = forecasts.chunk(2, 1)
    # The others' mean change is of those of the same treatment and time, as far as there are any.
    others = np.flatnonzero(baselines.training & grouping.perturbed)
    same_treatment = grouping.treatments[others, None] == grouping.treatments[samples]
    weights = same_treatment * (1e-3 + (grouping.times[others, None] == times)) + 1e-6
    weights /= np.maximum(weights.sum(0), 1e-9)
    usual = _changes(baselines, others, baselines.training)[0] @ states.new_tensor(weights)
    measured, shared_control = _changes(baselines, samples, ~baselines.training)
    to_mean = states[:, baselines.training].mean(1, keepdim=True) - (states[:, samples] - measured)
    rows, scores = torch.stack([perturbed - plain, measured, usual, to_mean]), []
    for perturbations in dict.fromkeys(arm.perturbations for arm in arms):
        own = np.flatnonzero([arm.perturbations == perturbations for arm in arms])
        covariances, treatments = [], []
        # A perturbation is one unit, in however many treatments it was made.
        for alike in rows_by(grouping.treatments[samples[own]]):
            columns = own[alike]
            arm, means = arms[columns[0]], rows[:, :, columns].mean(2)
            means[-1] *= shared_control[columns].any()
            covariances.append(_covariances(forecaster, prior, arm, times[columns], means))
            treatments.append(forecaster.dynamics.propagation_row(arm))
        mode = MODES.index(perturbations[0].mode)
        scores.append(HeldOutPerturbation(np.stack(covariances), tuple(treatments), mode))
    return tuple(scores)


def _covariances(
    forecaster: Forecaster, prior: Prior | None, arm: Arm, times: np.ndarray, means: Tensor
) -> np.ndarray:
    """Return those of the ROWS of `stacking`, over genes. The arm's samples have these times.

    `means` has the predicted change, the measured one, the others' and the regression to the mean.
    """
    (predicted, measured, others, to_mean), made = means, arm.perturbations
    parts = forecaster.dynamics.propagation_parts(arm, made, forecaster.places, times)
    loadings, responses = means.new_tensor(parts.mean(0)), forecaster.field.responses
    propagation = loadings @ responses[:, responses.shape[1] - loadings.shape[1] :].T
    edges = predicted - means.new_tensor(FIRST_WEIGHTS[1:]) @ propagation
    listed = np.zeros(len(edges)) if prior is None else prior_changes(prior, made, len(edges))
    rows = torch.vstack([edges, propagation, measured, others, means.new_tensor(listed), to_mean])
    genes = np.setdiff1d(np.arange(len(edges)), [each.regulator for each in made])
    return rows[:, genes].cov().cpu().numpy()


def _changes(baselines: Baselines, rows: np.ndarray, among: np.ndarray) -> tuple[Tensor, Tensor]:
    """Return changes from the controls `among` these, and which took the training ones instead."""
    grouping, states = baselines.grouping, baselines.states
    subset = grouping.take(np.flatnonzero(among))
    differences, compared = changes_from_control(states[:, among], subset)
    places = np.cumsum(among)[rows] - 1
    otherwise = states[:, rows] - baselines.time_mean(rows, grouping.times[rows], plain=True)
    has_control = torch.from_numpy(compared[places]).to(states.device)
    return torch.where(has_control, differences[:, places], otherwise), ~has_control
