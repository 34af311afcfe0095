"""What training minimises besides the forecast error."""

from dataclasses import dataclass

import torch
from torch import Tensor

from phoenix_cli.core.field import Hidden
from phoenix_cli.core.wiring import sparse_product

# The paper draws its random inputs uniformly from a range of width 1.
INPUT_VARIANCE = 1 / 12


@dataclass(frozen=True)
class PriorMatrix:
    """The prior's matrix A, with A[target, source] = value, sorted by source."""

    sources: Tensor
    targets: Tensor
    values: Tensor


def prior_loss(hidden: Hidden, prior: PriorMatrix) -> Tensor:
    """Return the expected squared gap per gene between the linearised production and A u.

    That is |W_out W_in - A|^2 up to a constant factor. Expanding the square needs only two small
    Gram matrices and the entries at the prior's edges, never genes x genes.
    """
    inputs, outputs = hidden.input_slopes().T.contiguous(), hidden.output_weight
    squares = ((inputs.T @ inputs) * (outputs.T @ outputs)).sum()
    offsets = torch.searchsorted(prior.sources, torch.arange(len(inputs) + 1).to(prior.sources))
    pulled = sparse_product(prior.targets, offsets, prior.values, outputs)
    distance = squares - 2 * (pulled * inputs).sum() + prior.values.square().sum()
    return distance * INPUT_VARIANCE / len(outputs)


def ridge(values: dict[str, Tensor], strengths: dict[str, float]) -> Tensor:
    """Return the weighted sum of squares of the named values that are present."""
    terms = [strengths[name] * values[name].square().sum() for name in strengths if name in values]
    return torch.stack(terms).sum()
