"""From chains on the cells to each edge's probability and weight."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.constants import COMPONENTS
from phoenix_cli.fitting.cells.atlas import Atlas, leading_components
from phoenix_cli.fitting.cells.chain import CellChain, CellProblem
from phoenix_cli.fitting.cells.courses import Courses, measure_courses
from phoenix_cli.fitting.cells.covariation import Covariation, measure_covariation
from phoenix_cli.fitting.cells.sample import Sample
from phoenix_cli.fitting.cells.transport import Flow
from phoenix_cli.fitting.contrasts import edge_evidence
from phoenix_cli.fitting.once import Effort
from phoenix_cli.fitting.problem import informative_genes
from phoenix_cli.inference.odds import Listing
from phoenix_cli.scoring.direct_edges import Effects, edge_probabilities
from phoenix_cli.scoring.evidence import Evidence
from phoenix_cli.scoring.regulons import (
    PairFeatures,
    measure_coexpression,
    prior_matrices,
)

CORE_GENES = 2000
MOST_REGULATORS = 400  # in the chains; the others' edges rest on the prior and co-expression


@dataclass(frozen=True)
class Wiring:
    evidence: Evidence
    features: PairFeatures | None
    regulators: np.ndarray  # those of the chains, as places among the data set's
    weights: Tensor  # genes x those: the mean, in the units of the courses
    activities: Tensor  # their courses
    courses: Courses
    covariation: Covariation
    listed_share: float  # of the prior's edges that act
    leading: Tensor  # the chance that each regulates a regulator, and follows none that is like it


def infer_wiring(
    sample: Sample,
    atlas: Atlas,
    flow: Flow,
    prior_weight: float | None,
    effort: Effort,
    generator: np.random.Generator,
    on_round: Callable[[], None],
) -> Wiring:
    dataset, genes = sample.dataset, len(sample.means)
    prior = None if prior_weight == 0 else dataset.prior
    confidences, signs = prior_matrices(prior, dataset.regulators, len(dataset.genes))
    states = atlas.metacells.states.cpu().numpy()
    chosen = _likely_regulators(sample, confidences.count_nonzero(0), states.var(1))
    own = np.where(dataset.regulators < genes, dataset.regulators, -1)[chosen]
    core = torch.from_numpy(informative_genes(states, confidences, own, CORE_GENES))
    covariation = measure_covariation(sample, atlas, core.to(sample.device))
    courses = measure_courses(sample, atlas, flow, covariation)
    listing = Listing(
        confidences[:, chosen],
        None if signs is None else signs[:, chosen],
        torch.from_numpy(own).to(sample.device),
    )
    totals = courses.values.new_zeros(effort.chains, 3, genes, len(chosen))
    activities, power = 0 * courses.values[own], 0.0
    schedule, listed_share, leading = effort.schedule, 0.0, 0 * activities[:, 0]
    for total, seed in zip(
        totals, generator.integers(2**62, size=len(totals)).tolist(), strict=True
    ):
        chain = CellChain(CellProblem(courses, covariation, listing, prior_weight), seed)
        for number in range(schedule.warm_up + schedule.averaged):
            expected = chain.round(number)
            if number >= schedule.warm_up:
                total.scatter_add_(2, chain.candidates.expand(3, -1, -1), expected)
                leading += chain.leading / (effort.chains * schedule.averaged)
            on_round()
        activities += chain.activities / effort.chains
        power += chain.odds.weight_power / effort.chains
        listed_share += float(chain.odds.listed.mean()) / effort.chains * bool(confidences.nnz)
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
        courses,
        covariation,
        listed_share,
        leading,
    )


def _likely_regulators(sample: Sample, degrees: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """The perturbed come first, then those with many listed targets, then those that vary."""
    regulators = sample.dataset.regulators
    tried = [each.regulator for arm in sample.libraries.grouping.arms for each in arm.perturbations]
    spreads = np.append(variances, np.median(variances))[np.minimum(regulators, len(variances))]
    order = np.lexsort((spreads, degrees * spreads**0.5, np.isin(regulators, tried)))
    return np.sort(order[-MOST_REGULATORS:])


def _effects(sample: Sample, chosen: np.ndarray, totals: Tensor, power: float) -> Effects:
    """`totals` is chains x the three moments x genes x chosen regulators."""
    genes, moments = totals.shape[2], totals.mT.flatten(2).cpu().numpy()
    pairs, tried = (chosen[:, None] * genes + np.arange(genes)).ravel(), moments[:, 0].any(0)
    weights, squares = moments[:, 1:, tried].sum(0) / moments[:, 0, tried].sum(0)
    perturbed, moved = edge_evidence(sample.library_states, sample.grouping)
    shown = np.searchsorted(sample.dataset.regulators, perturbed), moved.cpu().numpy()
    return Effects(pairs[tried], moments[:, 0, tried], weights, squares - weights**2, power, *shown)


def _weigh(
    sample: Sample,
    covariation: Covariation,
    effects: Effects,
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
