"""How strongly a gene acts on the others."""

import torch
from torch import Tensor

from phoenix_cli.core.device import block_length
from phoenix_cli.core.field import Field


def outgoing_effects(field: Field, sources: Tensor) -> Tensor:
    """Return the effects of `sources` on every other gene, sources x genes, in model time."""
    return field.effects(sources).scatter_(1, sources[:, None], 0.0)


def strengths(field: Field, sources: Tensor) -> Tensor:
    """Return each source's sum of absolute outgoing effects."""
    blocks = sources.split(block_length(len(field.rate), sources.device))
    return torch.cat([outgoing_effects(field, block).abs_().sum(dim=1) for block in blocks])
