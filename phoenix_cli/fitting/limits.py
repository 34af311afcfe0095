"""Where a knock-out, a knock-down and over-expression leave each activity."""

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.constants import KNOCK_DOWN_REMAINS, PRIOR_COUNT, SATURATION
from phoenix_cli.data.dataset import Dataset
from phoenix_cli.data.values.scaling import UNIT
from phoenix_cli.fitting.problem import Posed
from phoenix_cli.inference.posterior import Posterior


def activity_limits(
    dataset: Dataset, posed: Posed, posterior: Posterior
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the floors, the ceilings, and the shares that a knock-down leaves."""
    activities, perturbed = posterior.activities, posed.problem.perturbed
    free = ~perturbed.any(2) | perturbed.any(2).all(1, keepdim=True)
    lowest, highest = (
        activities.where(free, torch.inf).amin(1),
        activities.where(free, -torch.inf).amax(1),
    )
    counts = perturbed.sum(1)
    seen = (activities[:, None] @ perturbed)[:, 0] / counts.clamp(min=1)
    is_seen = counts > 0
    # Until measured knock-outs say otherwise, they go one deviation past the range.
    depths = (lowest - seen[:, 0]).clamp(min=0) * is_seen[:, 0]
    depth = (depths.sum() + PRIOR_COUNT) / (is_seen[:, 0].sum() + PRIOR_COUNT)
    floor = torch.where(
        is_seen[:, 0],
        seen[:, 0],
        lowest - torch.minimum(depth, _room_below(dataset, posed, posterior)),
    )
    ceiling = torch.where(is_seen[:, 2], seen[:, 2], highest + depth)
    usual = (activities * free).sum(1) / free.sum(1)
    remains = (1 + posterior.coefficients[:, 3] / (usual - floor).clamp(min=1e-3)).clamp(0, 1)
    return floor, ceiling, torch.where(is_seen[:, 1], remains, KNOCK_DOWN_REMAINS)


def _room_below(dataset: Dataset, posed: Posed, posterior: Posterior) -> Tensor:
    """Where mRNA is the activity and was seen near zero, a knock-out takes it little further."""
    zero, scaling, own = (
        dataset.preparation.transform.zero,
        dataset.scaling,
        posed.problem.listing.own_genes,
    )
    if zero is None:
        return torch.full_like(posterior.activities[:, 0], torch.inf)
    genes = posed.genes[own.cpu().numpy()]
    ends = (np.stack([scaling.lowest[genes], np.full(len(genes), zero)]) - scaling.means[genes]) / (
        UNIT * scaling.spread
    )
    lowest, none = posterior.activities.new_tensor(ends / (1 + np.abs(ends) / SATURATION))
    weights = posterior.coefficients[:, :2] * posterior.last.activities.mrna_weights
    room = weights.sum(1).abs() * (lowest - none).clamp(min=0)
    return torch.where(own >= 0, room, torch.inf)
