"""What conditions, inputs and measured perturbations do to cells beyond the edges."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.cells.libraries import CellSample
from phoenix_cli.cells.transport import earliest_cells
from phoenix_cli.experiment.arms import Arm
from phoenix_cli.ode.dynamics import Dynamics, Shift
from phoenix_cli.ode.field import Field
from phoenix_cli.ode.forecaster import Forecaster
from phoenix_cli.ode.time_basis import choose_time_basis

FORECAST_CELLS = 48  # per arm, for its mean


class ArmEffects:
    """Each builds up over the first interval, and stays. Time has none: the cells carry it."""

    def __init__(self, sample: CellSample) -> None:
        self.sample, self.grouping = sample, sample.libraries.grouping
        onset = float(np.append(self.grouping.times[self.grouping.times > 0], np.inf).min())
        onset = onset if np.isfinite(onset) else 1.0
        self.time_basis = replace(
            choose_time_basis(self.grouping), knots=(0.0, onset), own_start=()
        )
        own = self.time_basis.own_effect
        arms = [self.grouping.arms[arm] for arm in np.unique(sample.arm)]
        keyed = {(arm.treatment(own), arm.perturbations): arm for arm in arms if arm.perturbations}
        self.shifts = tuple(Shift(arm, (onset,)) for arm in keyed.values())
        self.controlled = any(not arm.perturbations for arm in arms)
        self.count = self.time_basis.size + len(self.shifts)
        self.places = {position: n for n, position in enumerate(sample.dataset.regulators.tolist())}

    def dynamics(self, field: Field) -> Dynamics:
        return Dynamics(field, self.time_basis, self.shifts)

    def features(self, dynamics: Dynamics, number: int, times: np.ndarray) -> np.ndarray:
        arm = self.grouping.arms[number]
        own = dynamics.shifted(arm, arm.perturbations, self.places, times)
        features = np.hstack([self.time_basis.features(arm, times), own])
        features[:, 0] = 0
        return features

    def gene_responses(self, forecaster: Forecaster, generator: np.random.Generator) -> Tensor:
        """Regress what the forecasts miss of each library's mean on its features."""
        sample, grouping, seen = self.sample, self.grouping, self.sample.seen
        arms, columns = np.unique(grouping.arm[seen], return_inverse=True)
        times, steps = np.unique(grouping.times[seen], return_inverse=True)
        design = sample.tensor(
            np.stack([self.features(forecaster.dynamics, arm, times) for arm in arms])
        )[columns, steps]
        if not design.any():
            return forecaster.field.responses
        forecasts = []
        for arm in arms:
            cells = generator.choice(earliest_cells(sample, arm), FORECAST_CELLS)
            own: list[Arm] = [grouping.arms[arm]] * FORECAST_CELLS
            path = forecaster.follow(
                forecaster.read(sample.values[:, cells], own), times - times[0]
            )
            forecasts.append(path.expression.mean(2))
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
        noise = (
            sample.values.var(1, keepdim=True)
            * (inverse @ design.T @ (design * sizes) @ inverse).diagonal()
        )
        signal = (responses.square() - noise).clamp(min=0)
        signal = (signal + signal.mean(0)) / 2
        return responses * signal / (signal + noise + 1e-12)
