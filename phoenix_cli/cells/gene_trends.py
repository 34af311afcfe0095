"""What the sampler sees of the genes: covariation within metacells, and trends between them."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.cells.libraries import CellSample
from phoenix_cli.cells.metacells import Atlas
from phoenix_cli.cells.transport import Flow
from phoenix_cli.expression.sparse_cells import count_slopes
from phoenix_cli.tensors.linear_algebra import principal_components

DISPERSION = 0.1  # of counts beyond Poisson's, which only sets how cells are weighed
LEAST_COUNT = 0.05  # added to an expected count
LARGEST_RESIDUAL = 6.0
AXES = 16
SIZE_POWER = 0.7  # below 1, as the few cells in transit say most about what comes first
WHITENING = 0.4  # what edges fail to explain is larger along the larger axes, by this power
CURVATURE = 0.2
DELAY = 0.6  # in lifetimes of the field: from a regulator's mRNA to its target's
PROTEIN_DELAY = 0.3  # the share of that which passes before the regulator acts


@dataclass(frozen=True)
class Covariation:
    core: Tensor  # the genes that activities are read from, ascending
    correlations: Tensor  # genes x core
    cells: int
    deviations: Tensor  # per gene, of its residuals


def counting_variances(expected: Tensor, depths: Tensor | float) -> Tensor:
    expected = expected.clamp(min=0) + LEAST_COUNT
    return expected * (DISPERSION * expected + 1 / depths)


def cell_residuals(
    sample: CellSample, atlas: Atlas, rows: np.ndarray, values: Tensor, shares: Tensor
) -> Tensor:
    """Return how cells differ from their metacells. For counts, these are Pearson's residuals."""
    if not sample.counted:
        return values - atlas.metacells.means @ shares
    expected = sample.to_counts(atlas.metacells.states) @ shares
    scales = counting_variances(expected, sample.depths(rows)).rsqrt_()
    return (
        sample.to_counts(values)
        .sub_(expected)
        .mul_(scales)
        .clamp_(-LARGEST_RESIDUAL, LARGEST_RESIDUAL)
    )


def measure_covariation(sample: CellSample, atlas: Atlas, core: Tensor) -> Covariation:
    """The one pass over all cells. What the state, library and depth explain is regressed out."""
    genes, libraries, metacells = len(sample.means), len(sample.libraries.labels), atlas.metacells
    totals: list[Tensor] = []
    for rows, values in sample.blocks():
        shares = metacells.memberships(atlas.projection @ values)
        left = cell_residuals(sample, atlas, rows, values, shares)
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


@dataclass(frozen=True)
class GeneTrends:
    """How each gene differs between metacells, in its residuals' units: genes x a few axes."""

    values: Tensor
    velocities: Tensor  # times the usual delay
    curvature: Tensor  # genes x 2 x axes: what a response that is not straight would add
    units: Tensor  # per gene: how far its residual moves with its log, or with x if not a count
    sampling: float  # the variance of a value that comes from the number of cells

    @property
    def responses(self) -> Tensor:
        """What each gene's mRNA is heading for."""
        return self.values + (1 - PROTEIN_DELAY) * self.velocities

    @property
    def proteins(self) -> Tensor:
        """In logs, or in x if not of counts."""
        return (self.values - PROTEIN_DELAY * self.velocities) / self.units[:, None]


def measure_trends(
    sample: CellSample, atlas: Atlas, flow: Flow, covariation: Covariation
) -> GeneTrends:
    states, velocities = atlas.sharp, DELAY * flow.velocities / flow.rate
    weights = atlas.sizes**SIZE_POWER / (atlas.sizes**SIZE_POWER).sum()
    units = 1 / covariation.deviations
    if sample.counted:
        # Regulators multiply transcription, so their effects add up on the scale of logs.
        counts, scaling = sample.to_counts(states).clamp(min=0), sample.dataset.scaling
        padded = counts + (0.02 * counts @ weights + LEAST_COUNT)[:, None]
        slopes = sample.tensor(count_slopes(states.cpu().numpy(), scaling, sample.cells.transform))
        states, velocities = padded.log(), velocities * slopes * scaling.time_unit / padded
        units = units * ((padded * counting_variances(counts, 1).rsqrt()) @ weights)

    def centred(rows: Tensor) -> Tensor:
        return rows - (rows @ weights)[..., None]

    values = centred(states) * units[:, None]
    spreads = (values.square() @ weights).sqrt()[:, None] + 1e-6
    axes, sizes = principal_components((values * weights.sqrt()).T, AXES)
    axes = axes * weights.sqrt()[:, None] * (sizes[0] / sizes) ** WHITENING
    standard = (values / spreads).clamp(-2.5, 2.5)
    curvature = torch.stack([standard**2, (standard**3 - 2 * standard) / 2], 1)
    return GeneTrends(
        values @ axes,
        centred(velocities) * units[:, None] @ axes,
        CURVATURE * spreads[:, None] * centred(curvature) @ axes,
        units,
        float((sizes[0] / sizes).pow(2 * WHITENING).mean()) / len(sample.rows),
    )
