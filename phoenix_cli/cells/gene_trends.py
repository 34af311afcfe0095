"""What the sampler sees of the genes: covariation within metacells, and trends between them.

residual = (count - expected) / sqrt(expected / depth + DISPERSION * expected^2)      (Pearson's)
"""

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.cells.libraries import CellSample
from phoenix_cli.cells.metacells import Atlas
from phoenix_cli.cells.transport import Flow
from phoenix_cli.tensors.linear_algebra import principal_components
from phoenix_cli.tensors.operations import product

DISPERSION = 0.1  # of counts beyond Poisson's, which only sets how cells are weighed
LEAST_COUNT = 0.05  # added to an expected count
LARGEST_RESIDUAL = 6.0
AXES = 16
SIZE_POWER = 0.7  # below 1, as the few cells in transit say most about what comes first
WHITENING = 0.4  # what edges fail to explain is larger along the larger axes, by this power
CURVATURE = 0.2
DELAY = 0.6  # in lifetimes of the field: from a regulator's mRNA to its target's
PROTEIN_DELAY = 0.3  # the share of that which passes before the regulator acts


def counting_variances(expected: Tensor, depths: Tensor | float) -> Tensor:
    expected = expected.clamp(min=0) + LEAST_COUNT
    return expected * (DISPERSION * expected + 1 / depths)


def cell_residuals(
    sample: CellSample, atlas: Atlas, rows: np.ndarray, values: Tensor
) -> tuple[Tensor, Tensor]:
    """Return how cells differ from their metacells (Pearson's for counts), and the memberships."""
    shares = atlas.metacells.memberships(product(atlas.projection, values))
    if not sample.counted:
        return values - product(atlas.metacells.means, shares), shares
    expected = product(sample.to_counts(atlas.states), shares)
    scales = counting_variances(expected, sample.depths(rows)).rsqrt_()
    residuals = sample.to_counts(values).sub_(expected).mul_(scales)
    return residuals.clamp_(-LARGEST_RESIDUAL, LARGEST_RESIDUAL), shares


class Covariation:
    """The one pass over all cells. What the state, library and depth explain is regressed out."""

    def __init__(self, atlas: Atlas, core: Tensor) -> None:
        """`core` are the genes that activities are read from, ascending."""
        sample, libraries = atlas.sample, np.arange(len(atlas.sample.libraries.labels))
        self.core, self.cells = core, len(sample.all_rows)
        totals: list[Tensor] = []
        for rows, values in sample.blocks():
            left, shares = cell_residuals(sample, atlas, rows, values)
            library = sample.tensor(libraries[:, None] == sample.libraries.library[rows])
            depths = sample.depths(rows) if sample.counted else values.mean(0)
            known = torch.cat([shares, library, depths.clamp(min=1e-3).log()[None]])
            products = product(left, (left if len(core) == len(left) else left[core]).T)
            sums = [products, left.square().sum(1), product(left, known.T), known @ known.T]
            totals = [a.add_(b) for a, b in zip(totals, sums, strict=True)] if totals else sums
        products, squares, matches, gram = totals
        gram = gram.double() + 0.1 * torch.eye(len(gram), device=gram.device)
        fits = torch.linalg.solve(gram, matches.double().T).float()
        products -= matches @ fits[:, core]
        least = 1e-6 * float(squares.max()) + 1e-12
        squares = (squares - (matches * fits.T).sum(1)).clamp(min=least)
        self.deviations = (squares / self.cells).sqrt()  # per gene, of its residuals
        self.correlations = products.div_(squares.sqrt()[:, None]).div_(squares.sqrt()[core])
        self.correlations[core, torch.arange(len(core))] = 1


class GeneTrends:
    """How each gene differs between metacells, in its residuals' units: genes x a few axes."""

    def __init__(self, flow: Flow, covariation: Covariation) -> None:
        self.covariation, atlas, sample = covariation, flow.atlas, flow.atlas.sample
        states, velocities = atlas.own_states, DELAY * flow.velocities / flow.rate
        weights = atlas.sizes**SIZE_POWER / (atlas.sizes**SIZE_POWER).sum()
        # How far each gene's residual moves with its log, or with x if it is not a count.
        self.units = 1 / covariation.deviations
        if sample.counted:
            # Regulators multiply transcription, so their effects add up on the scale of logs.
            counts, scaling = sample.to_counts(states).clamp(min=0), sample.dataset.scaling
            padded = counts + (0.02 * counts @ weights + LEAST_COUNT)[:, None]
            velocities = velocities * sample.slopes(states) * scaling.time_unit / padded
            states = padded.log()
            self.units *= (padded * counting_variances(counts, 1).rsqrt()) @ weights

        def centred(rows: Tensor) -> Tensor:
            return rows - (rows @ weights)[..., None]

        values = centred(states) * self.units[:, None]
        deviations = (values.square() @ weights).sqrt()[:, None] + 1e-6
        axes, sizes = principal_components((values * weights.sqrt()).T, AXES)
        axes = axes * weights.sqrt()[:, None] * (sizes[0] / sizes) ** WHITENING
        self.values = values @ axes
        self.velocities = centred(velocities) * self.units[:, None] @ axes  # times the usual delay
        # What each gene's mRNA is heading for, and its protein in logs (or in x if not of counts).
        self.responses = self.values + (1 - PROTEIN_DELAY) * self.velocities
        self.proteins = (self.values - PROTEIN_DELAY * self.velocities) / self.units[:, None]
        # Genes x 2 x axes: what a response that is not straight would add.
        standard = (values / deviations).clamp(-2.5, 2.5)
        curvature = torch.stack([standard**2, (standard**3 - 2 * standard) / 2], 1)
        self.curvature = CURVATURE * deviations[:, None] * centred(curvature) @ axes
        # The variance of a value that comes from the number of cells.
        self.sampling = float((sizes[0] / sizes).pow(2 * WHITENING).mean()) / len(sample.rows)
