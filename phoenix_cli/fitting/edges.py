"""Weigh candidate edges against the data, and give a field the edges that stand."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.core.field import Field
from phoenix_cli.core.parameters import Parameters, with_edges
from phoenix_cli.core.regression import (
    gram_matrices,
    linearise,
    shortlist,
    working_rates,
)
from phoenix_cli.core.selection import Beliefs, Posterior, covariate_fits, sample_posterior
from phoenix_cli.core.series import Series
from phoenix_cli.fitting.plain import PlainDataset
from phoenix_cli.scoring.regulons import confidences_of

PRIOR_WEIGHTS = (0.0, 0.1, 0.5, 0.9)
EDGE_PENALTIES = (0.5, 3.0, 20.0)
USUAL_SETTINGS = (0.5, 3.0)
HEAD_START = 0.3
TRIAL_GENES = 400
LEAST_INCLUSION = 0.2


@dataclass(frozen=True)
class Candidates:
    """The regulators, and the prior's edges among them by ascending target * genes + source."""

    regulators: Tensor
    keys: Tensor
    signs: Tensor
    confidences: Tensor  # around 1

    @classmethod
    def of(cls, dataset: PlainDataset, device: torch.device) -> "Candidates":
        prior = dataset.prior
        keys, signs, confidences = np.empty(0, np.int64), np.empty(0), np.empty(0)
        if prior is not None:
            keys = prior.targets * len(dataset.course.genes) + prior.sources
            order = np.argsort(keys)
            order = order[np.isin(prior.sources[order], dataset.regulators)]
            keys, signs, confidences = keys[order], prior.signs[order], confidences_of(prior)[order]
        return cls(
            torch.tensor(dataset.regulators, device=device),
            torch.tensor(keys, device=device),
            torch.tensor(signs, dtype=torch.float32, device=device),
            torch.tensor(confidences, dtype=torch.float32, device=device),
        )


class EdgeSearch:
    """The edge regressions of one field on one set of samples."""

    def __init__(self, field: Field, series: Series, candidates: Candidates) -> None:
        self.field, self.candidates = field, candidates
        self.regression = linearise(field, series)
        self.sources = shortlist(self.regression, field, candidates.regulators, candidates.keys)
        self.targets = torch.arange(len(self.sources), device=self.sources.device)
        self.grams = gram_matrices(self.regression, self.targets, self.sources)
        self.freedom = self.regression.gates.count_nonzero(1).float()

    def posterior(self, prior_weight: float, penalty: float, sweeps: int, seed: int) -> Posterior:
        beliefs = self._beliefs(self.targets, prior_weight, penalty)
        generator = torch.Generator().manual_seed(seed)
        return sample_posterior(
            self.grams, self.freedom, beliefs, sweeps, generator, learn_hubs=True
        )

    def best_settings(
        self, held_out: Series, prior_weight: float | None, seed: int
    ) -> tuple[float, float]:
        """Return the prior weight and edge penalty whose slopes best predict held-out intervals.

        All settings run as one batch, on an even spread of the genes.
        """
        weights = PRIOR_WEIGHTS if len(self.candidates.keys) else (0.0,)
        settings = list(
            product(weights if prior_weight is None else (prior_weight,), EDGE_PENALTIES)
        )
        targets = self.targets[:: -(-len(self.targets) // TRIAL_GENES)]
        each = [vars(self._beliefs(targets, *setting)) for setting in settings]
        beliefs = Beliefs(**{name: torch.cat([one[name] for one in each]) for name in each[0]})
        repeated = targets.repeat(len(settings))
        grams, generator = self.grams[repeated], torch.Generator().manual_seed(seed)
        slopes = sample_posterior(
            grams, self.freedom[repeated], beliefs, 3, generator, learn_hubs=False
        ).slopes
        # The coefficients that turn a Gram matrix's columns into the residual.
        residual = torch.cat([-slopes, torch.ones_like(slopes[:, :1])], 1)[:, :, None]
        residual = torch.cat([-covariate_fits(grams) @ residual, residual], 1)
        tests = gram_matrices(linearise(self.field, held_out), targets, self.sources[targets])
        errors = residual.mT @ tests.repeat(len(settings), 1, 1) @ residual
        # On a few intervals the best setting is mostly luck, so the usual ones get a head start.
        unusual = errors.new_tensor([sum(np.not_equal(each, USUAL_SETTINGS)) for each in settings])
        handicaps = 1 + unusual * HEAD_START / len(held_out.starts)
        return settings[int((errors.view(len(settings), -1).sum(1) * handicaps).argmin())]

    def rewired(self, parameters: Parameters, posterior: Posterior) -> Parameters:
        """Give the parameters the likely edges, and newly regulated genes the rate they assume."""
        likely = posterior.inclusion > LEAST_INCLUSION
        targets = likely.nonzero()[:, 0].contiguous()
        rates = torch.where(likely.any(1), working_rates(self.field), self.field.rate)
        parameters = with_edges(parameters, self.sources[likely], targets, posterior.slopes[likely])
        return parameters.with_rates(rates)

    def _beliefs(self, targets: Tensor, prior_weight: float, penalty: float) -> Beliefs:
        """`prior_weight` is the chance that an edge of the prior acts in these data."""
        candidates, sources = self.candidates, self.sources[targets]
        confidences = signs = torch.zeros(sources.shape, device=sources.device)
        if len(candidates.keys) and prior_weight > 0:
            keys = targets[:, None] * len(self.targets) + sources
            places = torch.searchsorted(candidates.keys, keys).clamp(max=len(candidates.keys) - 1)
            listed = candidates.keys[places] == keys
            confidences = listed * candidates.confidences[places]
            signs = listed * candidates.signs[places]
        unlisted_per_gene = 0.15 + 1.5 * (1 - prior_weight)
        open_odds = min(unlisted_per_gene / len(candidates.regulators), 0.2)
        # Slopes are penalised per standard deviation of the regulator, unless it hardly varies.
        variances = self.regression.activities.var(1, correction=0)
        variances = variances + 0.1 * variances.mean() + 1e-8
        gates = self.regression.gates[targets].square().mean(1, keepdim=True) + 1e-8
        return Beliefs(
            sources=sources,
            listed_odds=confidences * prior_weight / (1.001 - prior_weight),
            open_odds=open_odds * (sources != targets[:, None]),
            signs=signs,
            ridge=penalty * gates * variances[sources],
        )
