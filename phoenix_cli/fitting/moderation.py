"""Variances that borrow from all rows, as in Smyth's empirical Bayes.

A row's variance has a scaled inverse chi-square prior, so its sum of squares follows an F
distribution. The prior's scale and freedom are averaged over a grid by that likelihood, which with
two or three degrees of freedom is far more precise than matching moments.
"""

import torch
from torch import Tensor

PRIOR_FREEDOMS = (1.5, 2, 3, 4, 6, 8, 12, 18, 28, 50)
MOST_ROWS = 1000  # to estimate the prior from
SCALES = 48


def moderated(squares: Tensor, freedom: int) -> tuple[Tensor, float]:
    """Return each row's variance, and the degrees of freedom that it has with the prior's."""
    usual = squares[squares > 0].median().nan_to_num(1e-12) / freedom
    factors = torch.logspace(-0.5, 0.7, SCALES).to(squares)
    return _averaged(squares, freedom, (usual * factors)[:, None].expand(-1, len(squares)))


def excess_ratios(squares: Tensor, freedom: int, noise: Tensor) -> tuple[Tensor, float]:
    """Return by how much each variance exceeds the 1 that noise alone gives it, and the freedom.

    The usual excess may be a multiple of each row's `noise`, or the same amount in every row.
    """
    if not freedom:
        return torch.zeros_like(squares), 0.0
    relative = torch.stack([(noise / noise.median()) ** -power for power in (0, 0.5, 1)])
    typical = (squares.median() / freedom).clamp(min=1)
    sizes = typical * torch.logspace(-2, 0.7, SCALES).to(squares)
    ratios, total = _averaged(squares, freedom, 1 + (sizes[:, None, None] * relative).flatten(0, 1))
    return (ratios - 1).clamp(min=0), total


def _averaged(squares: Tensor, freedom: int, scales: Tensor) -> tuple[Tensor, float]:
    """`scales` is candidates x rows."""
    squares = squares.clamp(min=0)
    # Spread evenly over the sizes, so that the order of the rows cannot matter.
    some = squares.argsort(stable=True)[:: -(-len(squares) // MOST_ROWS)]
    priors = squares.new_tensor(PRIOR_FREEDOMS)[:, None]
    known, joint = priors[:, :, None] * scales[:, some], (priors + freedom) / 2
    likelihoods = (
        joint.lgamma()
        - (priors / 2).lgamma()
        - known.log().mean(2) * freedom / 2
        - (squares[some] / known).log1p().mean(2) * joint
    )
    weights = (len(some) * likelihoods).flatten().softmax(0).view_as(likelihoods)
    prior, scale = 1 / float(weights.sum(1) @ priors[:, 0].reciprocal()), weights.sum(0) @ scales
    return (squares + prior * scale) / (freedom + prior), freedom + prior
