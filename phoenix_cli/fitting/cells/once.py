"""One fit of the field to some of the cells."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.core.arrays import on_host
from phoenix_cli.core.terms.activity import saturated
from phoenix_cli.dynamics.dynamics import Dynamics
from phoenix_cli.dynamics.forecaster import Forecaster, Intervention
from phoenix_cli.fitting.cells.assembly import assemble
from phoenix_cli.fitting.cells.atlas import Atlas, draw_atlas
from phoenix_cli.fitting.cells.effects import Effects
from phoenix_cli.fitting.cells.matching import STEPS_PER_ROUND, Matching
from phoenix_cli.fitting.cells.populations import populations_of
from phoenix_cli.fitting.cells.sample import Sample
from phoenix_cli.fitting.cells.transport import Flow, earliest_cells, estimate_flow
from phoenix_cli.fitting.cells.wiring import Wiring, infer_wiring
from phoenix_cli.fitting.covariation import with_spread
from phoenix_cli.fitting.once import Effort

EARLIEST_SHARE = 0.1  # of cells without times, that a fitted start is the mean of


@dataclass(frozen=True)
class CellEffort:
    edges: Effort
    steps: int  # of training

    @property
    def rounds(self) -> int:
        return self.edges.rounds + self.steps // STEPS_PER_ROUND


@dataclass(frozen=True)
class CellOutcome:
    dynamics: Dynamics
    sample: Sample
    atlas: Atlas
    flow: Flow
    wiring: Wiring


def fit_cells_once(
    sample: Sample,
    prior_weight: float | None,
    effort: CellEffort,
    generator: np.random.Generator,
    on_round: Callable[[], None],
) -> CellOutcome:
    atlas, effects = draw_atlas(sample, generator), Effects(sample)
    flow, arms = estimate_flow(sample, atlas), sample.libraries.grouping.arms
    wiring = infer_wiring(sample, atlas, flow, prior_weight, effort.edges, generator, on_round)
    field = assemble(sample, atlas, flow, wiring, effects.count)

    def forecaster() -> Forecaster:
        dynamics = effects.dynamics(on_host(field))
        return Forecaster(dynamics, arms, sample.dataset.regulators, sample.device)

    if sample.libraries.timed:
        first = forecaster()
        features = partial(effects.features, first.dynamics)
        populations = partial(populations_of, sample, atlas, flow, generator)
        clamps, _ = first.clamps(arms, [Intervention()] * len(arms))
        field = Matching(field, sample, populations, features, clamps, generator).trained(
            effort.steps, on_round
        )
        field = replace(field, responses=effects.gene_responses(forecaster(), generator))
    starts, start_of_arm = _starts(sample, atlas, flow).unique(dim=1, return_inverse=True)
    dynamics = replace(
        effects.dynamics(on_host(field)),
        starts=starts.cpu().numpy(),
        start_of_arm=tuple(start_of_arm.tolist()),
    )
    assert field.activity is not None
    states = sample.library_states
    activities = field.activity.mrna[:, None] * saturated(states[field.activity.genes])
    dynamics = with_spread(dynamics, states, activities, sample.grouping)
    return CellOutcome(dynamics, sample, atlas, flow, wiring)


def _starts(sample: Sample, atlas: Atlas, flow: Flow) -> Tensor:
    """Return genes x arms: the mean state of each arm's earliest cells."""
    ages, starts = flow.ages @ atlas.shares, []
    for arm in range(len(sample.libraries.grouping.arms)):
        cells = torch.from_numpy(earliest_cells(sample, arm)).to(sample.device)
        if not sample.libraries.timed:
            cells = cells[ages[cells] <= ages[cells].quantile(EARLIEST_SHARE)]
        starts.append(atlas.metacells.states @ atlas.shares[:, cells].mean(1))
    return torch.stack(starts, 1)
