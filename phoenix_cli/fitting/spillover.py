"""Let measured perturbations teach the field what others do beyond its edges."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.core.components import principal_components
from phoenix_cli.design.arms import Grouping, number_rows
from phoenix_cli.dynamics.dynamics import DIRECTION, Dynamics, Spillover
from phoenix_cli.fitting.contrasts import changes, group_means
from phoenix_cli.verdict import FEWEST_PERTURBATIONS

PROGRAMMES = 32


def with_spillover(
    dynamics: Dynamics,
    states: Tensor,
    activities: Tensor,
    grouping: Grouping,
    regulators: np.ndarray,
) -> Dynamics:
    """Three things may carry over, each as far as it predicts one measured perturbation from the
    others: their mean change, the loss of what sets the arm apart, and the programmes that vary
    with the regulator's activity among samples of one treatment and time.
    """
    differences, compared = changes(states, grouping)
    single = [
        n for n in np.unique(grouping.arm[compared]) if len(grouping.arms[n].perturbations) == 1
    ]
    # Many knock-downs do nothing, so they teach only where there are too few knock-outs.
    complete = [n for n in single if grouping.arms[n].perturbations[0].mode != "kd"]
    single, field = complete if len(complete) >= FEWEST_PERTURBATIONS else single, dynamics.field
    if len(single) < FEWEST_PERTURBATIONS or field.activity is None:
        return dynamics
    perturbed = [grouping.arms[arm].perturbations[0] for arm in single]
    directions = states.new_tensor([DIRECTION[each.mode] for each in perturbed])
    measured = torch.stack(
        [differences[:, _last(grouping, grouping.arm == arm)].mean(1) for arm in single], 1
    )
    _, first, treatments = np.unique(grouping.treatments, return_index=True, return_inverse=True)
    own_treatment = np.array([treatments[grouping.arm == arm][0] for arm in single])

    def mean_change(among: np.ndarray) -> Tensor:
        """Per knock-out, from the measured ones that each column marks."""
        weights = states.new_tensor(among) * directions[:, None]
        return measured @ weights / weights.square().sum(0).clamp(min=1e-6)

    losses = _losses(states, grouping, treatments)
    covariation = _Covariation(states, activities, grouping)
    rows = np.searchsorted(regulators, [each.regulator for each in perturbed])
    # A perturbation's own samples must not help to predict it.
    varying = [
        covariation.loadings(row[None], ~np.isin(grouping.arm, np.array(single)[rows == row]))
        for row in rows
    ]
    features = [
        mean_change((own_treatment[:, None] == own_treatment) & (rows[:, None] != rows)),
        losses[:, own_treatment],
        covariation.programmes @ torch.cat(varying).T,
    ]
    counted = states.new_tensor(np.arange(len(states))[:, None] != regulators[rows])
    # A large change has a large error, too.
    counted *= (measured.square().mean(0) + 1e-12) ** -0.25
    shares = _shares(
        torch.stack(features, 2) * (counted * directions)[:, :, None], measured * counted
    )

    shared = (
        shares[0] * mean_change(own_treatment[:, None] == np.arange(len(first)))
        + shares[1] * losses
    )
    added = torch.cat([shared, covariation.programmes], 1).cpu().numpy()
    unmoved = np.pad(field.activity.responses, ((0, 0), (0, added.shape[1])))
    field = replace(
        field,
        responses=np.hstack([field.responses, added]),
        activity=replace(field.activity, responses=unmoved),
    )
    loadings = covariation.loadings(np.arange(len(regulators)), np.ones(len(treatments), bool))
    arms = tuple(replace(grouping.arms[arm], perturbations=()) for arm in grouping.arm[first])
    return replace(
        dynamics, field=field, spillover=Spillover(arms, shares[2] * loadings.cpu().numpy())
    )


def _last(grouping: Grouping, among: np.ndarray) -> np.ndarray:
    return among & (grouping.times == grouping.times[among].max(initial=0))


def _losses(states: Tensor, grouping: Grouping, treatments: np.ndarray) -> Tensor:
    """Return how the unperturbed treatments' mean differs from each one, at their last times."""
    ends = np.array(
        [
            _last(grouping, ~grouping.perturbed & (treatments == n))
            for n in range(treatments.max() + 1)
        ]
    )
    known = states.new_tensor(ends.any(1))
    means = states @ states.new_tensor(ends.T / np.maximum(ends.sum(1), 1))
    return (means.sum(1, keepdim=True) / known.sum().clamp(min=1) - means) * known


class _Covariation:
    def __init__(self, states: Tensor, activities: Tensor, grouping: Grouping) -> None:
        peers = number_rows(grouping.treatments, grouping.times)
        genes, self.activities = (
            each - group_means(each, peers)[0][:, peers] for each in (states, activities)
        )
        self.programmes, _ = principal_components(genes, PROGRAMMES)
        self.scores = genes.T @ self.programmes

    def loadings(self, regulators: np.ndarray, samples: np.ndarray) -> Tensor:
        """Return how the programmes change as each activity falls by its standard deviation."""
        activities = torch.nn.functional.normalize(
            self.activities[regulators][:, samples], dim=1, eps=1e-6
        )
        return -activities @ self.scores[samples] / max(samples.sum(), 1) ** 0.5


def _shares(features: Tensor, responses: Tensor) -> list[float]:
    """Regress with no negative weight, and shrink the sum by how much the perturbations disagree."""
    from scipy.optimize import nnls

    design, wanted = features.flatten(0, 1).cpu().numpy(), responses.flatten().cpu().numpy()
    weights = features.new_tensor(nnls(design, wanted)[0])
    fitted = features @ weights
    variance = (fitted * (responses - fitted)).sum(0).square().sum() / (
        fitted.square().sum() ** 2 + 1e-30
    )
    return (weights / (1 + variance)).tolist()
