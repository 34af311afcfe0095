"""The direct edges as sparse matrices: 2 features per gene feed 3 units per regulated gene."""

import warnings
from dataclasses import dataclass
from functools import cached_property, lru_cache

import torch
from torch import Tensor
from torch.nn.functional import pad


def sparse_product(columns: Tensor, offsets: Tensor, values: Tensor, rows: Tensor) -> Tensor:
    """Multiply a matrix in compressed-row form by dense `rows`."""
    # The functional form's argument checks cost more than a small network's whole product.
    return torch.embedding_bag(rows, columns, offsets, False, 0, False, values, True)[0]


@dataclass(frozen=True)
class Wiring:
    targets: Tensor  # per edge
    keys: Tensor  # per edge, ascending: target * genes + source
    regulated: Tensor  # the genes that have any edge
    gene_offsets: Tensor  # where each gene's units start, in `units_by_gene`
    inputs: Tensor  # per weight, the feature that it reads
    unit_offsets: Tensor  # where each unit's weights start: all sums, then each product

    @property
    def features(self) -> int:
        return 2 * (len(self.gene_offsets) - 1)

    @cached_property
    def units_by_gene(self) -> Tensor:
        units = torch.arange(3 * len(self.regulated), device=self.regulated.device)
        return units.view(3, -1).T.flatten()

    @cached_property
    def transposed(self) -> tuple[Tensor, Tensor, Tensor]:
        """Return the weights' order by feature, their units, and where each feature's start."""
        inputs, order = self.inputs.sort(stable=True)
        units = torch.repeat_interleave(self.unit_offsets.diff(), output_size=len(inputs))
        features = torch.arange(self.features + 1, device=inputs.device)
        return order, units[order], torch.searchsorted(inputs, features)

    def zeros(self, dtype: torch.dtype) -> Tensor:
        """Return the first matrix as a sparse tensor of zeros, to add gradients to."""
        with warnings.catch_warnings(action="ignore"):  # torch calls this layout a beta feature
            return torch.sparse_csr_tensor(
                self.unit_offsets,
                self.inputs,
                torch.zeros_like(self.inputs, dtype=dtype),
                (3 * len(self.regulated), self.features),
                check_invariants=False,
            )


@lru_cache(maxsize=2)  # by identity: training builds a field on the same edges at every step
def wiring_of(sources: Tensor, offsets: Tensor) -> Wiring:
    genes, edges = len(offsets) - 1, len(sources)
    targets = torch.repeat_interleave(offsets.diff(), output_size=edges)
    has_edges = offsets.diff() > 0
    firsts = offsets[:-1][has_edges]
    return Wiring(
        targets=targets,
        keys=targets * genes + sources,
        regulated=has_edges.nonzero()[:, 0],
        gene_offsets=pad(3 * has_edges.cumsum(0), (1, 0)),
        inputs=torch.cat([sources, sources + genes, sources + genes]),
        unit_offsets=torch.cat([firsts, firsts + edges, firsts + 2 * edges, 3 * offsets[-1:]]),
    )
