"""The one loop of training by gradients: Adam, with a learning rate that warms up and dies away."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.optim.adam import adam  # the class would import dynamo, which takes over a second

from phoenix_cli.errors import PhoenixError

WARM_UP_SHARE = 0.1


def train(
    weights: dict[str, Tensor],
    loss: Callable[[dict[str, Tensor]], Tensor],
    rates: dict[str, float],
    steps: int,
) -> dict[str, Tensor]:
    weights = {name: weight.clone().requires_grad_() for name, weight in weights.items()}
    moments = {
        name: (torch.zeros_like(weight), torch.zeros_like(weight), weight.new_zeros(()))
        for name, weight in weights.items()
    }
    leaves = list(weights.values())
    for step in range(steps):
        with torch.enable_grad():
            gradients = torch.autograd.grad(loss(weights), leaves, materialize_grads=True)
        pace = _one_cycle((step + 0.5) / steps)
        for (name, weight), gradient in zip(weights.items(), gradients, strict=True):
            mean, square, count = moments[name]
            adam(
                [weight.detach()], [gradient.contiguous()], [mean], [square], [], [count],
                fused=True, amsgrad=False, maximize=False,
                lr=rates[name] * pace, beta1=0.9, beta2=0.99, eps=1e-8, weight_decay=0.0,
            )  # fmt: skip
    if not all(weight.isfinite().all() for weight in weights.values()):
        raise PhoenixError(
            "Training diverged. Check the data for extreme values, or try another --seed."
        )
    return {name: weight.detach() for name, weight in weights.items()}


def _one_cycle(share_done: float) -> float:
    if share_done < WARM_UP_SHARE:
        return share_done / WARM_UP_SHARE
    return math.cos(math.pi / 2 * (share_done - WARM_UP_SHARE) / (1 - WARM_UP_SHARE)) ** 2
