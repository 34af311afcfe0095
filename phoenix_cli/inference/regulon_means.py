"""What a regulon says of its regulator's activity when the edges are integrated out.

    x_g = mu * sum_j sign_gj * a_j + e_g,     a_j = c * mRNA_j + z_j,     z_j ~ N(0, tau^2)

Each listed edge is replaced by its mean, and its variance joins the noise. c is the generalised
least-squares slope over all regulators: mRNA counts as far as it predicts their targets. Given c,
z is a ridge regression. With the other regulators integrated out too, regulator j is left with one
normal observation per sample, its reading, which the chain sets beside the edges that it holds.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import erfcx
from torch import Tensor

from phoenix_cli.constants import SMALL_REGULON
from phoenix_cli.inference.gaussian_process import FREE_LEVEL
from phoenix_cli.inference.regulon_regression import UNKNOWN_SIGN, RegulonRegression
from phoenix_cli.tensors.linear_algebra import Blocks

# The variance of the factor on an unsigned regulon's mean, which may as well be a repressor's.
UNSIGNED_GAIN_VARIANCE = 1 / UNKNOWN_SIGN**2 - 1


@dataclass(frozen=True)
class RegulonMeans:
    """reading_j ~ N(gain_j * delayed a_j, covariance / information_j). A signed gain is 1."""

    readings: Tensor  # regulators x samples
    information: Tensor  # regulators x 1
    precision: Blocks  # the inverse of the genes' residual covariance between samples
    hidden: Tensor  # regulators x samples: the ridge estimate of z
    listed: Tensor  # per regulator, whether it has a listed target
    unsigned: Tensor  # per regulator, the share of its listed edges that have no sign
    regression: RegulonRegression
    mu: float  # a listed edge's mean effect
    mrna_weight: float  # c
    mrna_z: float  # the score test of c = 0, with regulators as its units

    def likelihood(self, activities: Tensor, delay: Blocks, weights: Tensor) -> "RegulonLikelihood":
        """Average over the gains, given these activities. `weights` scale the information."""
        information, delayed = self.information * weights[:, None], activities @ delay
        weighted = information * delayed @ self.precision
        match, norm = ((weighted * each).sum(1) for each in (self.readings, delayed))
        prior = UNSIGNED_GAIN_VARIANCE * self.unsigned.square()
        shrinkage = 1 / (1 + prior * norm)
        gains = (1 + prior * match) * shrinkage
        return RegulonLikelihood(
            pull=information * gains[:, None] * self.readings @ self.precision @ delay.T,
            strength=information * (gains.square() + prior * shrinkage)[:, None],
            precision=self.precision.map(lambda part, by: by @ part @ by.T, delay),
            orientation=2 * match * shrinkage,
        )


@dataclass(frozen=True)
class RegulonLikelihood:
    """log L(a_j) = pull_j @ a_j - strength_j * a_j @ precision @ a_j / 2."""

    pull: Tensor
    strength: Tensor
    precision: Blocks
    orientation: Tensor  # per regulator, the log odds of its activity over the negative

    def gradient(self, activities: Tensor) -> Tensor:
        return self.pull - self.strength * activities @ self.precision


def regulon_means(
    regression: RegulonRegression, values: np.ndarray, mrna: Tensor, blocks: list[int]
) -> RegulonMeans:
    """`values` is all genes x samples, and `mrna` regulators x samples, 0 if unmeasured."""
    values, own = values[regression.genes], mrna.cpu().numpy()
    values = values - values.mean(1, keepdims=True)
    own = own - own.mean(1, keepdims=True)
    if not len(values):
        nothing, identity = 0 * mrna, _precision(np.eye(mrna.shape[1]), blocks, mrna)
        parts = nothing, nothing[:, :1], identity, nothing, nothing[:, 0] > 0, 1 + nothing[:, 0]
        return RegulonMeans(*parts, regression, mu=0.0, mrna_weight=1.0, mrna_z=0.0)
    by_mrna, fit = regression.listing @ own, regression.fit(values)
    scores = (fit.effects * own).sum(1)
    for _ in range(2):  # the penalty and c each depend a little on the other
        left = regression.fit(by_mrna, fit.penalty).residuals
        size = (left * by_mrna).sum() + 1e-9
        # The sandwich estimate, since a gene's samples go together.
        error = np.linalg.norm((left * fit.residuals).sum(1)) / size + 1e-9
        slope = (left * values).sum() / size
        # The posterior mean under a flat prior on c >= 0.
        weight = slope + error * (2 / np.pi) ** 0.5 / erfcx(-slope / error / 2**0.5)
        fit = regression.fit(values - weight * by_mrna)
    # Only mu * a is known. The unit gives the activities that vary most a variance of about 1.
    sizes = (fit.effects + weight * own).var(1)
    unit = (sizes.sum() / (np.square(sizes).sum() + 1e-30)) ** 0.5 or 1.0
    # Divide each posterior by its prior, which leaves the regulator's own likelihood.
    variances = regression.variances(fit.penalty)[:, None]
    information = (1 / variances - fit.penalty).clip(min=0)
    readings = weight * own + fit.effects / (information * variances + 1e-9)
    # An activity could otherwise copy a single gene, and then pass for its cause.
    trust = ((regression.degrees[:, None] - 1) / SMALL_REGULON).clip(0, 1)
    return RegulonMeans(
        readings=mrna.new_tensor(unit * readings),
        information=mrna.new_tensor(trust * information / unit**2),
        precision=_precision(fit.residuals, blocks, mrna),
        hidden=mrna.new_tensor(trust * unit * fit.effects),
        listed=mrna.new_tensor(regression.degrees) > 0,
        unsigned=mrna.new_tensor(regression.unsigned),
        regression=regression,
        mu=float(1 / unit),
        mrna_weight=float(unit * weight),
        mrna_z=float(scores.sum() / (np.linalg.norm(scores) + 1e-30)),
    )


def _precision(residuals: np.ndarray, blocks: list[int], like: Tensor) -> Blocks:
    """White noise counts as one gene per sample, so that few genes still give a full rank."""
    parts = []
    for own in np.split(residuals, np.cumsum(blocks)[:-1], axis=1):
        genes, count = own.shape
        white = count * (np.square(own).mean() + 1e-3) * np.eye(count)
        parts.append(np.linalg.inv((own.T @ own + white) / (genes + count) + FREE_LEVEL / count))
    return Blocks([torch.tensor(part).to(like) for part in parts])
