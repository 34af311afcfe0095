"""Models with a linear field, whose effects and forecasts have closed forms."""

from dataclasses import dataclass

import numpy as np
import torch

from phoenix_cli.data.dataset import Preparation
from phoenix_cli.data.values.scaling import Scaling
from phoenix_cli.model import Member, Model, Settings

CPU = torch.device("cpu")


@dataclass(frozen=True)
class LinearField:
    """dx/dt = matrix (x - 0.5) - (x - 0.5), with targets in the matrix's rows."""

    matrix: torch.Tensor
    rate: torch.Tensor

    def production(self, states):
        return self.matrix @ (states - 0.5) + 0.5

    def effects(self, sources):
        return self.matrix.T[sources].clone()

    def to(self, device):
        return self


def linear_field(matrix):
    return LinearField(torch.tensor(matrix, dtype=torch.float32), torch.ones(len(matrix)))


def linear_model(matrix, members=(), *, time_unit=1.0, half_ranges=0.5):
    """The values are x itself. `members` are the matrices of an ensemble."""
    size = len(matrix)
    centres = np.full(size, 0.5)
    return Model(
        genes=tuple(f"g{index:03}" for index in range(size)),
        regulators=np.arange(size),
        field=linear_field(matrix),
        evidence=None,
        members=[
            Member(number, linear_field(each), np.empty(0, np.int64))
            for number, each in enumerate(members, 1)
        ],
        members_leave_out="replicates",
        scaling=Scaling(centres, 1.0, centres - half_ranges, centres + half_ranges, time_unit),
        time_span=5 * time_unit,
        prior=None,
        preparation=Preparation("trajectories"),
        settings=Settings(members=len(members)),
        chosen={},
        validation=None,
        gene_errors=np.zeros(size),
        curve=[],
    )


def random_matrix(generator, size, density=0.3):
    return 0.3 * generator.normal(size=(size, size)) * (generator.random((size, size)) < density)
