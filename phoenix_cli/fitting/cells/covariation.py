"""How genes vary together among cells of one state. This is the one pass over all the cells."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.fitting.cells.atlas import Atlas
from phoenix_cli.fitting.cells.sample import Sample

DISPERSION = 0.1  # of counts beyond Poisson's, which only sets how cells are weighed
LEAST_COUNT = 0.05  # added to an expected count
OUTLYING = 6.0


@dataclass(frozen=True)
class Covariation:
    core: Tensor  # the genes that activities are read from, ascending
    correlations: Tensor  # genes x core
    cells: int
    deviations: Tensor  # per gene, of its residuals


def counting_variances(expected: Tensor, depths: Tensor | float) -> Tensor:
    expected = expected.clamp(min=0) + LEAST_COUNT
    return expected * (DISPERSION * expected + 1 / depths)


def residuals(
    sample: Sample, atlas: Atlas, rows: np.ndarray, values: Tensor, shares: Tensor
) -> Tensor:
    """Return how cells differ from their metacells. For counts, these are Pearson's residuals."""
    if not sample.counted:
        return values - atlas.metacells.means @ shares
    expected = sample.to_counts(atlas.metacells.states) @ shares
    scales = counting_variances(expected, sample.depths(rows)).rsqrt_()
    return sample.to_counts(values).sub_(expected).mul_(scales).clamp_(-OUTLYING, OUTLYING)


def measure_covariation(sample: Sample, atlas: Atlas, core: Tensor) -> Covariation:
    """What the state, the library and the depth explain is regressed out."""
    genes, libraries, metacells = len(sample.means), len(sample.libraries.labels), atlas.metacells
    totals: list[Tensor] = []
    for rows, values in sample.blocks():
        shares = metacells.memberships(atlas.projection @ values)
        left = residuals(sample, atlas, rows, values, shares)
        library = sample.tensor(np.arange(libraries)[:, None] == sample.libraries.library[rows])
        depths = (sample.depths(rows) if sample.counted else values.mean(0)).clamp(min=1e-3).log()
        known = torch.cat([shares, library, depths[None]])
        sums = [
            left @ (left if len(core) == genes else left[core]).T,
            left.square().sum(1),
            left @ known.T,
            known @ known.T,
        ]
        totals = [a.add_(b) for a, b in zip(totals, sums, strict=True)] if totals else sums
    products, squares, matches, gram = totals
    gram = gram.double() + 0.1 * torch.eye(len(gram), device=gram.device)
    fits = torch.linalg.solve(gram, matches.double().T).float()
    products -= matches @ fits[:, core]
    squares = (squares - (matches * fits.T).sum(1)).clamp(min=1e-6 * float(squares.max()) + 1e-12)
    correlations = products.div_(squares.sqrt()[:, None]).div_(squares.sqrt()[core])
    correlations[core, torch.arange(len(core))] = 1
    cells = len(sample.all_rows)
    return Covariation(core, correlations, cells, (squares / cells).sqrt())
