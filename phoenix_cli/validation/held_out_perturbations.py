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
    perturbed, plain = forecast_samples(
        forecaster, states, both, np.full(len(both), -1), np.tile(times, 2)
    ).chunk(2, 1)
    others = np.flatnonzero(baselines.training & grouping.perturbed)
    alike = (grouping.treatments[others, None] == grouping.treatments[samples]) * (
        1e-3 + (grouping.times[others, None] == times)
    ) + 1e-6
    usual = _changes(baselines, others, baselines.training)[0] @ states.new_tensor(
        alike / np.maximum(alike.sum(0), 1e-9)
    )
    measured, shared_control = _changes(baselines, samples, ~baselines.training)
    to_mean = states[:, baselines.training].mean(1, keepdim=True) - (states[:, samples] - measured)
    rows, scores = torch.stack([perturbed - plain, measured, usual, to_mean]), []
    for perturbations in dict.fromkeys(arm.perturbations for arm in arms):
        own = np.flatnonzero([arm.perturbations == perturbations for arm in arms])
        found = []
        for alike in rows_by(grouping.treatments[samples[own]]):
            columns = own[alike]
            means = rows[:, :, columns].mean(2)
            means[-1] *= shared_control[columns].any()
            found.append(_unseen_of(forecaster, prior, arms[columns[0]], times[columns], means))
        # A perturbation is one unit, in however many treatments it was made.
        covariances = np.concatenate([each.covariances for each in found])
        scores.append(
            HeldOutPerturbation(covariances, tuple(x.treatments[0] for x in found), found[0].mode)
        )
    return tuple(scores)


def _unseen_of(
    forecaster: Forecaster, prior: Prior | None, arm: Arm, times: np.ndarray, means: Tensor
) -> HeldOutPerturbation:
    """The arm's samples have these times.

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
    kind = (forecaster.dynamics.propagation_row(arm),), MODES.index(made[0].mode)
    return HeldOutPerturbation(rows[:, genes].cov().cpu().numpy()[None], *kind)


def _changes(baselines: Baselines, rows: np.ndarray, among: np.ndarray) -> tuple[Tensor, Tensor]:
    """Return them, and which had no control `among` these samples and took the training ones."""
    grouping, states = baselines.grouping, baselines.states
    differences, compared = changes_from_control(
        states[:, among], grouping.take(np.flatnonzero(among))
    )
    places = np.cumsum(among)[rows] - 1
    otherwise = states[:, rows] - baselines.time_mean(rows, grouping.times[rows], plain=True)
    has_control = torch.from_numpy(compared[places]).to(states.device)
    return torch.where(has_control, differences[:, places], otherwise), ~has_control
