"""How each gene differs between metacells, in the units of its residuals and on a few axes."""

from dataclasses import dataclass

import torch
from torch import Tensor

from phoenix_cli.core.components import principal_components
from phoenix_cli.data.values.cells import count_slopes
from phoenix_cli.fitting.cells.atlas import Atlas
from phoenix_cli.fitting.cells.covariation import LEAST_COUNT, Covariation, counting_variances
from phoenix_cli.fitting.cells.sample import Sample
from phoenix_cli.fitting.cells.transport import Flow

AXES = 16
SIZE_POWER = 0.7  # below 1, as the few cells in transit say most about what comes first
WHITENING = 0.4  # what edges fail to explain is larger along the larger axes, by this power
BEND = 0.2
DELAY = 0.6  # in lifetimes of the field: from a regulator's mRNA to its target's
PROTEIN_DELAY = 0.3  # the share of that which passes before the regulator acts


@dataclass(frozen=True)
class Courses:
    """Genes x axes, unless said otherwise."""

    values: Tensor
    velocities: Tensor  # times the usual delay
    bends: Tensor  # genes x 2 x axes: what a response that is not straight would add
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


def measure_courses(sample: Sample, atlas: Atlas, flow: Flow, covariation: Covariation) -> Courses:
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
    bends = torch.stack([standard**2, (standard**3 - 2 * standard) / 2], 1)
    return Courses(
        values @ axes,
        centred(velocities) * units[:, None] @ axes,
        BEND * spreads[:, None] * centred(bends) @ axes,
        units,
        float((sizes[0] / sizes).pow(2 * WHITENING).mean()) / len(sample.rows),
    )
