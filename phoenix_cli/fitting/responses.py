"""Split what regulation leaves into a level, a smooth course and perturbations' shifts."""

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.constants import ITERATIONS
from phoenix_cli.design.arms import Grouping
from phoenix_cli.design.course import Course
from phoenix_cli.dynamics.dynamics import Shift
from phoenix_cli.fitting.contrasts import changes, group_means
from phoenix_cli.fitting.smoothing import Smoother, shrunk


class Responses:
    """Splits rows of values into a level, a smooth course, and a shift for each perturbed group."""

    def __init__(
        self, grouping: Grouping, course: Course, residuals: Tensor, deviations: Tensor
    ) -> None:
        self.grouping, self.deviations = grouping, deviations
        self.perturbed = grouping.perturbed
        _, first, self.groups = np.unique(
            grouping.groups[self.perturbed], return_index=True, return_inverse=True
        )
        arms, times = grouping.arm[self.perturbed][first], grouping.times[self.perturbed][first]
        self.shifts = tuple(
            Shift(grouping.arms[arm], tuple(times[arms == arm].tolist()))
            for arm in dict.fromkeys(arms)
        )
        shifted = np.zeros((len(self.perturbed), len(first)), np.float32)
        shifted[self.perturbed, self.groups] = 1
        self.features = residuals.new_tensor(np.hstack([course.of_samples(grouping), shifted]))
        self.size = course.size
        # The prior on courses is learned without the perturbations' effects.
        plain = (
            residuals
            - self._shifts(changes(residuals, grouping)[0]) @ self.features[:, self.size :].T
        )
        self.smoother = Smoother(
            self.features[:, : self.size],
            residuals.new_tensor(course.covariances()),
            grouping,
            plain,
        )

    def __call__(self, residuals: Tensor) -> tuple[Tensor, Tensor]:
        """Return the weights of all features, and the levels."""
        shifts = self._shifts(changes(residuals, self.grouping)[0])
        for _ in range(ITERATIONS // 2 if self.shifts else 0):
            weights, levels = self.smoother(residuals - shifts @ self.features[:, self.size :].T)
            shifts = self._shifts(
                residuals - levels[:, None] - weights @ self.features[:, : self.size].T
            )
        weights, levels = self.smoother(residuals - shifts @ self.features[:, self.size :].T)
        return torch.cat([weights, shifts], 1), levels

    def _shifts(self, residuals: Tensor) -> Tensor:
        if not self.shifts:
            return residuals[:, :0]
        means, sizes = group_means(residuals[:, self.perturbed], self.groups)
        return shrunk(means, self.deviations / sizes.sqrt())
