"""From chains on the cells to each edge's probability and weight."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.fitting.cells.atlas import Atlas, leading_components
from phoenix_cli.fitting.cells.chain import CellChain, CellProblem
from phoenix_cli.fitting.cells.courses import Courses, measure_courses
from phoenix_cli.fitting.cells.covariation import Covariation, measure_covariation
from phoenix_cli.fitting.cells.sample import Sample
from phoenix_cli.fitting.cells.transport import Flow
from phoenix_cli.fitting.once import Effort
from phoenix_cli.fitting.problem import informative_genes
from phoenix_cli.inference.odds import Listing
from phoenix_cli.scoring.calibration import Findings, weigh
from phoenix_cli.scoring.evidence import Evidence
from phoenix_cli.scoring.regulons import (
    COMPONENTS,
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
    totals, activities = courses.values.new_zeros(4, genes, len(chosen)), 0 * courses.values[own]
    schedule, listed_share, leading = effort.schedule, 0.0, 0 * activities[:, 0]
    for seed in generator.integers(2**62, size=effort.chains).tolist():
        chain = CellChain(CellProblem(courses, covariation, listing, prior_weight), seed)
        for number in range(schedule.warm_up + schedule.averaged):
            expected = chain.round(number)
            if number >= schedule.warm_up:
                totals.scatter_add_(2, chain.candidates.expand(4, -1, -1), expected)
                leading += chain.leading / (effort.chains * schedule.averaged)
            on_round()
        activities += chain.activities / effort.chains
        listed_share += float(chain.odds.listed.mean()) / effort.chains * bool(confidences.nnz)
    totals /= effort.chains * schedule.averaged
    totals[2:] /= totals[0].clamp(min=1)
    totals[:2].clamp_(max=1)
    # A regulator that regulates no other cannot steer the cell.
    leading *= 1 - (1 - totals[0, own[own >= 0]]).prod(0)
    evidence, features = _weigh(
        sample, atlas, covariation, chosen, totals, confidences.nnz > 0, generator
    )
    return Wiring(
        evidence,
        features,
        chosen,
        totals[2],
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


def _weigh(
    sample: Sample,
    atlas: Atlas,
    covariation: Covariation,
    chosen: np.ndarray,
    totals: Tensor,
    listed: bool,
    generator: np.random.Generator,
) -> tuple[Evidence, PairFeatures | None]:
    dataset, genes = sample.dataset, len(sample.means)
    chances, unlisted, _, t_values = totals.mT.flatten(1).cpu().numpy()
    pairs, tried = (chosen[:, None] * genes + np.arange(genes)).ravel(), chances > 0
    findings = Findings(
        pairs[tried],
        chances[tried],
        unlisted[tried],
        t_values[tried] / chances[tried],
        np.empty(0, np.int64),
        np.empty((0, genes)),
    )
    features = coexpression = None
    if listed and dataset.prior is not None:
        profiles = torch.nn.functional.normalize(
            sample.values - sample.values.mean(1, keepdim=True), dim=1, eps=1e-3
        )
        coexpression = measure_coexpression(
            *leading_components(profiles, COMPONENTS, generator), covariation.core
        )
        features = PairFeatures(dataset.prior, coexpression, dataset.regulators)
    measured = np.flatnonzero(dataset.regulators < genes)
    own_pairs = measured * genes + dataset.regulators[measured]
    shape = len(dataset.regulators), genes
    return weigh(findings, features, coexpression, shape, own_pairs), features
