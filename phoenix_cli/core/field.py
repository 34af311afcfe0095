"""The vector field dx/dt = rate * (production(x) - x). States are genes x batch."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Field:
    rate: Tensor  # per gene, at least 0
    baseline: Tensor  # per gene

    def production(self, states: Tensor) -> Tensor:
        return self.baseline[:, None].expand_as(states)

    def derivative(self, states: Tensor) -> Tensor:
        return self.rate[:, None] * (self.production(states) - states)

    def effects(self, sources: Tensor) -> Tensor:
        """Return d(dx_target/dt)/dx_source at the centre, as sources x genes, without the decay."""
        return torch.zeros(len(sources), len(self.rate))
