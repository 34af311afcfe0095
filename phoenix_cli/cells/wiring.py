"""From chains on the cells to each edge's probability and weight."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.cells.edge_sampler import CellChain, CellProblem
from phoenix_cli.cells.gene_trends import (
    Covariation,
    GeneTrends,
    measure_covariation,
    measure_trends,
)
from phoenix_cli.cells.libraries import CellSample
from phoenix_cli.cells.metacells import Atlas
from phoenix_cli.cells.transport import Flow
from phoenix_cli.constants import COMPONENTS
from phoenix_cli.edges.coexpression import PairFeatures, measure_coexpression
from phoenix_cli.edges.latent_class import EffectPosterior, edge_probabilities
from phoenix_cli.edges.ranking import Evidence
from phoenix_cli.genes.prior import prior_matrices
from phoenix_cli.inference.contrasts import edge_evidence
from phoenix_cli.inference.prior_odds import Listing
from phoenix_cli.inference.problem import informative_genes
from phoenix_cli.inference.sampler import Schedule
from phoenix_cli.progress import OnRound
from phoenix_cli.tensors.linear_algebra import leading_components

CORE_GENES = 2000
SAMPLED_REGULATORS = 400  # in the chains; the others' edges rest on the prior and co-expression


@dataclass(frozen=True)
class Wiring:
    evidence: Evidence
    features: PairFeatures | None
    regulators: np.ndarray  # those of the chains, as places among the data set's
    weights: Tensor  # genes x those: the mean, in the units of the courses
    activities: Tensor  # their courses
    trends: GeneTrends
    covariation: Covariation
    listed_share: float  # of the prior's edges that act
    leading: Tensor  # the chance that each regulates a regulator, and follows none that is like it


def infer_wiring(
    sample: CellSample,
    atlas: Atlas,
    flow: Flow,
    prior_weight: float | None,
    schedule: Schedule,
    generator: np.random.Generator,
    on_round: OnRound,
) -> Wiring:
    dataset, genes = sample.dataset, len(sample.means)
    prior = None if prior_weight == 0 else dataset.prior
    confidences, signs = prior_matrices(prior, dataset.regulators, len(dataset.genes))
    states = atlas.metacells.states.cpu().numpy()
    chosen = _likely_regulators(sample, confidences.count_nonzero(0), states.var(1))
    own = np.where(dataset.regulators < genes, dataset.regulators, -1)[chosen]
    core = torch.from_numpy(informative_genes(states, confidences, own, CORE_GENES))
    covariation = measure_covariation(sample, atlas, core.to(sample.device))
    trends = measure_trends(sample, atlas, flow, covariation)
    listing = Listing(
        confidences[:, chosen],
        None if signs is None else signs[:, chosen],
        torch.from_numpy(own).to(sample.device),
    )
    totals = trends.values.new_zeros(schedule.chains, 3, genes, len(chosen))
    activities, power = 0 * trends.values[own], 0.0
    listed_share, leading = 0.0, 0 * activities[:, 0]
    for total, seed in zip(
        totals, generator.integers(2**62, size=len(totals)).tolist(), strict=True
    ):
        chain = CellChain(CellProblem(trends, covariation, listing, prior_weight), seed)
        for number in range(schedule.warm_up + schedule.averaged):
            expected = chain.round(number)
            if number >= schedule.warm_up:
                total.scatter_add_(2, chain.candidates.expand(3, -1, -1), expected)
                leading += chain.leading / (schedule.chains * schedule.averaged)
            on_round()
        activities += chain.activities / schedule.chains
        power += chain.prior_odds.weight_power / schedule.chains
        listed_share += (
            float(chain.prior_odds.listed.mean()) / schedule.chains * bool(confidences.nnz)
        )
    totals /= totals[:, :1].clamp(min=schedule.averaged)
    inclusion, weights, _ = totals.mean(0)
    # A regulator that regulates no other cannot steer the cell.
    leading *= 1 - (1 - inclusion[own[own >= 0]]).prod(0)
    evidence, features = _weigh(
        sample, covariation, _effects(sample, chosen, totals, power), confidences.nnz > 0, generator
    )
    return Wiring(
        evidence,
        features,
        chosen,
        weights,
        activities,
        trends,
        covariation,
        listed_share,
        leading,
    )


def _likely_regulators(
    sample: CellSample, degrees: np.ndarray, variances: np.ndarray
) -> np.ndarray:
    """The perturbed come first, then those with many listed targets, then those that vary."""
    regulators = sample.dataset.regulators
    tried = [each.regulator for arm in sample.libraries.grouping.arms for each in arm.perturbations]
    spreads = np.append(variances, np.median(variances))[np.minimum(regulators, len(variances))]
    order = np.lexsort((spreads, degrees * spreads**0.5, np.isin(regulators, tried)))
    return np.sort(order[-SAMPLED_REGULATORS:])


def _effects(
    sample: CellSample, chosen: np.ndarray, totals: Tensor, power: float
) -> EffectPosterior:
    """`totals` is chains x the three moments x genes x chosen regulators."""
    genes, moments = totals.shape[2], totals.mT.flatten(2).cpu().numpy()
    pairs, tried = (chosen[:, None] * genes + np.arange(genes)).ravel(), moments[:, 0].any(0)
    weights, squares = moments[:, 1:, tried].sum(0) / moments[:, 0, tried].sum(0)
    perturbed, moved = edge_evidence(sample.library_states, sample.grouping)
    shown = np.searchsorted(sample.dataset.regulators, perturbed), moved.cpu().numpy()
    return EffectPosterior(
        pairs[tried], moments[:, 0, tried], weights, squares - weights**2, power, *shown
    )


def _weigh(
    sample: CellSample,
    covariation: Covariation,
    effects: EffectPosterior,
    listed: bool,
    generator: np.random.Generator,
) -> tuple[Evidence, PairFeatures | None]:
    dataset, genes = sample.dataset, len(sample.means)
    features = None
    if listed and dataset.prior is not None:
        profiles = torch.nn.functional.normalize(
            sample.values - sample.values.mean(1, keepdim=True), dim=1, eps=1e-3
        )
        coexpression = measure_coexpression(
            *leading_components(profiles, COMPONENTS, generator), covariation.core
        )
        features = PairFeatures(dataset.prior, coexpression, dataset.regulators)
    evidence = edge_probabilities(effects, features, dataset.regulators, genes)
    # The weights are in the units of the courses, and not in the field's.
    return replace(evidence, variances=None), features
