"""Fit responses to the course's features, shrinking each gene towards what genes do in general."""

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.constants import ITERATIONS, SOME_GENES, SPREADS
from phoenix_cli.design.arms import Grouping
from phoenix_cli.fitting.contrasts import group_means


class Smoother:
    """A gene's weights are normal, with covariance spread * noise variance * a prior for all genes.

    The prior mixes the course's kinds of curve. Where replicates show the noise, it is then left
    free, so that it learns which times and arms move together.
    """

    def __init__(
        self, features: Tensor, priors: Tensor, grouping: Grouping, residuals: Tensor
    ) -> None:
        self._features, self._cultures = features, np.unique(grouping.roots, return_inverse=True)[1]
        self._offset_shares = features.new_zeros(len(features))
        axes, centred = _axes(self._whitened(features.T).T).float(), self._whitened(residuals)
        self._learn_offsets(centred - centred @ axes @ axes.T, grouping)
        features, residuals = self._whitened(features.T).T.double(), self._whitened(residuals)
        axes, priors = _axes(features), priors.double()
        seen, scores, freedom = (
            axes.T @ features,
            residuals @ axes.float(),
            len(axes) - 1 - axes.shape[1],
        )
        noise = (residuals - scores @ axes.float().T).square().sum(1, keepdim=True)
        kernels, step = seen @ priors @ seen.T, -(-len(scores) // SOME_GENES)
        some = scores[::step].double(), noise[::step].double()
        weights, self._shares = seen.new_ones(len(priors)), seen.new_zeros(len(SPREADS))
        for _ in range(2 * ITERATIONS):
            found, expected = self._moments(
                torch.einsum("k,kab->ab", weights, kernels), *some, freedom
            )
            ratios = ((kernels * found).sum((1, 2)) + 1e-6) / (
                (kernels * expected).sum((1, 2)) + 1e-6
            )
            weights = (weights * ratios.clamp(1 / 3, 3)).clamp(1e-4, 1e4)
        prior = torch.einsum("k,kab->ab", weights, kernels)
        is_free = freedom >= len(prior) / 2 and len(some[0]) > 10 * len(prior)
        for _ in range(2 * ITERATIONS * is_free):
            found, expected = self._moments(prior, *some, freedom)
            prior = prior + prior @ (found - expected) @ prior / len(some[0])
        _, turn, chances, precisions, _ = self._posterior(prior, scores, noise, freedom)
        self._axes, self._kept = axes.float() @ turn, 1 - chances @ precisions
        # The smoothest curves through the fitted values give the features' weights.
        smooth = torch.einsum("k,kab->ab", weights, priors)
        smooth += (
            1e-5 * smooth.trace() / max(len(smooth), 1) * torch.eye(len(smooth), device=seen.device)
        )
        self._to_weights = (
            turn.T @ torch.linalg.solve(seen @ smooth @ seen.T, seen @ smooth).float()
        )

    def __call__(self, residuals: Tensor) -> tuple[Tensor, Tensor]:
        """Return each row's weights for the features, and its level."""
        weights = (self._whitened(residuals) @ self._axes * self._kept) @ self._to_weights
        counted = (1 - self._offset_shares).square()
        return weights, (residuals - weights @ self._features.T) @ counted / counted.sum()

    def _whitened(self, rows: Tensor) -> Tensor:
        """Take out the level, and as much of each culture's mean as makes the noise white."""
        rows = rows - group_means(rows, self._cultures)[0][:, self._cultures] * self._offset_shares
        level = torch.nn.functional.normalize(1 - self._offset_shares, dim=0)
        return rows - torch.outer(rows @ level, level)

    def _learn_offsets(self, rest: Tensor, grouping: Grouping) -> None:
        """`rest` is what the features leave. Cultures differ lastingly, which is no response."""
        means, sizes = group_means(rest, self._cultures)
        followed, within = sizes > 1, (rest - means[:, self._cultures]).square().sum(1)
        between_freedom = int(followed.sum()) - len(
            set(grouping.arm[grouping.followed & (grouping.previous < 0)])
        )
        within_freedom = len(self._cultures) - len(sizes) - len(set(grouping.groups)) + 1
        if min(between_freedom, within_freedom) > 0:
            total = rest.square().sum(1) + 1e-8
            between = (means.square() * sizes)[:, followed].sum(1)
            ratio = ((between / total).mean() / between_freedom) / (
                (within / total).mean() / within_freedom + 1e-8
            )
            ratio = (ratio - 1).clamp(0, 1e3) / sizes[followed].mean()
            self._offset_shares = (1 - (1 + sizes * ratio).rsqrt())[self._cultures]

    def _posterior(
        self, prior: Tensor, scores: Tensor, noise: Tensor, freedom: float
    ) -> tuple[Tensor, ...]:
        sizes, turn = torch.linalg.eigh(prior.double())
        sizes, turn = sizes.clamp(min=0).to(scores), turn.to(scores)
        precisions = 1 / (1 + scores.new_tensor(SPREADS)[:, None] * sizes)
        count = max(freedom + len(sizes), 1)
        variances = ((scores @ turn).square() @ precisions.T + noise) / count + 1e-8
        evidence = (
            precisions.log().sum(1) / 2 - count / 2 * variances.log() + self._shares.to(scores)
        )
        return sizes, turn, evidence.softmax(1), precisions, variances

    def _moments(
        self, prior: Tensor, scores: Tensor, noise: Tensor, freedom: float
    ) -> tuple[Tensor, Tensor]:
        """Return the two halves of the likelihood's gradient by the prior."""
        _, turn, chances, precisions, variances = self._posterior(prior, scores, noise, freedom)
        self._shares = (chances.sum(0) + 1).log()
        weights = chances * scores.new_tensor(SPREADS)
        pulls = (weights / variances).sqrt()[:, :, None] * precisions * (scores @ turn)[:, None]
        found = pulls.flatten(0, 1).T @ pulls.flatten(0, 1)
        return turn @ found @ turn.T, (turn * (weights.sum(0) @ precisions)) @ turn.T


def _axes(features: Tensor) -> Tensor:
    left, sizes, _ = torch.linalg.svd(features.double(), full_matrices=False)
    return left[:, sizes > 1e-3]


def shrunk(means: Tensor, errors: Tensor) -> Tensor:
    """Shrink each column of estimates as a mixture of a few large effects and many small ones."""
    sizes = means.new_tensor([0.0, *SPREADS])[:, None]
    squares = (means / errors).square().T.contiguous()[:, None]
    likelihoods = torch.addcdiv(-(1 + sizes).log() / 2, squares, -2 - 2 * sizes).softmax(1)
    shares = torch.ones_like(likelihoods[:, None, :, 0])
    for _ in range(2 * ITERATIONS - 1):
        shares = (
            shares * ((shares @ likelihoods).reciprocal_() @ likelihoods.mT) / len(means) + 1e-6
        )
    kept = (shares * (sizes / (1 + sizes)).T) @ likelihoods / (shares @ likelihoods)
    return means * kept[:, 0].T
