"""Lay a data set out for the chain, in an order that no name can change."""

from dataclasses import dataclass
from typing import get_args

import numpy as np
import torch
from scipy import sparse

from phoenix_cli.constants import SOME_GENES
from phoenix_cli.data.dataset import Dataset
from phoenix_cli.data.experiment import Mode
from phoenix_cli.data.values.scaling import UNIT
from phoenix_cli.design.arms import Grouping
from phoenix_cli.design.course import Course
from phoenix_cli.design.history import block_order
from phoenix_cli.inference.activities import saturated_mrna
from phoenix_cli.inference.chain import Problem
from phoenix_cli.inference.odds import Listing
from phoenix_cli.inference.regulon_means import regulon_means
from phoenix_cli.inference.regulon_regression import RegulonRegression
from phoenix_cli.inference.samples import choose_rates, relate_samples
from phoenix_cli.scoring.regulons import prior_matrices


@dataclass(frozen=True)
class Posed:
    problem: Problem
    genes: np.ndarray  # the data set's position of each of the problem's genes
    regulators: np.ndarray  # the same for its regulators, among the data set's regulators
    samples: np.ndarray


def pose(
    dataset: Dataset,
    grouping: Grouping,
    course: Course,
    rows: np.ndarray,
    prior_weight: float | None,
    device: torch.device,
) -> Posed:
    """Only the samples in `rows` are used."""
    assert dataset.values is not None
    blocks = block_order(grouping.take(rows))
    rows = rows[np.concatenate(blocks)]
    grouping, experiment = grouping.take(rows), dataset.experiment
    labels = np.column_stack([experiment.batch, experiment.replicate])[rows]
    samples = relate_samples(
        grouping, list(map(len, blocks)), labels, course, choose_rates(grouping), device
    )
    scaling = dataset.scaling
    unit = np.float32(UNIT * scaling.spread)
    values = (dataset.values[:, rows] - scaling.means[:, None]) / unit
    extra = np.where(np.isnan(values), np.inf, _counting_noise(dataset, rows) / unit**2)
    values = np.nan_to_num(values)
    prior = None if prior_weight == 0 else dataset.prior
    confidences, signs = prior_matrices(prior, dataset.regulators, len(dataset.genes))
    genes, regulators = _content_order(values, dataset.regulators, confidences)

    place = np.append(np.argsort(genes), -1)
    positions = dataset.regulators[regulators]
    own = place[np.minimum(positions, len(genes))]
    values, extra, confidences = values[genes], extra[genes], confidences[genes][:, regulators]
    perturbed = np.zeros((len(own), len(rows), 3), np.float32)
    number = dict(zip(positions.tolist(), range(len(own)), strict=True))
    for arm in np.unique(grouping.arm):
        for each in grouping.arms[arm].perturbations:
            regulator = number[each.regulator]
            perturbed[regulator, grouping.arm == arm, get_args(Mode).index(each.mode)] = 1
            if own[regulator] >= 0:  # its own mRNA is then not its regulators' doing
                extra[own[regulator], grouping.arm == arm] = np.inf

    def on_device(array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(np.ascontiguousarray(array)).to(device)

    signs = None if signs is None else signs[genes][:, regulators]
    values = values.astype(np.float32)
    mrna = saturated_mrna(on_device(values[own] * (own >= 0)[:, None]))
    regression = RegulonRegression(confidences, signs)
    problem = Problem(
        samples=samples,
        values=on_device(values),
        extra=on_device(extra.astype(np.float32)),
        listing=Listing(confidences, signs, on_device(own)),
        regulons=regulon_means(regression, values, mrna, list(map(len, blocks))),
        perturbed=on_device(perturbed),
        core=on_device(informative_genes(values, confidences, own, SOME_GENES)),
        prior_weight=prior_weight,
        levelled=dataset.preparation.transform.reference is not None,
    )
    return Posed(problem, genes, regulators, rows)


def _counting_noise(dataset: Dataset, rows: np.ndarray) -> np.ndarray | float:
    """Return how much more a value varies by sampling than the gene's median one does."""
    transform = dataset.preparation.transform
    if dataset.sampling is not None:
        variances = dataset.sampling[:, rows]
    elif transform.scale == "counts" and dataset.values is not None:
        factors = dataset.size_factors[rows].astype(np.float32)
        counts = transform.invert(np.nan_to_num(dataset.values[:, rows]), factors) + np.float32(0.5)
        variances = counts / np.square((counts + factors) * np.float32(np.log(2)))
    else:
        return 0.0
    return np.maximum(variances - np.median(variances, axis=1, keepdims=True), 0)


def _content_order(
    values: np.ndarray, regulators: np.ndarray, confidences: sparse.csr_array
) -> tuple[np.ndarray, np.ndarray]:
    """Order genes by their values, and regulators by their own and their listed targets'."""
    # Rounded, so that rescaling the input, which changes its last digits, leaves the order alone.
    keys = np.round(values * 64) @ np.cos(np.arange(values.shape[1]))
    own = np.append(keys, np.inf)[np.minimum(regulators, len(keys))]
    listed = np.round(keys * 1024) @ confidences.sign().astype(np.float64)
    return np.argsort(keys, kind="stable"), np.lexsort((listed, own))


def informative_genes(
    values: np.ndarray, confidences: sparse.csr_array, own: np.ndarray, most: int
) -> np.ndarray:
    """Pick the genes that say most about activities: listed targets, and those that vary."""
    if len(values) <= 1.5 * most:
        return np.arange(len(values))
    worth = values.var(1) * np.where(confidences.count_nonzero(1) > 0, 10, 1)
    return np.union1d(np.argsort(-worth, kind="stable")[:most], own[own >= 0])
