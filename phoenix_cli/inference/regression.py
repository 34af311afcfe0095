"""Ridge regressions of many genes at once, each on its own few features."""

from typing import NamedTuple

import torch
from torch import Tensor


class Regression(NamedTuple):
    coefficients: Tensor  # genes x features
    residuals: Tensor  # genes x axes
    penalty: Tensor  # per gene: what the coefficients add to the sum of squares
    complexity: Tensor  # per gene: what they take from the log marginal likelihood


def regress(features: Tensor, responses: Tensor, precisions: Tensor, scales: Tensor) -> Regression:
    """Features are genes x features x axes.

    `scales` are the prior standard deviations of their coefficients, relative to the noise's.
    """
    weighted = features * precisions[:, None]
    grams = (weighted @ features.mT).mul_(scales[:, None]).mul_(scales[:, :, None])
    # The relative part keeps nearly identical features solvable in single precision.
    grams.diagonal(dim1=1, dim2=2).mul_(1 + 1e-5).add_(1)
    factor, _ = torch.linalg.cholesky_ex(grams)
    matches = (weighted @ responses[:, :, None]).mul_(scales[:, :, None])
    standard = torch.cholesky_solve(matches, factor)[:, :, 0].nan_to_num_(0.0, 0.0, 0.0)
    coefficients = standard * scales
    residuals = torch.baddbmm(responses[:, None], coefficients[:, None], features, alpha=-1)[:, 0]
    complexity = factor.diagonal(dim1=1, dim2=2).clamp(min=1).log().sum(1)
    return Regression(coefficients, residuals, standard.square().sum(1), complexity)


def pairs_among(count: int, device: torch.device) -> Tensor:
    """List every product of two among `count` factors, squares included, as pairs x 2."""
    return torch.triu_indices(count, count, device=device).T
