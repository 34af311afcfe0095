"""Random fields, and the model's formula written plainly for autograd."""

import torch

from phoenix_cli.core.field import Direct, Field, Hidden


def random_field(seed=0, genes=7, hidden=True, direct=True, dtype=torch.float64):
    generator = torch.Generator().manual_seed(seed)

    def normal(*shape):
        return 0.4 * torch.randn(*shape, generator=generator, dtype=dtype)

    targets, sources = (
        (torch.rand(genes, genes, generator=generator) < 0.3).nonzero().T.contiguous()
    )
    offsets = torch.searchsorted(targets, torch.arange(genes + 1))
    return Field(
        rate=normal(genes).exp(),
        baseline=normal(genes),
        hidden=Hidden(normal(2, genes), normal(2, genes), normal(genes, 4)) if hidden else None,
        direct=Direct(sources, offsets, normal(3, len(sources)), normal(2, genes))
        if direct
        else None,
    )


def random_states(seed=0, genes=7, batch=3, dtype=torch.float64):
    return torch.rand(genes, batch, generator=torch.Generator().manual_seed(seed), dtype=dtype)


def plain_production(field, states):
    activity = (states - 0.5) / (1 + (states - 0.5).abs())
    total = field.baseline[:, None] + 0 * states
    if field.hidden is not None:
        products = ((1 + activity) ** field.hidden.product_weight[:, :, None]).prod(1)
        units = torch.cat([field.hidden.sum_weight @ activity, products])
        total = total + field.hidden.output_weight @ units
    if field.direct is not None:
        targets = torch.arange(len(states)).repeat_interleave(field.direct.offsets.diff())
        dense = states.new_zeros(3, len(states), len(states))
        dense[:, targets, field.direct.sources] = field.direct.weights
        products = ((1 + activity) ** dense[1:, :, :, None]).prod(2)
        products = products * (field.direct.offsets.diff() > 0)[:, None]
        total = total + dense[0] @ activity + (field.direct.gains[:, :, None] * products).sum(0)
    return total
