"""Follow the earliest cells through the field, and see in which groups they end."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.analysis.fits import batch_width
from phoenix_cli.core.solver import EqualSteps
from phoenix_cli.design.arms import Arm
from phoenix_cli.dynamics.forecaster import Forecaster, Intervention, Start
from phoenix_cli.progress import Progress, no_progress

STARTS = 256  # shared among the fits
GROWTH_STEPS = 3
LEAST_CELLS = 0.5  # of the given ones, for a metacell to stand for their groups


class Following:
    def __init__(
        self,
        fits: Sequence[Forecaster],
        starts: Tensor,
        arm: Arm,
        duration: float,
        reference: Tensor,
        members: Tensor,
    ) -> None:
        """`starts` and `reference` are cells' x, and `members` is the latter x groups."""
        each, self.duration = max(STARTS // len(fits), STARTS // 4), duration
        self.sorters, self.starts = [_Sorter(fit, reference, members) for fit in fits], []
        for number, fit in enumerate(fits):
            own = np.unique((number * each + np.arange(each)) % starts.shape[1])
            self.starts.append(fit.read(starts[:, own], [arm] * len(own)))

    def shares(
        self, interventions: Sequence[Intervention], progress: Progress = no_progress
    ) -> np.ndarray:
        """Return fits x interventions x groups, after growth."""
        found, total = [], len(self.sorters) * len(interventions)
        for number, (sorter, start) in enumerate(zip(self.sorters, self.starts, strict=True)):
            length = max(1, batch_width(sorter.fit) // len(start.arms))
            for first in range(0, len(interventions), length):
                batch = list(interventions[first : first + length])
                found.append(sorter.follow(start, batch, self.duration).cpu().numpy())
                progress("Following cells", number * len(interventions) + first + len(batch), total)
        return np.vstack(found, dtype=float).reshape(len(self.sorters), len(interventions), -1)


class _Sorter:
    """A forecast cell belongs to the groups of the given cells in its nearest metacells."""

    def __init__(self, fit: Forecaster, reference: Tensor, members: Tensor) -> None:
        assert fit.field.landscape is not None
        self.fit, self.landscape = fit, fit.field.landscape
        metacells, projection = self.landscape.metacells, self.landscape.projection
        counts = metacells.memberships(projection @ reference) @ members
        used = counts.sum(1) >= min(LEAST_CELLS, counts.sum(1).max())
        self.groups = counts[used] / counts[used].sum(1, keepdim=True)
        self.places = (projection @ metacells.states)[:, used].T

    def follow(self, start: Start, interventions: list[Intervention], duration: float) -> Tensor:
        """Return interventions x groups."""
        count, landscape = len(start.arms), self.landscape
        steady = not np.isfinite(duration)
        times = np.array([duration]) if steady else np.linspace(0, duration, GROWTH_STEPS + 1)[1:]
        path = self.fit.follow(
            start.take(np.tile(np.arange(count), len(interventions))),
            times,
            [each for each in interventions for _ in range(count)],
            keep_states=True,
            solver=EqualSteps(),
        )
        places = landscape.projection @ path.states[:, : self.fit.genes]
        regions = map(landscape.regions, places, path.activities)
        growth = torch.stack([landscape.growth @ each for each in regions])
        grown = (growth.sum(0) - growth[-1] / 2) * (0 if steady else duration / GROWTH_STEPS)
        nearness = self.places @ places[-1] - self.places.square().sum(1, keepdim=True) / 2
        groups = (nearness.softmax(0).T @ self.groups).unflatten(0, (-1, count))
        return (grown.view(-1, 1, count).softmax(2) @ groups)[:, 0]
