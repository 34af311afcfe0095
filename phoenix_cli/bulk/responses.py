"""What regulation leaves, split into a level, a smooth response and the perturbations' shifts.

    residual_g = level_g + time basis @ b_g + shift_g + e_g,     b_g ~ N(0, v_g sigma_g^2 C)

This is Gaussian-process smoothing, with the covariance C shared by all genes (empirical Bayes).
A shift has a prior that mixes normals, as in Stephens's adaptive shrinkage.
"""

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.constants import ITERATIONS, SOME_GENES, VARIANCE_RATIOS
from phoenix_cli.experiment.arms import Grouping
from phoenix_cli.inference.contrasts import changes_from_control
from phoenix_cli.ode.dynamics import Shift
from phoenix_cli.ode.time_basis import TimeBasis
from phoenix_cli.tensors.device import evenly_spaced
from phoenix_cli.tensors.operations import group_means


class Smoother:
    """The Gaussian-process posterior mean of each gene's weights on the time basis.

    The prior mixes the basis's kinds of curve. Where replicates show the noise, it is then left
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
        seen, scores = axes.T @ features, residuals @ axes.float()
        noise = (residuals - scores @ axes.float().T).square().sum(1, keepdim=True)
        self._degrees_of_freedom = len(axes) - 1 - axes.shape[1]
        self._log_shares = seen.new_zeros(len(VARIANCE_RATIOS))
        some = evenly_spaced(scores, SOME_GENES), evenly_spaced(noise, SOME_GENES)
        weights, prior = self._learn_prior(seen @ priors @ seen.T, *some)
        turn, probabilities, precisions, _ = self._posterior(prior, scores, noise)
        self._axes, self._kept = axes.float() @ turn, 1 - probabilities @ precisions
        # The smoothest curves through the fitted values give the features' weights.
        smooth = torch.einsum("k,kab->ab", weights, priors)
        ridge = 1e-5 * smooth.trace() / max(len(smooth), 1)
        smooth += ridge * torch.eye(len(smooth), device=seen.device)
        to_weights = torch.linalg.solve(seen @ smooth @ seen.T, seen @ smooth)
        self._to_weights = turn.T @ to_weights.float()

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
        followed_arms = set(grouping.arm[grouping.followed & (grouping.previous < 0)])
        between_dof = int(followed.sum()) - len(followed_arms)
        within_dof = len(self._cultures) - len(sizes) - len(set(grouping.groups)) + 1
        if min(between_dof, within_dof) > 0:
            total = rest.square().sum(1) + 1e-8
            between = (means.square() * sizes)[:, followed].sum(1)
            between, within = (between / total).mean(), (within / total).mean()
            ratio = (between / between_dof) / (within / within_dof + 1e-8)
            ratio = (ratio - 1).clamp(0, 1e3) / sizes[followed].mean()
            self._offset_shares = (1 - (1 + sizes * ratio).rsqrt())[self._cultures]

    def _learn_prior(self, kernels: Tensor, scores: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Return the kernels' weights, and the covariance C, by their marginal likelihood."""
        scores, noise, weights = scores.double(), noise.double(), kernels.new_ones(len(kernels))
        for _ in range(2 * ITERATIONS):
            moments = self._moments(torch.einsum("k,kab->ab", weights, kernels), scores, noise)
            found, expected = ((kernels * moment).sum((1, 2)) + 1e-6 for moment in moments)
            weights = (weights * (found / expected).clamp(1 / 3, 3)).clamp(1e-4, 1e4)
        prior = torch.einsum("k,kab->ab", weights, kernels)
        if self._degrees_of_freedom >= len(prior) / 2 and len(scores) > 10 * len(prior):
            for _ in range(2 * ITERATIONS):
                found, expected = self._moments(prior, scores, noise)
                prior = prior + prior @ (found - expected) @ prior / len(scores)
        return weights, prior

    def _posterior(self, prior: Tensor, scores: Tensor, noise: Tensor) -> tuple[Tensor, ...]:
        """Return C's axes, and each variance ratio's probability, precisions and noise variance."""
        sizes, turn = torch.linalg.eigh(prior.double())
        sizes, turn = sizes.clamp(min=0).to(scores), turn.to(scores)
        precisions = 1 / (1 + scores.new_tensor(VARIANCE_RATIOS)[:, None] * sizes)
        count = max(self._degrees_of_freedom + len(sizes), 1)
        variances = ((scores @ turn).square() @ precisions.T + noise) / count + 1e-8
        likelihoods = precisions.log().sum(1) / 2 - count / 2 * variances.log()
        return turn, (likelihoods + self._log_shares.to(scores)).softmax(1), precisions, variances

    def _moments(self, prior: Tensor, scores: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Return the two halves of the likelihood's gradient by C. Update the ratios' prior."""
        turn, probabilities, precisions, variances = self._posterior(prior, scores, noise)
        self._log_shares = (probabilities.sum(0) + 1).log()
        weights = probabilities * scores.new_tensor(VARIANCE_RATIOS)
        pulls = (weights / variances).sqrt()[:, :, None] * precisions * (scores @ turn)[:, None]
        found = pulls.flatten(0, 1).T @ pulls.flatten(0, 1)
        return turn @ found @ turn.T, (turn * (weights.sum(0) @ precisions)) @ turn.T


def _axes(features: Tensor) -> Tensor:
    left, sizes, _ = torch.linalg.svd(features.double(), full_matrices=False)
    return left[:, sizes > 1e-3]


def adaptive_shrinkage(means: Tensor, errors: Tensor) -> Tensor:
    """Shrink each column of estimates as a mixture of a few large effects and many small ones."""
    sizes = means.new_tensor([0.0, *VARIANCE_RATIOS])[:, None]
    squares = (means / errors).square().T.contiguous()[:, None]
    likelihoods = torch.addcdiv(-(1 + sizes).log() / 2, squares, -2 - 2 * sizes).softmax(1)
    shares = torch.ones_like(likelihoods[:, None, :, 0])
    for _ in range(2 * ITERATIONS - 1):
        gradient = (shares @ likelihoods).reciprocal_() @ likelihoods.mT
        shares = shares * gradient / len(means) + 1e-6
    kept = (shares * (sizes / (1 + sizes)).T) @ likelihoods / (shares @ likelihoods)
    return means * kept[:, 0].T


class ResponseFit:
    """Splits rows of values into a level, a smooth response, and each perturbed group's shift."""

    def __init__(
        self, grouping: Grouping, time_basis: TimeBasis, residuals: Tensor, deviations: Tensor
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
        self.features = residuals.new_tensor(np.hstack([time_basis.of_samples(grouping), shifted]))
        self._smooth, self._shifted = self.features.tensor_split([time_basis.size], 1)
        # The prior on trajectories is learned without the perturbations' effects.
        shifts = self._shifts(changes_from_control(residuals, grouping)[0])
        priors = residuals.new_tensor(time_basis.covariances())
        plain = residuals - shifts @ self._shifted.T
        self.smoother = Smoother(self._smooth, priors, grouping, plain)

    def __call__(self, residuals: Tensor) -> tuple[Tensor, Tensor]:
        """Return the weights of all features, and the levels."""
        shifts = self._shifts(changes_from_control(residuals, self.grouping)[0])
        for _ in range(ITERATIONS // 2 if self.shifts else 0):
            weights, levels = self.smoother(residuals - shifts @ self._shifted.T)
            shifts = self._shifts(residuals - levels[:, None] - weights @ self._smooth.T)
        weights, levels = self.smoother(residuals - shifts @ self._shifted.T)
        return torch.cat([weights, shifts], 1), levels

    def _shifts(self, residuals: Tensor) -> Tensor:
        if not self.shifts:
            return residuals[:, :0]
        means, sizes = group_means(residuals[:, self.perturbed], self.groups)
        return adaptive_shrinkage(means, self.deviations / sizes.sqrt())
