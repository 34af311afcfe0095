"""What conditions, inputs and measured perturbations do to cells beyond the edges.

    responses = argmin sum over libraries of cells * (missed - responses @ features)^2 + ridge

Each response is then shrunk by signal / (signal + noise), an empirical Bayes estimate.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.cells.libraries import CellSample
from phoenix_cli.ode.dynamics import Dynamics, Shift
from phoenix_cli.ode.field import Field
from phoenix_cli.ode.forecaster import Forecaster
from phoenix_cli.ode.time_basis import choose_time_basis
from phoenix_cli.tensors.device import on_host

FORECAST_CELLS = 48  # per arm, for its mean


class ArmEffects:
    """Each builds up over the first interval, and stays. Time has none: the cells carry it."""

    def __init__(self, sample: CellSample) -> None:
        self.sample, self.grouping = sample, sample.libraries.grouping
        onset = float(min(self.grouping.times[self.grouping.times > 0], default=1.0))
        basis = choose_time_basis(self.grouping)
        self.time_basis = replace(basis, knots=(0.0, onset), own_start=())
        arms = [self.grouping.arms[arm] for arm in np.unique(sample.arm)]
        perturbed = [arm for arm in arms if arm.perturbations]
        keyed = {(arm.treatment(basis.own_effect), arm.perturbations): arm for arm in perturbed}
        self.shifts = tuple(Shift(arm, (onset,)) for arm in keyed.values())
        self.controlled = len(perturbed) < len(arms)
        self.count = self.time_basis.size + len(self.shifts)

    def dynamics(self, field: Field) -> Dynamics:
        return Dynamics(on_host(field), self.time_basis, self.shifts)

    def forecaster(self, field: Field) -> Forecaster:
        regulators, device = self.sample.dataset.regulators, self.sample.device
        return Forecaster(self.dynamics(field), self.grouping.arms, regulators, device)

    def features(self, forecaster: Forecaster, number: int, times: np.ndarray) -> Tensor:
        """Return times x features, for the arm with this number."""
        arm = self.grouping.arms[number]
        own = forecaster.dynamics.shifted(arm, arm.perturbations, forecaster.places, times)
        features = np.hstack([self.time_basis.features(arm, times), own])
        features[:, 0] = 0
        return self.sample.tensor(features)

    def gene_responses(self, field: Field) -> Tensor:
        """Regress what the forecasts miss of each library's mean on its features."""
        sample, grouping, seen = self.sample, self.grouping, self.sample.seen
        arms, columns = np.unique(grouping.arm[seen], return_inverse=True)
        times, steps = np.unique(grouping.times[seen], return_inverse=True)
        forecaster = self.forecaster(field)
        features = torch.stack([self.features(forecaster, arm, times) for arm in arms])
        design = features[columns, steps]
        if not design.any():
            return forecaster.field.responses
        forecasts = []
        for arm in arms:
            cells = sample.generator.choice(sample.earliest(arm), FORECAST_CELLS)
            start = forecaster.read(sample.values[:, cells], [grouping.arms[arm]] * FORECAST_CELLS)
            forecasts.append(forecaster.follow(start, times - times[0]).expression.mean(2))
        missed = sample.library_states.T - torch.stack(forecasts)[columns, steps]
        sizes = sample.tensor(sample.libraries.sizes[seen] * (steps > 0))[:, None]
        # What all arms share at a time is no arm's doing, unless none of them is a control.
        at_time = sample.tensor(steps[:, None] == steps) * sizes.T * self.controlled
        at_time /= at_time.sum(1, keepdim=True).clamp(min=1)
        design, missed = design - at_time @ design, missed - at_time @ missed
        gram = design.T @ (design * sizes)
        gram.diagonal().add_(1 + 0.02 * gram.diagonal())
        inverse = gram.inverse()
        responses = (inverse @ (design * sizes).T @ missed).T
        covariance = inverse @ design.T @ (design * sizes) @ inverse
        noise = sample.values.var(1, keepdim=True) * covariance.diagonal()
        signal = (responses.square() - noise).clamp(min=0)
        signal = (signal + signal.mean(0)) / 2
        return responses * signal / (signal + noise + 1e-12)
