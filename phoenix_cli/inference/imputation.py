"""Imputation: draw what is missing, imprecise or wrong from the rest of a gene's samples.

    value ~ N(forecast + k (observed - forecast), (1 - k) v),     k = v / (v + extra variance)

The forecast and its variance v are the Gaussian process's, with this value left out. The chain
takes all of a gene's values to be equally precise, so one that is not is read as a noisier copy.
"""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from phoenix_cli.constants import OUTLYING
from phoenix_cli.experiment.arms import Grouping
from phoenix_cli.inference.edges import EdgeSampler
from phoenix_cli.inference.gaussian_process import Basis, by_rate
from phoenix_cli.tensors.operations import median


def left_out(
    basis: Basis, targets: EdgeSampler, residuals: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Return each value's white noise, its forecast from the others, and that one's variance."""
    white = by_rate(residuals * targets.precisions, targets.rates, basis.axes.T)
    own = by_rate(targets.precisions, targets.rates, basis.axes.map(torch.square).T)
    return white, targets.values - white / own, targets.variances[:, None] / own


def cleaned(
    observed: Tensor,
    extra: Tensor,
    forecasts: Tensor,
    variances: Tensor,
    plain: Tensor,
    noise: Tensor | None = None,
) -> Tensor:
    """`extra` is each value's variance beyond its gene's usual; infinite where it is missing."""
    errors = observed - forecasts
    extra = extra + (errors.square() - OUTLYING**2 * variances).clamp(min=0) * plain
    trust = variances / (variances + extra)
    values = torch.addcmul(forecasts, trust, errors)
    return values if noise is None else values.addcmul_(noise, ((1 - trust) * variances).sqrt())


def bad_samples(errors: Tensor, variances: Tensor, grouping: Grouping) -> Tensor:
    """Mark samples that are far off in most genes. Neighbours look off too: one per culture."""
    sizes = median(errors.square() / variances, 0)
    roots = torch.from_numpy(grouping.roots).to(sizes.device)
    worst = torch.zeros_like(sizes).scatter_reduce_(0, roots, sizes, "amax")[roots]
    # Some times are harder to forecast than others, such as a start.
    peers = pd.Series(sizes.cpu().numpy()).groupby(grouping.times).transform("median")
    counts = np.sum(grouping.times[:, None] == grouping.times, 1)
    usual = sizes.new_tensor(peers.to_numpy() * (counts > 2))
    return (sizes > OUTLYING * usual.clamp(min=sizes.quantile(0.75))) & (sizes == worst)
