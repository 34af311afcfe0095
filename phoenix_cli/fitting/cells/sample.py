"""The cells that one fit sees: a bounded dense sample, and all of them a block at a time."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from phoenix_cli.data.dataset import Dataset
from phoenix_cli.data.values.cells import slices
from phoenix_cli.data.values.scaling import CENTRE
from phoenix_cli.fitting.cells.libraries import Libraries, spread_sample
from phoenix_cli.fitting.contrasts import source_offsets

MOST_CELLS, MOST_VALUES = 8000, 2**25


class Sample:
    """Values are x, as genes x cells, without what a batch or a donor adds."""

    def __init__(
        self,
        dataset: Dataset,
        libraries: Libraries,
        rows: np.ndarray,
        generator: np.random.Generator,
        device: torch.device,
        training: "Sample | None" = None,
    ) -> None:
        """Held-out cells lose the offsets that their `training` sample found."""
        assert dataset.cells is not None
        self.dataset, self.cells, self.libraries = dataset, dataset.cells, libraries
        self.all_rows, self.device = rows, device
        self.counted = dataset.preparation.transform.scale == "counts"
        self.means = self.tensor(dataset.scaling.means)[:, None]
        most = min(MOST_CELLS, MOST_VALUES // len(dataset.genes))
        self.rows = rows[spread_sample(libraries.library[rows], most, generator)]
        self.library = libraries.library[self.rows]
        self.arm, self.times = (
            each[self.library] for each in (libraries.grouping.arm, libraries.grouping.times)
        )
        self.seen = np.unique(libraries.library[rows])
        self.grouping = libraries.grouping.take(self.seen)
        self._offsets: Tensor | None = None if training is None else training._offsets
        self.values = self.read(self.rows)
        if training is None and len(set(self.grouping.sources)) > 1:
            offsets = source_offsets(self.values, libraries.grouping.take(self.library))
            held_out = libraries.grouping.sources.max() + 1 - offsets.shape[1]
            self._offsets = pad(offsets, (0, held_out))
            self.values -= self.offsets_of(self.library)
        self.library_states = self.tensor(libraries.states[:, self.seen]) - self.offsets_of(
            self.seen
        )

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=self.device)

    def read(self, rows: np.ndarray) -> Tensor:
        values = self.tensor(self.cells.values(rows)).sub(self.means).nan_to_num_()
        values.div_(self.dataset.scaling.spread).add_(CENTRE)
        return values.sub_(self.offsets_of(self.libraries.library[rows]))

    def offsets_of(self, libraries: np.ndarray) -> Tensor | float:
        return (
            0.0
            if self._offsets is None
            else self._offsets[:, self.libraries.grouping.sources[libraries]]
        )

    def blocks(self) -> Iterator[tuple[np.ndarray, Tensor]]:
        if len(self.rows) == len(self.all_rows):
            yield self.rows, self.values
            return
        for part in slices(len(self.all_rows), len(self.means)):
            yield self.all_rows[part], self.read(self.all_rows[part])

    def depths(self, rows: np.ndarray) -> Tensor:
        return self.tensor(self.cells.size_factors[rows])

    def to_counts(self, states: Tensor) -> Tensor:
        """Return normalised counts."""
        logs = (states - CENTRE).mul_(self.dataset.scaling.spread).add_(self.means)
        return logs.exp2_().sub_(self.cells.transform.pseudocount)

    def from_counts(self, counts: Tensor) -> Tensor:
        logs = (counts.clamp(min=0) + self.cells.transform.pseudocount).log2_()
        return logs.sub_(self.means).div_(self.dataset.scaling.spread).add_(CENTRE)
