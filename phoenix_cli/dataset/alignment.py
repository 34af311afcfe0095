"""Samples put on given genes and a given scale. A fit and every later command do it here."""

import logging
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import pandas as pd

from phoenix_cli.dataset.record import Preparation
from phoenix_cli.errors import InputError
from phoenix_cli.experiment.table import Experiment
from phoenix_cli.expression.block_sums import relative_totals
from phoenix_cli.expression.matrix import Expression
from phoenix_cli.expression.size_factors import DepthReference
from phoenix_cli.expression.sparse_cells import Cells, slices
from phoenix_cli.expression.transform import LOGGED, Scaling, Transform
from phoenix_cli.genes.names import NameIndex, check_overlap

logger = logging.getLogger(__name__)


class Fitted(Protocol):
    """What the readers need of a model."""

    @property
    def genes(self) -> tuple[str, ...]: ...
    @property
    def unmeasured(self) -> tuple[str, ...]: ...
    @property
    def scaling(self) -> Scaling: ...
    @property
    def preparation(self) -> Preparation: ...


@dataclass(frozen=True)
class States:
    samples: tuple[str, ...]
    values: np.ndarray  # the model's genes x samples, transformed, float32, no NaN
    size_factors: np.ndarray  # per sample, for `Transform.invert`


@dataclass(frozen=True)
class AnnotatedCells:
    """All of a file's cells or samples, in its own order."""

    samples: tuple[str, ...]
    cells: Cells  # on the model's genes
    obs: pd.DataFrame  # a row per cell, numbered from 0
    obsm: dict[str, Any]


@dataclass(frozen=True)
class AlignedData:
    """An experiment on a model's genes, scale and unit of time, laid out as in `Dataset`."""

    experiment: Experiment
    values: np.ndarray | None
    cells: Cells | None
    size_factors: np.ndarray
    unmeasured: tuple[str, ...]  # the model's own, then perturbed genes that it lacks


def size_factors(
    expression: Expression, index: NameIndex, samples: np.ndarray, reference: DepthReference | None
) -> np.ndarray:
    """For these samples of the file, whose distinct genes are in `index`."""
    if reference is None:
        return np.ones(len(samples))
    genes = index.match(reference.genes, any_case=True).positions
    genes, levels = genes[genes >= 0], reference.levels[genes >= 0]
    if reference.by_totals:
        return relative_totals(expression, genes, levels)[samples]
    matrix, present = expression.sparse(samples, genes, add=True), replace(reference, levels=levels)
    parts = (matrix[rows].toarray().T for rows in slices(*matrix.shape))
    return np.concatenate([present.size_factors(part) for part in parts])


def read_cells(
    expression: Expression,
    samples: np.ndarray,
    genes: np.ndarray,
    transform: Transform,
    factors: np.ndarray,
) -> Cells:
    matrix = expression.sparse(samples, genes, add=transform.scale in LOGGED)
    if (layer := expression.velocities) is None:
        return Cells(matrix, factors, transform)
    found = pd.Index(layer.distinct_genes).get_indexer(pd.Index(expression.distinct_genes)[genes])
    columns = np.unique(layer.gene_of_column, return_index=True)[1][found]
    velocities = layer.values(samples, columns)
    velocities[found < 0] = np.nan
    if np.isnan(velocities).all():
        raise InputError(f"{expression.label} has no velocity for any gene that is modelled.")
    return Cells(matrix, factors, transform, velocities)


def states_of(read: AnnotatedCells, rows: np.ndarray, model: Fitted) -> States:
    """A missing value becomes the gene's mean in training."""
    values = read.cells.values(rows)
    values = np.where(np.isnan(values), model.scaling.means[:, None], values)
    return States(tuple(read.samples[row] for row in rows), values, read.cells.size_factors[rows])


def on_model_genes(label: str, index: NameIndex, values: np.ndarray, model: Fitted) -> np.ndarray:
    """`values` have a row for each gene of `index`. A gene of the model that it lacks gets NaN."""
    rows = index.with_aliases(model.preparation.aliases).match(model.genes, any_case=True).positions
    check_overlap(label, index.genes, int((rows >= 0).sum()), model.genes)
    if unused := len(index.genes) - len(set(rows[rows >= 0])):
        logger.info("Genes that the model does not have, left out: %s", f"{unused:,}")
    found = values[rows].astype(np.float32)
    found[rows < 0] = np.nan
    return found


def regulator_index(model: Fitted) -> NameIndex:
    """Finds the model's genes, and then its unmeasured regulators."""
    return NameIndex(model.genes + model.unmeasured, model.preparation.aliases)
