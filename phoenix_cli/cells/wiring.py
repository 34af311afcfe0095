"""Average the chains on the cells into each edge's inclusion probability and weight."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from phoenix_cli.cells.edge_sampler import CellChain
from phoenix_cli.cells.gene_trends import Covariation, GeneTrends
from phoenix_cli.cells.transport import Flow
from phoenix_cli.constants import COMPONENTS
from phoenix_cli.edges.coexpression import PairFeatures, measure_coexpression
from phoenix_cli.edges.latent_class import EffectPosterior, edge_probabilities
from phoenix_cli.genes.prior import prior_matrices
from phoenix_cli.inference.contrasts import edge_evidence
from phoenix_cli.inference.prior_odds import Listing
from phoenix_cli.inference.problem import informative_genes
from phoenix_cli.inference.sampler import Schedule
from phoenix_cli.progress import OnRound
from phoenix_cli.tensors.linear_algebra import leading_components

CORE_GENES = 2000  # that activities are read from
SAMPLED_REGULATORS = 400  # in the chains; the others' edges rest on the prior and co-expression


class Wiring:
    """`regulators` are those of the chains, as places among the data set's.

    `weights` (genes x those) and `activities` are posterior means, in the units of the `trends`.
    `leading` is the probability that each regulates a regulator, and follows none that is like it.
    `listed_share` is the share of the prior's edges that act.
    """

    def __init__(
        self, flow: Flow, prior_weight: float | None, schedule: Schedule, on_round: OnRound
    ) -> None:
        self.sample = sample = flow.atlas.sample
        dataset, genes, chains = sample.dataset, len(sample.means), schedule.chains
        prior = None if prior_weight == 0 else dataset.prior
        confidences, signs = prior_matrices(prior, dataset.regulators, genes)
        states = flow.atlas.states.cpu().numpy()
        self.regulators = chosen = self._likeliest(confidences.count_nonzero(0), states.var(1))
        own = np.where(dataset.regulators < genes, dataset.regulators, -1)[chosen]
        core = torch.from_numpy(informative_genes(states, confidences, own, CORE_GENES))
        self.trends = GeneTrends(flow, Covariation(flow.atlas, core.to(sample.device)))
        signs = None if signs is None else signs[:, chosen]
        listing = Listing(confidences[:, chosen], signs, torch.from_numpy(own).to(sample.device))

        totals = self.trends.values.new_zeros(chains, 3, genes, len(chosen))
        self.activities = torch.zeros_like(self.trends.values[own])
        self.leading = self.activities.new_zeros(len(chosen))
        self.listed_share = power = 0.0
        seeds = sample.generator.integers(2**62, size=chains).tolist()
        for total, seed in zip(totals, seeds, strict=True):
            chain = CellChain(self.trends, listing, prior_weight, seed)
            for number in range(schedule.warm_up + schedule.averaged):
                expected = chain.round(number)
                if number >= schedule.warm_up:
                    total.scatter_add_(2, chain.candidates.expand(3, -1, -1), expected)
                    self.leading += chain.leading / (chains * schedule.averaged)
                on_round()
            self.activities += chain.activities / chains
            power += chain.prior_odds.weight_power / chains
            if confidences.nnz:
                self.listed_share += float(chain.prior_odds.listed.mean()) / chains
        totals /= totals[:, :1].clamp(min=schedule.averaged)
        inclusion, self.weights, _ = totals.mean(0)
        # A regulator that regulates no other cannot steer the cell.
        self.leading *= 1 - (1 - inclusion[own[own >= 0]]).prod(0)

        self.features = self._pair_features(power) if confidences.nnz else None
        effects = self._effects(totals)
        evidence = edge_probabilities(effects, self.features, dataset.regulators, genes)
        # The weights are in the units of the trends, and not in the field's.
        self.evidence = replace(evidence, variances=None)

    def _likeliest(self, degrees: np.ndarray, variances: np.ndarray) -> np.ndarray:
        """The perturbed come first, then those with many listed targets, then those that vary."""
        regulators, arms = self.sample.dataset.regulators, self.sample.libraries.grouping.arms
        tried = [each.regulator for arm in arms for each in arm.perturbations]
        own = np.append(variances, np.median(variances))[np.minimum(regulators, len(variances))]
        order = np.lexsort((own, degrees * own**0.5, np.isin(regulators, tried)))
        return np.sort(order[-SAMPLED_REGULATORS:])

    def _effects(self, totals: Tensor) -> EffectPosterior:
        """`totals` is chains x the three moments x genes x regulators."""
        genes, moments = totals.shape[2], totals.mT.flatten(2).cpu().numpy()
        tried = moments[:, 0].any(0)
        pairs = (self.regulators[:, None] * genes + np.arange(genes)).ravel()[tried]
        inclusion = moments[:, 0, tried]
        weights, squares = moments[:, 1:, tried].sum(0) / inclusion.sum(0)
        perturbed, moved = edge_evidence(self.sample.library_states, self.sample.grouping)
        shown = np.searchsorted(self.sample.dataset.regulators, perturbed), moved.cpu().numpy()
        return EffectPosterior(pairs, inclusion, weights, squares - weights**2, *shown)

    def _pair_features(self, weight_power: float) -> PairFeatures:
        dataset, values = self.sample.dataset, self.sample.values
        assert dataset.prior is not None
        profiles = normalize(values - values.mean(1, keepdim=True), dim=1, eps=1e-3)
        loadings, deviations = leading_components(profiles, COMPONENTS, self.sample.generator)
        coexpression = measure_coexpression(loadings, deviations, self.trends.covariation.core)
        return PairFeatures(dataset.prior, coexpression, dataset.regulators, weight_power)
