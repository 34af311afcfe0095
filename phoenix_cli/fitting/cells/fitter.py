"""The fit of single cells."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from phoenix_cli.data.dataset import Dataset
from phoenix_cli.errors import InputError
from phoenix_cli.fitting.cells.holdout import Holdout
from phoenix_cli.fitting.cells.libraries import sort_into_libraries, spread_sample
from phoenix_cli.fitting.cells.once import CellEffort, CellOutcome, fit_cells_once
from phoenix_cli.fitting.cells.sample import Sample
from phoenix_cli.fitting.cells.summaries import summarise_cells
from phoenix_cli.fitting.folds import deal
from phoenix_cli.fitting.once import Effort
from phoenix_cli.fitting.records import default_network, described
from phoenix_cli.inference.chain import Schedule
from phoenix_cli.intervals import uncalibrated
from phoenix_cli.model import Member, Model, Settings
from phoenix_cli.scoring.held_out_genes import held_out_p_value
from phoenix_cli.scoring.regulons import prior_matrices

MOST_CHAINS, CHAIN_BUDGET = 6, 2400  # in genes
WHOLE_STEPS, MEMBER_STEPS = 80, 50
MOST_TURNS = 3
MEMBER_CELLS = 16_000  # beyond which cells add little to the edges


class CellFitter:
    def __init__(self, dataset: Dataset, settings: Settings, device: torch.device) -> None:
        self.dataset, self.settings, self.device = dataset, settings, device
        self.libraries = sort_into_libraries(dataset)
        if settings.members and not self.libraries.timed:
            raise InputError("Members leave out times, and these cells have none. Omit --members.")
        self.dealt = deal(self.libraries.experiment, self.libraries.grouping, settings.members)
        self.folds = self.dealt.count if self.libraries.timed else 0

    def rounds(self, member: int) -> int:
        return self._effort(member).rounds

    def whole(self, on_round: Callable[[], None]) -> Model:
        generator = np.random.default_rng([self.settings.seed, 0])
        outcome = self._fit(0, np.arange(len(self.libraries.library)), generator, on_round)
        wiring, model, p_value = outcome.wiring, self._model(outcome), None
        if wiring.features is not None:
            dataset, places = self.dataset, wiring.features.embedding
            order = np.argsort(dataset.scaling.means, kind="stable")
            listed, signs = prior_matrices(dataset.prior, dataset.regulators, len(places))
            signs = None if signs is None else signs[order]
            p_value = held_out_p_value(listed[order], signs, places[order])
        profiles, readout = summarise_cells(outcome)
        intervals = uncalibrated(outcome.atlas.metacells.states.var(1).cpu().numpy())
        return replace(
            model, prior_p_value=p_value, profiles=profiles, readout=readout, intervals=intervals
        )

    def member(self, number: int, on_round: Callable[[], None]) -> tuple[Member, Model]:
        generator, libraries = np.random.default_rng([self.settings.seed, number]), self.libraries
        held_out = self.dealt.fold == number - 1
        rows = libraries.cells_of(~held_out)
        rows = rows[spread_sample(libraries.library[rows], MEMBER_CELLS, generator)]
        outcome = self._fit(number, rows, generator, on_round)
        tested = Sample(
            self.dataset,
            libraries,
            libraries.cells_of(held_out),
            generator,
            self.device,
            outcome.sample,
        )
        scores, alone = (
            Holdout(outcome, tested, generator).scores(self.dealt.unseen),
            self._model(outcome),
        )
        return Member(number, outcome.dynamics, default_network(alone), scores), alone

    def _effort(self, member: int) -> CellEffort:
        chains = int(np.clip(CHAIN_BUDGET // len(self.dataset.genes), 2, MOST_CHAINS))
        edges = Effort(1, Schedule(8, 6)) if member else Effort(chains, Schedule(10, 10))
        # A step sees only a few of the arms.
        turns = np.clip(len(self.libraries.grouping.arms) / 2, 1, MOST_TURNS) * self.libraries.timed
        return CellEffort(edges, round((MEMBER_STEPS if member else WHOLE_STEPS) * turns))

    def _fit(
        self,
        member: int,
        rows: np.ndarray,
        generator: np.random.Generator,
        on_round: Callable[[], None],
    ) -> CellOutcome:
        sample = Sample(self.dataset, self.libraries, rows, generator, self.device)
        return fit_cells_once(
            sample, self.settings.prior_weight, self._effort(member), generator, on_round
        )

    def _model(self, outcome: CellOutcome) -> Model:
        dataset, wiring, direct = self.dataset, outcome.wiring, outcome.dynamics.field.direct
        assert direct is not None
        model = described(
            dataset,
            self.settings,
            self.libraries.grouping,
            outcome.dynamics,
            self.folds,
            self.dealt.leave_out,
        )
        chosen = {
            "direct_edges": len(direct.gains.values),
            "metacells": len(outcome.atlas.sizes),
            "axes": len(outcome.atlas.projection),
            "prior_weight": round(wiring.listed_share, 4),
        }
        times = dataset.experiment.times[np.isfinite(dataset.experiment.times)]
        span = (
            np.ptp(times) if self.libraries.timed else outcome.flow.span * dataset.scaling.time_unit
        )
        return replace(
            model, evidence=wiring.evidence, chosen=chosen, time_span=float(f"{span:.5g}")
        )
