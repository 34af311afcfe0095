"""Let measured perturbations teach the field what others do beyond its edges."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.core.components import principal_components
from phoenix_cli.design.arms import Grouping, number_rows
from phoenix_cli.dynamics.dynamics import Carryover, Dynamics, Spillover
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
    """Three things may carry over among the perturbations of one mode in one treatment, each as far
    as it predicts one of them from the others: their mean change, the loss of what sets the
    treatment apart, and the programmes that vary with the regulator among samples that are alike.
    """
    differences, compared = changes(states, grouping)
    found = defaultdict(list)
    for arm in np.unique(grouping.arm[compared]):
        if len(made := grouping.arms[arm].perturbations) == 1:
            found[grouping.treatments[grouping.arm == arm][0], made[0].mode].append(arm)
    kinds = {kind: arms for kind, arms in found.items() if len(arms) >= FEWEST_PERTURBATIONS}
    field = dynamics.field
    if not kinds or field.activity is None:
        return dynamics
    covariation, shared, taught = _Covariation(states, activities, grouping), [], []
    for (treatment, mode), arms in kinds.items():
        perturbed = np.array([grouping.arms[arm].perturbations[0].regulator for arm in arms])
        ends = [_last(grouping, grouping.arm == arm) for arm in arms]
        measured = torch.stack([differences[:, end].mean(1) for end in ends], 1)
        loss, direction = _loss(states, grouping, treatment), -1 if mode == "oe" else 1
        # A perturbation's own samples must not help to predict it.
        varying = [
            covariation.loadings(np.searchsorted(regulators, [own]), ~_perturbed_in(grouping, own))
            for own in perturbed
        ]
        features = [
            (measured.sum(1, keepdim=True) - measured) / (len(arms) - 1),
            loss[:, None].expand_as(measured),
            direction * covariation.programmes @ torch.cat(varying).T,
        ]
        counted = states.new_tensor(np.arange(len(states))[:, None] != perturbed)
        # Every change holds the same controls' error, and so do the first two features. These
        # rows take out the agreement that it makes.
        controls = states[
            :, _last(grouping, ~grouping.perturbed & (grouping.treatments == treatment))
        ]
        count = controls.shape[1]
        error = (controls - controls.mean(1, keepdim=True)).square().sum() / max(
            count * (count - 1), 1
        )
        errors = error.sqrt().expand(1, len(arms))
        design = torch.stack(features, 2) * counted[:, :, None]
        design = torch.cat([design, errors[:, :, None] * errors.new_tensor([1, 1, 0])])
        shares = _shares(design, torch.cat([measured * counted, -errors]))
        shared.append(shares[0] * measured.mean(1) + shares[1] * loss)
        last = float(np.median([grouping.times[end][0] for end in ends]))
        taught.append(
            Carryover(
                grouping.arms[arms[0]], last if 0 < last < np.inf else 1.0, direction * shares[2]
            )
        )

    added = torch.cat([torch.stack(shared, 1), covariation.programmes], 1).cpu().numpy()
    unmoved = np.pad(field.activity.responses, ((0, 0), (0, added.shape[1])))
    field = replace(
        field,
        responses=np.hstack([field.responses, added]),
        activity=replace(field.activity, responses=unmoved),
    )
    loadings = covariation.loadings(np.arange(len(regulators)), np.ones(len(compared), bool))
    return replace(
        dynamics, field=field, spillover=Spillover(tuple(taught), loadings.cpu().numpy())
    )


def _perturbed_in(grouping: Grouping, regulator: int) -> np.ndarray:
    made = [any(each.regulator == regulator for each in arm.perturbations) for arm in grouping.arms]
    return np.array(made)[grouping.arm]


def _last(grouping: Grouping, among: np.ndarray) -> np.ndarray:
    return among & (grouping.times == grouping.times[among].max(initial=0))


def _loss(states: Tensor, grouping: Grouping, treatment: int) -> Tensor:
    """Return how the unperturbed treatments' mean differs from this one, at their last times."""
    plain = ~grouping.perturbed
    ends = {
        each: states[:, _last(grouping, plain & (grouping.treatments == each))].mean(1)
        for each in np.unique(grouping.treatments[plain])
    }
    if treatment not in ends:
        return torch.zeros_like(states[:, 0])
    return torch.stack(list(ends.values())).mean(0) - ends[treatment]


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
    """Regress with no negative weight, and shrink by how much the perturbations disagree."""
    from scipy.optimize import nnls

    design, wanted = features.flatten(0, 1).cpu().numpy(), responses.flatten().cpu().numpy()
    weights = features.new_tensor(nnls(design, wanted)[0])
    fitted = features @ weights
    variance = (fitted * (responses - fitted)).sum(0).square().sum() / (
        fitted.square().sum() ** 2 + 1e-30
    )
    return (weights / (1 + variance)).tolist()
