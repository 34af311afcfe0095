"""Let measured perturbations teach the field what others do beyond its edges."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.core.components import principal_components
from phoenix_cli.design.arms import Grouping
from phoenix_cli.dynamics.dynamics import DIRECTION, Dynamics, Spillover
from phoenix_cli.dynamics.forecaster import Forecaster
from phoenix_cli.dynamics.series import forecast_samples
from phoenix_cli.fitting.contrasts import changes, group_means
from phoenix_cli.verdict import FEWEST_PERTURBATIONS

PROGRAMMES = 16


def with_spillover(
    forecaster: Forecaster,
    states: Tensor,
    activities: Tensor,
    grouping: Grouping,
    regulators: np.ndarray,
) -> Dynamics:
    """Two things may carry over: what all perturbations have in common, and the programmes that
    vary with a regulator among replicates. Each counts as far as it explains the measured ones.
    """
    dynamics, field = forecaster.dynamics, forecaster.dynamics.field
    differences, compared = changes(states, grouping)
    last = {
        arm: grouping.times[grouping.arm == arm].max() for arm in np.unique(grouping.arm[compared])
    }
    single = [arm for arm in last if len(grouping.arms[arm].perturbations) == 1]
    if len(single) < FEWEST_PERTURBATIONS or field.activity is None:
        return dynamics
    arms, times = [grouping.arms[arm] for arm in single], np.array([last[arm] for arm in single])
    measured = torch.stack(
        [
            differences[:, (grouping.arm == arm) & (grouping.times == last[arm])].mean(1)
            for arm in single
        ],
        1,
    )
    wired = replace(
        dynamics,
        shifts=(),
        starts=dynamics.starts,
        start_of_arm=tuple(
            dynamics.start_of_arm[forecaster.nearest(replace(arm, perturbations=()))]
            for arm in grouping.arms
        ),
    )
    by_edges = Forecaster(wired, grouping.arms, regulators, states.device)
    both = forecast_samples(
        by_edges,
        states,
        arms + [replace(arm, perturbations=()) for arm in arms],
        np.full(2 * len(arms), -1),
        np.tile(times, 2),
    )
    missed = measured - both[:, : len(arms)] + both[:, len(arms) :]

    kinds = [(arm.treatment(dynamics.course.own_effect), arm.perturbations[0].mode) for arm in arms]
    others = np.array([[a == b for b in kinds] for a in kinds]) & ~np.eye(len(kinds), dtype=bool)
    common = missed @ states.new_tensor(others / np.maximum(others.sum(0), 1))
    programmes, loadings = _covariation(states, activities, grouping, forecaster)
    perturbed = [arm.perturbations[0] for arm in arms]
    rows = np.searchsorted(regulators, [each.regulator for each in perturbed])
    varying = programmes @ (
        loadings[rows].T * states.new_tensor([DIRECTION[each.mode] for each in perturbed])
    )
    counted = states.new_tensor(
        np.arange(len(states))[:, None] != [each.regulator for each in perturbed]
    )
    counted *= (measured.square().mean(0) + 1e-12) ** -0.25
    shares = _shares(torch.stack([common, varying], 2) * counted[:, :, None], missed * counted)
    field = replace(
        field,
        responses=np.hstack([field.responses, programmes.cpu().numpy()]),
        activity=replace(
            field.activity,
            responses=np.pad(field.activity.responses, ((0, 0), (0, programmes.shape[1]))),
        ),
    )
    return replace(
        dynamics, field=field, spillover=Spillover(shares[0], shares[1] * loadings.cpu().numpy())
    )


def _covariation(
    states: Tensor, activities: Tensor, grouping: Grouping, forecaster: Forecaster
) -> tuple[Tensor, Tensor]:
    """Return the programmes in which replicates differ, and their change as each activity falls to its floor."""
    assert forecaster.field.activity is not None
    own = forecaster.field.activity.genes
    groups = grouping.groups
    genes, regulators = (
        each - group_means(each, groups)[0][:, groups] for each in (states, activities)
    )
    programmes, _ = principal_components(genes, PROGRAMMES)
    squares = regulators.square().sum(1, keepdim=True)
    slopes = regulators @ (programmes.T @ genes).T / (squares + squares.median() + 1e-12)
    return programmes, slopes * (forecaster.field.activity.floor - activities.mean(1))[:, None]


def _shares(features: Tensor, responses: Tensor) -> list[float]:
    """Regress with weights from 0 to 1, each shrunk by how much the perturbations disagree on it."""
    grams, matches = (
        torch.einsum("gpa,gpb->pab", features, features).double(),
        torch.einsum("gpa,gp->pa", features, responses).double(),
    )
    inverse = torch.linalg.inv(grams.sum(0) + 1e-9 * torch.eye(2, device=grams.device))
    weights = inverse @ matches.sum(0)
    variances = ((matches - grams @ weights) @ inverse).square().sum(0)
    return (
        (weights * weights.square() / (weights.square() + variances + 1e-18)).clamp(0, 1).tolist()
    )
