"""Lay a data set out for the chain, in an order that no name can change."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from phoenix_cli.constants import SATURATION, SOME_GENES
from phoenix_cli.dataset.record import Dataset
from phoenix_cli.experiment.arms import Grouping
from phoenix_cli.expression.transform import UNIT
from phoenix_cli.genes.prior import prior_matrices
from phoenix_cli.inference.gaussian_process import SampleKernels, sample_kernels
from phoenix_cli.inference.prior_odds import Listing
from phoenix_cli.inference.regulon_means import RegulonMeans, regulon_means
from phoenix_cli.inference.regulon_regression import RegulonRegression
from phoenix_cli.ode.delays import block_order
from phoenix_cli.ode.propagation import MODES
from phoenix_cli.ode.time_basis import TimeBasis


@dataclass(frozen=True)
class Problem:
    samples: SampleKernels
    values: Tensor  # genes x samples; 0 where missing
    extra: Tensor  # genes x samples: variance beyond the gene's usual; infinite where missing
    listing: Listing
    regulons: RegulonMeans
    perturbed: Tensor  # regulators x samples x (knocked out, knocked down, over-expressed)
    core: Tensor  # the genes that the early rounds use, ascending, with every regulator's own
    prior_weight: float | None
    levelled: bool  # by size factors, which take up part of any response that most genes share
    gene_order: np.ndarray  # the data set's position of each gene
    regulator_order: np.ndarray  # the same for the regulators, among the data set's
    sample_order: np.ndarray


class Regulons:
    """The prior as genes x regulators in the data set's order. All of its fits share this."""

    def __init__(self, dataset: Dataset, weight: float | None) -> None:
        self.weight, prior = weight, None if weight == 0 else dataset.prior
        self.confidences, self.signs = prior_matrices(prior, dataset.regulators, len(dataset.genes))
        self.regression = RegulonRegression(self.confidences, self.signs)


def problem_of(
    dataset: Dataset,
    grouping: Grouping,
    time_basis: TimeBasis,
    rows: np.ndarray,
    prior: Regulons,
    device: torch.device,
) -> Problem:
    """Only the samples in `rows` are used."""
    assert dataset.values is not None
    blocks = block_order(grouping.take(rows))
    rows, sizes = rows[np.concatenate(blocks)], [len(block) for block in blocks]
    grouping, experiment = grouping.take(rows), dataset.experiment
    labels = np.column_stack([experiment.batch, experiment.replicate])[rows]
    samples = sample_kernels(grouping, sizes, labels, time_basis, device)
    unit = np.float32(UNIT * dataset.scaling.spread)
    values = (dataset.values[:, rows] - dataset.scaling.means[:, None]) / unit
    extra = np.where(np.isnan(values), np.inf, _counting_noise(dataset, rows) / unit**2)
    values = np.nan_to_num(values)
    confidences, signs = prior.confidences, prior.signs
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
            perturbed[regulator, grouping.arm == arm, MODES.index(each.mode)] = 1
            if own[regulator] >= 0:  # its own mRNA is then not its regulators' doing
                extra[own[regulator], grouping.arm == arm] = np.inf

    def tensor(array: np.ndarray) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(array)).to(device)

    signs = None if signs is None else signs[genes][:, regulators]
    values = values.astype(np.float32)
    mrna = saturated_mrna(tensor(values[own] * (own >= 0)[:, None]))
    regression = prior.regression.reordered(genes, regulators)
    return Problem(
        samples=samples,
        values=tensor(values),
        extra=tensor(extra.astype(np.float32)),
        listing=Listing(confidences, signs, tensor(own)),
        regulons=regulon_means(regression, values, mrna, sizes),
        perturbed=tensor(perturbed),
        core=tensor(informative_genes(values, confidences, own, SOME_GENES)),
        prior_weight=prior.weight,
        levelled=dataset.preparation.transform.reference is not None,
        gene_order=genes,
        regulator_order=regulators,
        sample_order=rows,
    )


def saturated_mrna(mrna: Tensor) -> Tensor:
    return mrna / (1 + mrna.abs() / SATURATION)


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
