"""Fit single cells: metacells, their flow, the edges, and then the field."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.bulk.latent_factors import with_propagation
from phoenix_cli.cells.arm_effects import ArmEffects
from phoenix_cli.cells.energy_training import STEPS_PER_ROUND, Matching
from phoenix_cli.cells.field_assembly import CellFit, assemble
from phoenix_cli.cells.held_out_libraries import Holdout
from phoenix_cli.cells.libraries import CellSample, sort_into_libraries, spread_sample
from phoenix_cli.cells.metacells import Atlas, draw_atlas
from phoenix_cli.cells.summaries import summarise_cells
from phoenix_cli.cells.transport import Flow, earliest_cells, estimate_flow, populations_of
from phoenix_cli.cells.wiring import infer_wiring
from phoenix_cli.dataset.record import Dataset
from phoenix_cli.ensemble import Fitter, rounded_span
from phoenix_cli.errors import InputError
from phoenix_cli.genes.prior import prior_matrices
from phoenix_cli.inference.sampler import Schedule
from phoenix_cli.model import Model, Settings
from phoenix_cli.ode.forecaster import Forecaster, Intervention
from phoenix_cli.ode.terms import saturated
from phoenix_cli.progress import OnRound
from phoenix_cli.tensors.device import on_host
from phoenix_cli.validation.held_out_genes import held_out_p_value
from phoenix_cli.validation.intervals import uncalibrated
from phoenix_cli.validation.verdict import FoldScores

EARLIEST_SHARE = 0.1  # of cells without times, that a fitted start is the mean of
MOST_CELL_CHAINS, CELL_CHAIN_BUDGET = 6, 2400  # in genes
WHOLE_STEPS, MEMBER_STEPS = 80, 50
MOST_TURNS = 3
MEMBER_CELLS = 16_000  # beyond which cells add little to the edges


def fit_cells(
    sample: CellSample,
    prior_weight: float | None,
    schedule: Schedule,
    steps: int,
    generator: np.random.Generator,
    on_round: OnRound,
) -> CellFit:
    atlas, effects = draw_atlas(sample, generator), ArmEffects(sample)
    flow, arms = estimate_flow(sample, atlas), sample.libraries.grouping.arms
    wiring = infer_wiring(sample, atlas, flow, prior_weight, schedule, generator, on_round)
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
            steps, on_round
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
    dynamics = with_propagation(dynamics, states, activities, sample.grouping)
    return CellFit(dynamics, sample, atlas, flow, wiring)


def _starts(sample: CellSample, atlas: Atlas, flow: Flow) -> Tensor:
    """Return genes x arms: the mean state of each arm's earliest cells."""
    ages, starts = flow.ages @ atlas.shares, []
    for arm in range(len(sample.libraries.grouping.arms)):
        cells = torch.from_numpy(earliest_cells(sample, arm)).to(sample.device)
        if not sample.libraries.timed:
            cells = cells[ages[cells] <= ages[cells].quantile(EARLIEST_SHARE)]
        starts.append(atlas.metacells.states @ atlas.shares[:, cells].mean(1))
    return torch.stack(starts, 1)


class CellFitter(Fitter):
    def __init__(self, dataset: Dataset, settings: Settings, device: torch.device) -> None:
        self.libraries = libraries = sort_into_libraries(dataset)
        if settings.members and not libraries.timed:
            raise InputError("Members leave out times, and these cells have none. Omit --members.")
        super().__init__(dataset, settings, device, libraries.experiment, libraries.grouping)
        self.folds *= libraries.timed

    def rounds(self, number: int) -> int:
        return self._schedule(number).rounds + self._steps(number) // STEPS_PER_ROUND

    def whole(self, on_round: OnRound) -> Model:
        generator = self.generator(0)
        fit = self._fit(0, np.arange(len(self.libraries.library)), generator, on_round)
        wiring, model, p_value = fit.wiring, self._model(fit), None
        if wiring.features is not None:
            dataset, places = self.dataset, wiring.features.embedding
            order = np.argsort(dataset.scaling.means, kind="stable")
            listed, signs = prior_matrices(dataset.prior, dataset.regulators, len(places))
            signs = None if signs is None else signs[order]
            p_value = held_out_p_value(listed[order], signs, places[order])
        profiles, readout = summarise_cells(fit)
        intervals = uncalibrated(fit.atlas.metacells.states.var(1).cpu().numpy())
        return replace(
            model, prior_p_value=p_value, profiles=profiles, readout=readout, intervals=intervals
        )

    def without_fold(self, number: int, on_round: OnRound) -> tuple[Model, FoldScores]:
        generator, libraries = self.generator(number), self.libraries
        held_out = self.folding.fold == number - 1
        rows = libraries.cells_of(~held_out)
        rows = rows[spread_sample(libraries.library[rows], MEMBER_CELLS, generator)]
        fit, rows = self._fit(number, rows, generator, on_round), libraries.cells_of(held_out)
        tested = CellSample(self.dataset, libraries, rows, generator, self.device, fit.sample)
        return self._model(fit), Holdout(fit, tested, generator).scores(self.folding.unseen)

    def _schedule(self, number: int) -> Schedule:
        chains = int(np.clip(CELL_CHAIN_BUDGET // len(self.dataset.genes), 2, MOST_CELL_CHAINS))
        return Schedule(1, 8, 6) if number else Schedule(chains, 10, 10)

    def _steps(self, number: int) -> int:
        """Of training. Each sees only a few of the arms."""
        turns = np.clip(len(self.grouping.arms) / 2, 1, MOST_TURNS) * self.libraries.timed
        return round((MEMBER_STEPS if number else WHOLE_STEPS) * turns)

    def _fit(
        self, number: int, rows: np.ndarray, generator: np.random.Generator, on_round: OnRound
    ) -> CellFit:
        sample = CellSample(self.dataset, self.libraries, rows, generator, self.device)
        effort = self._schedule(number), self._steps(number)
        return fit_cells(sample, self.settings.prior_weight, *effort, generator, on_round)

    def _model(self, fit: CellFit) -> Model:
        dataset, wiring, direct = self.dataset, fit.wiring, fit.dynamics.field.direct
        assert direct is not None
        chosen = {
            "direct_edges": len(direct.gains.values),
            "metacells": len(fit.atlas.sizes),
            "axes": len(fit.atlas.projection),
            "prior_weight": round(wiring.listed_share, 4),
        }
        times = dataset.experiment.times[np.isfinite(dataset.experiment.times)]
        span = np.ptp(times) if self.libraries.timed else fit.flow.span * dataset.scaling.time_unit
        return replace(
            self.model(fit.dynamics, wiring.evidence, chosen), time_span=rounded_span(span)
        )
