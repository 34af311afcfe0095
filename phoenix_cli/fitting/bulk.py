"""The fits of bulk samples, by the default model and by the paper's."""

import logging
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from phoenix_cli.constants import TESTED_COMPONENTS
from phoenix_cli.core.components import principal_components
from phoenix_cli.data.dataset import Dataset
from phoenix_cli.data.wording import tally
from phoenix_cli.design.arms import group_samples
from phoenix_cli.dynamics.dynamics import Dynamics
from phoenix_cli.dynamics.forecaster import Forecaster
from phoenix_cli.errors import InputError
from phoenix_cli.fitting import paper
from phoenix_cli.fitting.folds import deal
from phoenix_cli.fitting.holdout import score_fold
from phoenix_cli.fitting.once import Effort, Outcome, fit_once
from phoenix_cli.fitting.records import default_network, described
from phoenix_cli.fitting.summaries import summarise
from phoenix_cli.intervals import uncalibrated
from phoenix_cli.model import Member, Model, Settings
from phoenix_cli.scoring.held_out_genes import held_out_p_value

logger = logging.getLogger(__name__)


class _Folded:
    def __init__(self, dataset: Dataset, settings: Settings, device: torch.device) -> None:
        assert dataset.values is not None
        self.dataset, self.settings, self.device = dataset, settings, device
        self.grouping = group_samples(dataset.experiment, dataset.scaling.time_unit)
        self.dealt = deal(dataset.experiment, self.grouping, settings.members)
        self.folds = self.dealt.count
        self.measured = torch.tensor(
            dataset.scaling.to_state(dataset.values), dtype=torch.float32, device=device
        )

    def rows(self, member: int) -> np.ndarray:
        return (
            np.flatnonzero(self.dealt.fold != member - 1)
            if member
            else np.arange(len(self.dealt.fold))
        )

    def generator(self, member: int) -> np.random.Generator:
        return np.random.default_rng([self.settings.seed, member])

    def model(self, dynamics: Dynamics) -> Model:
        return described(
            self.dataset, self.settings, self.grouping, dynamics, self.folds, self.dealt.leave_out
        )

    def scored(self, number: int, alone: Model) -> tuple[Member, Model]:
        forecaster = Forecaster(alone.dynamics, alone.arms, alone.regulators, self.device)
        scores = score_fold(
            forecaster,
            self.dataset.prior,
            self.measured,
            self.grouping,
            self.dealt.fold == number - 1,
            self.dealt.unseen,
        )
        return Member(number, alone.dynamics, default_network(alone), scores), alone


class BulkFitter(_Folded):
    def rounds(self, member: int) -> int:
        return self._effort(member).rounds

    def whole(self, on_round: Callable[[], None]) -> Model:
        dataset, outcome = self.dataset, self._fit(0, on_round)
        chain = outcome.posterior.last
        bad = np.array(dataset.experiment.samples)[outcome.posed.samples[chain.bad.cpu().numpy()]]
        notes = tally(
            "Samples left out of the fit, as most of their genes are far from all others", bad
        )
        for note in notes:
            logger.warning("%s", note)
        profiles, readout = summarise(dataset, outcome)
        model = self._model(outcome)
        return replace(
            model,
            preparation=replace(model.preparation, notes=model.preparation.notes + notes),
            prior_p_value=_prior_p_value(outcome),
            profiles=profiles,
            readout=readout,
            intervals=uncalibrated(outcome.unexplained.cpu().numpy()),
        )

    def member(self, number: int, on_round: Callable[[], None]) -> tuple[Member, Model]:
        return self.scored(number, self._model(self._fit(number, on_round)))

    def _effort(self, member: int) -> Effort:
        return Effort.of(len(self.measured), len(self.dealt.fold), member > 0)

    def _fit(self, member: int, on_round: Callable[[], None]) -> Outcome:
        how = self.settings.prior_weight, self._effort(member), self.generator(member)
        return fit_once(self.dataset, self.grouping, self.rows(member), *how, self.device, on_round)

    def _model(self, outcome: Outcome) -> Model:
        chain = outcome.posterior.last
        chosen = {
            "direct_edges": int((outcome.edges.chances > 0).sum()),
            "mrna_weight": round(chain.problem.regulons.mrna_weight, 3),
            "mrna_z": round(chain.problem.regulons.mrna_z, 2),
            "network_share": round(outcome.network_share, 3),
            "weight_power": round(outcome.posterior.weight_power, 2),
            "programmes": chain.noise.programme_count,
            "at_rest": round(chain.noise.rest, 3),
            "prior_weight": round(float(chain.odds.listed.mean()), 4)
            if chain.problem.listing.confidences.nnz
            else 0.0,
        }
        return replace(self.model(outcome.dynamics), evidence=outcome.evidence, chosen=chosen)


def _prior_p_value(outcome: Outcome) -> float | None:
    listing, values = outcome.posed.problem.listing, outcome.posed.problem.values
    if not listing.confidences.nnz:
        return None
    loadings, spreads = principal_components(
        values - values.mean(1, keepdim=True), TESTED_COMPONENTS
    )
    return held_out_p_value(listing.confidences, listing.signs, (loadings * spreads).cpu().numpy())


class PaperFitter(_Folded):
    def __init__(self, dataset: Dataset, settings: Settings, device: torch.device) -> None:
        super().__init__(dataset, settings, device)
        if (
            len(self.grouping.arms) > 1
            or self.grouping.perturbed.any()
            or np.isinf(self.grouping.times).any()
        ):
            raise InputError(
                "The paper's model knows no conditions, inputs, perturbations or steady states. "
                "Fit one arm with --condition NAME, or the whole experiment without --model paper."
            )
        self.usual = paper.Recipe.untuned(dataset, settings.prior_weight)

    def rounds(self, member: int) -> int:
        steps = paper.FIRST_STEPS + paper.UNTUNED_ROUNDS * paper.MORE_STEPS
        return steps if member or not self.folds else 3 * steps

    def whole(self, on_round: Callable[[], None]) -> Model:
        recipe, generator = self.usual, self.generator(0)
        if self.folds:
            held_out = self._trainer(np.arange(len(self.dealt.fold)), on_round)
            held_out.keep(self.dealt.fold == 0)
            given = self.settings.prior_weight is not None
            recipe = self._trainer(self.rows(1), on_round).tune(held_out, recipe, given, generator)
        return self._model(self._trainer(self.rows(0), on_round).fit(recipe, generator), recipe)

    def member(self, number: int, on_round: Callable[[], None]) -> tuple[Member, Model]:
        dynamics = self._trainer(self.rows(number), on_round).fit(
            self.usual, self.generator(number)
        )
        return self.scored(number, self._model(dynamics, self.usual))

    def _trainer(self, rows: np.ndarray, on_round: Callable[[], None]) -> paper.PaperTrainer:
        return paper.PaperTrainer(self.dataset, self.measured, self.grouping, rows, on_round)

    def _model(self, dynamics: Dynamics, recipe: paper.Recipe) -> Model:
        assert dynamics.field.hidden is not None
        chosen = {
            "hidden_units": len(dynamics.field.hidden.sum_weight),
            "steps": paper.FIRST_STEPS + recipe.rounds * paper.MORE_STEPS,
            "prior_weight": recipe.prior_weight,
        }
        return replace(self.model(dynamics), chosen=chosen)
