"""Fit single cells: metacells, their flow, the edges, and then the field."""

from dataclasses import replace

import numpy as np
import torch

from phoenix_cli.bulk.latent_factors import with_propagation
from phoenix_cli.cells.arm_effects import ArmEffects
from phoenix_cli.cells.energy_training import STEPS_PER_ROUND, Matching
from phoenix_cli.cells.field_assembly import CellFit, activities_at, assemble
from phoenix_cli.cells.held_out_libraries import Holdout
from phoenix_cli.cells.libraries import CellSample, sort_into_libraries, spread_sample
from phoenix_cli.cells.metacells import Atlas
from phoenix_cli.cells.summaries import summarise_cells
from phoenix_cli.cells.transport import Flow
from phoenix_cli.cells.wiring import Wiring
from phoenix_cli.dataset.record import Dataset
from phoenix_cli.ensemble import Fitter, rounded_span
from phoenix_cli.errors import InputError
from phoenix_cli.genes.prior import prior_matrices
from phoenix_cli.inference.sampler import Schedule
from phoenix_cli.model import Model, Settings
from phoenix_cli.progress import OnRound
from phoenix_cli.validation.held_out_genes import held_out_p_value
from phoenix_cli.validation.intervals import uncalibrated
from phoenix_cli.validation.verdict import FoldScores

MOST_CELL_CHAINS, CELL_CHAIN_BUDGET = 6, 2400  # in genes
WHOLE_STEPS, FOLD_STEPS = 80, 50  # of training, for each turn through the arms
MOST_TURNS = 3
FOLD_CELLS = 16_000  # beyond which cells add little to a fold model's edges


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
        rows = np.arange(len(self.libraries.library))
        sample = CellSample(self.dataset, self.libraries, rows, self.generator(0), self.device)
        fit = self._fit(0, sample, on_round)
        model, p_value = self._model(fit), None
        if fit.wiring.features is not None:
            dataset, places = self.dataset, fit.wiring.features.embedding
            order = np.argsort(dataset.scaling.means, kind="stable")
            listed, signs = prior_matrices(dataset.prior, dataset.regulators, len(places))
            signs = None if signs is None else signs[order]
            p_value = held_out_p_value(listed[order], signs, places[order])
        profiles, readout = summarise_cells(fit)
        intervals = uncalibrated(fit.atlas.states.var(1).cpu().numpy())
        return replace(
            model, prior_p_value=p_value, profiles=profiles, readout=readout, intervals=intervals
        )

    def without_fold(self, number: int, on_round: OnRound) -> tuple[Model, FoldScores]:
        generator, libraries = self.generator(number), self.libraries
        held_out = (self.folding.fold == number - 1)[libraries.library]
        rows, others = np.flatnonzero(~held_out), np.flatnonzero(held_out)
        rows = rows[spread_sample(libraries.library[rows], FOLD_CELLS, generator)]
        sample = CellSample(self.dataset, libraries, rows, generator, self.device)
        fit = self._fit(number, sample, on_round)
        tested = CellSample(self.dataset, libraries, others, generator, self.device, sample)
        return self._model(fit), Holdout(fit, tested).scores(self.folding.unseen)

    def _schedule(self, number: int) -> Schedule:
        chains = int(np.clip(CELL_CHAIN_BUDGET // len(self.dataset.genes), 2, MOST_CELL_CHAINS))
        return Schedule(1, 8, 6) if number else Schedule(chains, 10, 10)

    def _steps(self, number: int) -> int:
        """Of training. Each sees only a few of the arms."""
        turns = np.clip(len(self.grouping.arms) / 2, 1, MOST_TURNS) * self.libraries.timed
        return round((FOLD_STEPS if number else WHOLE_STEPS) * turns)

    def _fit(self, number: int, sample: CellSample, on_round: OnRound) -> CellFit:
        atlas, effects = Atlas(sample), ArmEffects(sample)
        flow = Flow(atlas)
        wiring = Wiring(flow, self.settings.prior_weight, self._schedule(number), on_round)
        field = assemble(flow, wiring, effects.count)
        if self.libraries.timed:
            field = Matching(field, flow, effects).trained(self._steps(number), on_round)
            field = replace(field, responses=effects.gene_responses(field))
        starts, start_of_arm = flow.starts().unique(dim=1, return_inverse=True)
        dynamics = replace(
            effects.dynamics(field),
            starts=starts.cpu().numpy(),
            start_of_arm=tuple(start_of_arm.tolist()),
        )
        activities = activities_at(field.activity, sample.library_states)
        dynamics = with_propagation(dynamics, sample.library_states, activities, sample.grouping)
        return CellFit(dynamics, atlas, flow, wiring)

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
        model = self.model(fit.dynamics, wiring.evidence, chosen)
        return replace(model, time_span=rounded_span(span))
