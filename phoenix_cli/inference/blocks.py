"""Block-diagonal matrices on the samples, so that work grows linearly with their number."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Blocks:
    """Square blocks, each with any leading dimensions that broadcast."""

    parts: list[Tensor]

    def split(self, rows: Tensor) -> tuple[Tensor, ...]:
        return rows.split([part.shape[-1] for part in self.parts], -1)

    def __rmatmul__(self, rows: Tensor) -> Tensor:
        products = [each @ part for each, part in zip(self.split(rows), self.parts, strict=True)]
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
