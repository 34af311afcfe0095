"""The product with a fixed sparse matrix, whose gradient is the product with its transpose."""

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

if TYPE_CHECKING:
    from phoenix_cli.tensors.sparse import Sparse


def product(matrix: "Sparse", batch: Tensor) -> Tensor:
    if batch.requires_grad and torch.is_grad_enabled():
        return _Product.apply(batch, matrix)
    # The functional form's argument checks cost more than a small network's whole product.
    return torch.embedding_bag(
        batch, matrix.columns, matrix.offsets, False, 0, False, matrix.values, True
    )[0]


class _Product(torch.autograd.Function):
    """torch's own gradient sorts the entries in every call, which takes ten times as long."""

    @staticmethod
    def forward(context: Any, batch: Tensor, matrix: "Sparse") -> Tensor:
        context.matrix, context.width = matrix, len(batch)
        return product(matrix, batch)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        pulled = product(context.matrix.transposed, gradient.contiguous())
        return torch.nn.functional.pad(pulled, (0, 0, 0, context.width - len(pulled))), None
