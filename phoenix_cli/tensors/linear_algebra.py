"""Principal components, batched ridge regression and block-diagonal matrices."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.tensors.operations import product


def principal_components(centred: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """Return unit loadings (genes x components) and each component's standard deviation."""
    genes, samples = centred.shape
    gram = product(centred.T, centred) if samples < genes else product(centred, centred.T)
    variances, vectors = torch.linalg.eigh(gram.double())
    count = max(1, min(most, int((variances > 1e-5 * variances[-1]).sum())))
    norms = variances.flip(0)[:count].clamp(min=1e-12).sqrt().float()
    vectors = vectors.flip(1)[:, :count].float()
    loadings = centred @ vectors / norms if samples < genes else vectors
    # An eigenvector's sign is arbitrary, and would differ between devices.
    signs = torch.where(loadings.pow(3).sum(0) < 0, -1.0, 1.0)
    return loadings * signs, norms / math.sqrt(samples)


def leading_components(
    centred: Tensor, count: int, generator: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """As `principal_components`, by subspace iteration, whose cost is linear in both sides."""
    basis = centred.new_tensor(generator.standard_normal((len(centred), count + 12)))
    for _ in range(4):
        basis = torch.linalg.qr(product(centred, product(centred.T, basis))).Q
    loadings, deviations = principal_components(basis.T @ centred, count)
    return basis @ loadings, deviations


class RidgeFit(NamedTuple):
    coefficients: Tensor  # genes x features
    residuals: Tensor  # genes x axes
    penalty: Tensor  # per gene: what the coefficients add to the sum of squares
    complexity: Tensor  # per gene: what they take from the log marginal likelihood


def batched_ridge(
    features: Tensor, responses: Tensor, precisions: Tensor, scales: Tensor
) -> RidgeFit:
    """Features are genes x features x axes.

    `scales` are the prior standard deviations of their coefficients, relative to the noise's.
    """
    weighted = features * precisions[:, None]
    grams = (weighted @ features.mT).mul_(scales[:, None]).mul_(scales[:, :, None])
    # The relative part keeps nearly identical features solvable in single precision.
    grams.diagonal(dim1=1, dim2=2).mul_(1 + 1e-5).add_(1)
    factor, _ = torch.linalg.cholesky_ex(grams)
    matches = weighted.mul_(responses[:, None]).sum(2).mul_(scales)[:, :, None]
    standard = torch.cholesky_solve(matches, factor)[:, :, 0].nan_to_num_(0.0, 0.0, 0.0)
    coefficients = standard * scales
    residuals = torch.baddbmm(responses[:, None], coefficients[:, None], features, alpha=-1)[:, 0]
    complexity = factor.diagonal(dim1=1, dim2=2).clamp(min=1).log().sum(1)
    return RidgeFit(coefficients, residuals, standard.square().sum(1), complexity)


def pairs_among(count: int, device: torch.device) -> Tensor:
    """List every product of two among `count` factors, squares included, as pairs x 2."""
    return torch.triu_indices(count, count, device=device).T


@dataclass(frozen=True)
class Blocks:
    """A block-diagonal matrix on the samples, so that work grows linearly with their number.

    The blocks are square, each with any leading dimensions that broadcast.
    """

    parts: list[Tensor]

    def split(self, rows: Tensor) -> tuple[Tensor, ...]:
        return rows.split([part.shape[-1] for part in self.parts], -1)

    def __rmatmul__(self, rows: Tensor) -> Tensor:
        products = list(map(product, self.split(rows), self.parts))
        return products[0] if len(products) == 1 else torch.cat(products, -1)

    def __getitem__(self, index: int) -> "Blocks":
        return self.map(lambda part: part[index])

    @property
    def T(self) -> "Blocks":
        return self.map(lambda part: part.mT)

    def map(self, change: Callable[..., Tensor], *others: "Blocks") -> "Blocks":
        together = zip(self.parts, *(other.parts for other in others), strict=True)
        return Blocks([change(*parts) for parts in together])

    def eigen(self) -> tuple[Tensor, "Blocks"]:
        """Return the eigenvalues and eigenvectors of covariances."""
        values, vectors = zip(*(torch.linalg.eigh(part) for part in self.parts), strict=True)
        return torch.cat(values, -1).clamp(min=0), Blocks(list(vectors))

    def diagonal_in(self, basis: "Blocks") -> Tensor:
        """Return the variance of each covariance along each of the basis's columns."""
        pairs = zip(self.parts, basis.parts, strict=True)
        return torch.cat([((part @ axes) * axes).sum(-2) for part, axes in pairs], -1)

    def mixed(self, weights: Tensor) -> "Blocks":
        """Add up along the last of the leading dimensions."""
        return self.map(lambda part: torch.einsum("...kab,k->...ab", part, weights))
