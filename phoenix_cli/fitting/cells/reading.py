"""Read the regulators' activities from all genes, and for each gene from all but that one.

Leaving one gene out changes the reading by a term of rank one, so no gene needs a solve of its own.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from phoenix_cli.fitting.cells.covariation import Covariation

LEAST_NOISE = 0.3  # the share of a gene's residual variance that no activity explains


def _posterior(loadings: Tensor, noise: Tensor, prior: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the activities' covariance, and as genes x regulators, each gene's gain.

    The third is how far the activities move, per unit of a gene's error, if that gene is left out.
    """
    precise = loadings / noise[:, None]
    covariance = ((precise.T @ loadings).double() + (1 / prior).diag()).inverse().float()
    gains = precise @ covariance
    return covariance, gains, gains / (1 - (gains * loadings).sum(1, keepdim=True)).clamp(min=1e-3)


@dataclass(frozen=True)
class Between:
    """The activities' courses over the metacells."""

    activities: Tensor  # regulators x axes
    variances: Tensor  # per regulator
    influences: Tensor  # genes x regulators
    errors: Tensor  # genes x axes

    def features(self, candidates: Tensor) -> Tensor:
        influences = self.influences.gather(1, candidates)
        return self.activities[candidates].addcmul_(influences[:, :, None], self.errors[:, None])


@dataclass(frozen=True)
class Within:
    """The activities' covariances within metacells: with each other, and genes x regulators."""

    reliabilities: Tensor  # per regulator, the share of its fluctuations that can be read
    products: Tensor
    matches: Tensor  # with each gene
    influences: Tensor
    loadings: Tensor
    errors: Tensor  # with each gene's error, which is its fitted value less its own

    def grams(self, candidates: Tensor) -> Tensor:
        matches, influences, errors = (
            each.gather(1, candidates) for each in (self.matches, self.influences, self.errors)
        )
        with_gene = (self.loadings * self.matches).sum(1, keepdim=True) - 1
        variances = (self.loadings * self.errors).sum(1, keepdim=True) - with_gene
        half = influences[:, :, None] * errors.addcmul(influences, variances / 2)[:, None]
        grams = matches.new_ones(len(matches), matches.shape[1] + 1, matches.shape[1] + 1)
        grams[:, :-1, :-1] = (
            self.products[candidates[:, :, None], candidates[:, None]] + half + half.mT
        )
        grams[:, -1, :-1] = grams[:, :-1, -1] = matches + influences * with_gene
        return grams


def read_between(
    loadings: Tensor, responses: Tensor, noise: Tensor, means: Tensor, variances: Tensor
) -> Between:
    """`means` and `variances` are the activities' before the targets are seen."""
    covariance, gains, influences = _posterior(loadings, noise, variances)
    activities = means + gains.T @ (responses - loadings @ means)
    return Between(activities, covariance.diagonal(), influences, loadings @ activities - responses)


def read_within(loadings: Tensor, covariation: Covariation, variances: Tensor) -> Within:
    core = covariation.core
    noise = (1 - loadings[core].square() @ variances).clamp(min=LEAST_NOISE)
    covariance, gains, influences = _posterior(loadings[core], noise, variances)
    matches = covariation.correlations @ gains
    products = gains.T @ matches[core]
    return Within(
        (1 - covariance.diagonal() / variances).clamp(min=1e-6),
        products,
        matches,
        torch.zeros_like(loadings).index_copy_(0, core, influences),
        loadings,
        loadings @ products - matches,
    )
