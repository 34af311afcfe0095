"""The direct edges as one sparse matrix, from 2 features per gene to 3 units per gene."""

import warnings
from dataclasses import dataclass
from functools import cached_property, lru_cache

import torch
from torch import Tensor


def sparse_product(columns: Tensor, offsets: Tensor, values: Tensor, rows: Tensor) -> Tensor:
    """Multiply a matrix in compressed-row form by dense `rows`."""
    # The functional form's argument checks cost more than a small network's whole product.
    return torch.embedding_bag(rows, columns, offsets, False, 0, False, values, True)[0]


@dataclass(frozen=True)
class Wiring:
    targets: Tensor  # per edge
    keys: Tensor  # per edge, ascending: target * genes + source
    inputs: Tensor  # per weight, the feature that it reads
    unit_offsets: Tensor  # where each unit's weights start

    @property
    def genes(self) -> int:
        return len(self.unit_offsets) // 3

    @cached_property
    def transposed(self) -> tuple[Tensor, Tensor, Tensor]:
        """Return the weights' order by feature, their units, and where each feature's start."""
        inputs, order = self.inputs.sort(stable=True)
        units = torch.cat([self.targets + unit * self.genes for unit in range(3)])
        features = torch.arange(2 * self.genes + 1, device=inputs.device)
        return order, units[order], torch.searchsorted(inputs, features)

    def zeros(self, dtype: torch.dtype) -> Tensor:
        """Return the matrix as a sparse tensor of zeros, to add gradients to."""
        with warnings.catch_warnings(action="ignore"):  # torch calls this layout a beta feature
            return torch.sparse_csr_tensor(
                self.unit_offsets,
                self.inputs,
                torch.zeros_like(self.inputs, dtype=dtype),
                (3 * self.genes, 2 * self.genes),
                check_invariants=False,
            )


@lru_cache(maxsize=2)  # by identity: training builds a field on the same edges at every step
def wiring_of(sources: Tensor, offsets: Tensor) -> Wiring:
    genes, edges = len(offsets) - 1, len(sources)
    targets = torch.repeat_interleave(offsets.diff(), output_size=edges)
    return Wiring(
        targets=targets,
        keys=targets * genes + sources,
        inputs=torch.cat([sources, sources + genes, sources + genes]),
        unit_offsets=torch.cat([offsets[:-1], offsets[:-1] + edges, offsets + 2 * edges]),
    )
