"""Fit bulk samples: sample the posterior, weigh the edges, and build the field from them."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from phoenix_cli.bulk.assembly import BulkFit
from phoenix_cli.bulk.summaries import summarise_samples
from phoenix_cli.constants import CANDIDATES, CHAIN_BUDGET, MOST_CHAINS, TESTED_COMPONENTS
from phoenix_cli.dataset.record import Dataset
from phoenix_cli.ensemble import Fitter
from phoenix_cli.experiment.arms import group_samples
from phoenix_cli.inference.problem import Problem, Regulons, problem_of
from phoenix_cli.inference.sampler import Schedule, sample_posterior
from phoenix_cli.model import Model, Settings
from phoenix_cli.ode.forecaster import Forecaster
from phoenix_cli.ode.time_basis import choose_time_basis
from phoenix_cli.progress import OnRound
from phoenix_cli.tensors.linear_algebra import principal_components
from phoenix_cli.validation.held_out_genes import held_out_p_value
from phoenix_cli.validation.held_out_samples import score_fold
from phoenix_cli.validation.intervals import uncalibrated
from phoenix_cli.validation.verdict import FoldScores
from phoenix_cli.wording import tally

logger = logging.getLogger(__name__)


class SampleFitter(Fitter):
    """Of bulk samples, by any model."""

    def __init__(self, dataset: Dataset, settings: Settings, device: torch.device) -> None:
        assert dataset.values is not None
        grouping = group_samples(dataset.experiment, dataset.scaling.time_unit)
        super().__init__(dataset, settings, device, dataset.experiment, grouping)
        states = dataset.scaling.to_state(dataset.values)
        self.measured = torch.tensor(states, dtype=torch.float32, device=device)

    def rows(self, number: int) -> np.ndarray:
        """Return the samples that this fit is trained on."""
        return np.flatnonzero((self.folding.fold != number - 1) | (number == 0))

    def scored(self, number: int, alone: Model) -> tuple[Model, FoldScores]:
        forecaster = Forecaster(alone.dynamics, alone.arms, alone.regulators, self.device)
        held_out = self.folding.fold == number - 1, self.folding.unseen
        return alone, score_fold(forecaster, alone.prior, self.measured, self.grouping, *held_out)


class BulkFitter(SampleFitter):
    def __init__(self, dataset: Dataset, settings: Settings, device: torch.device) -> None:
        super().__init__(dataset, settings, device)
        self.prior = Regulons(dataset, settings.prior_weight)

    def rounds(self, number: int) -> int:
        return self._schedule(number).rounds

    def prepare_whole(self, on_round: OnRound) -> None:
        self._sampled = self._sample(0, on_round)

    def whole(self, on_round: OnRound) -> Model:
        fit = self._sampled()
        bad = fit.problem.sample_order[fit.chain.bad.cpu().numpy()]
        what = "Samples left out of the fit, as most of their genes are far from all others"
        notes = tally(what, np.array(self.dataset.experiment.samples)[bad])
        for note in notes:
            logger.warning("%s", note)
        profiles, readout = summarise_samples(fit)
        model = self._model(fit)
        return replace(
            model,
            preparation=replace(model.preparation, notes=model.preparation.notes + notes),
            prior_p_value=_prior_p_value(fit.problem),
            profiles=profiles,
            readout=readout,
            intervals=uncalibrated(fit.unexplained.cpu().numpy()),
        )

    def without_fold(self, number: int, on_round: OnRound) -> tuple[Model, FoldScores]:
        return self.scored(number, self._model(self._sample(number, on_round)()))

    def _schedule(self, number: int) -> Schedule:
        """A fold's fit is the same estimator with one chain. Small data can afford many."""
        genes, samples = self.measured.shape
        affordable = CHAIN_BUDGET // (genes * (samples + 2 * CANDIDATES))
        return Schedule(1 if number else int(np.clip(affordable, 2, MOST_CHAINS)))

    @torch.no_grad()
    def _sample(self, number: int, on_round: OnRound) -> Callable[[], BulkFit]:
        """Run the chains, and return the rest of the fit."""
        dataset, grouping = self.dataset, self.grouping
        time_basis, generator = choose_time_basis(grouping), self.generator(number)
        rows = self.rows(number)
        problem = problem_of(dataset, grouping, time_basis, rows, self.prior, self.device)
        posterior = sample_posterior(problem, self._schedule(number), generator, on_round)
        return partial(BulkFit, dataset, posterior, time_basis, generator)

    def _model(self, fit: BulkFit) -> Model:
        chain, listed = fit.chain, fit.problem.listing.confidences.nnz
        acting = float(chain.prior_odds.listed.mean()) if listed else 0.0
        chosen = {
            "direct_edges": int(fit.edge_counts.sum()),
            "mrna_weight": round(chain.problem.regulons.mrna_weight, 3),
            "mrna_z": round(chain.problem.regulons.mrna_z, 2),
            "network_share": round(fit.network_share(), 3),
            "weight_power": round(fit.posterior.weight_power, 2),
            "latent_factors": chain.noise.factor_count,
            "at_rest": round(chain.noise.rest, 3),
            "prior_weight": round(acting, 4),
        }
        return self.model(fit.dynamics, fit.evidence, chosen)


def _prior_p_value(problem: Problem) -> float | None:
    listing = problem.listing
    if not listing.confidences.nnz:
        return None
    centred = problem.values - problem.values.mean(1, keepdim=True)
    loadings, deviations = principal_components(centred, TESTED_COMPONENTS)
    places = (loadings * deviations).cpu().numpy()
    return held_out_p_value(listing.confidences, listing.signs, places)
