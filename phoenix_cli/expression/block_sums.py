"""Sums over a matrix that may be too large to hold, each in one pass over its blocks."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from phoenix_cli.expression.matrix import Expression, dense
from phoenix_cli.expression.transform import Transform


@dataclass(frozen=True)
class Survey:
    """Per sample of the file, and per distinct gene over the samples that were asked about."""

    totals: np.ndarray
    signatures: np.ndarray  # see `signatures`
    gene_means: np.ndarray
    detected: np.ndarray  # the samples in which the gene is not 0


def survey(expression: Expression, samples: np.ndarray) -> Survey:
    used = np.isin(np.arange(len(expression.samples)), samples).astype(np.float64)
    totals, sums = np.zeros(len(used)), np.zeros((len(used), 2), dtype=np.int64)
    per_column = np.zeros((2, len(expression.genes)))
    weights = gene_weights(expression.genes)
    for rows, columns, block in expression.blocks():
        known = split_missing(block)[0]
        totals[rows] += known @ np.ones(known.shape[1])
        sums[rows] += signatures(known, weights[columns])
        per_column[:, columns] += [used[rows] @ known, used[rows] @ (known != 0)]
    gene_sums, detected = (np.bincount(expression.gene_of_column, each) for each in per_column)
    return Survey(totals, sums, gene_sums / len(samples), detected)


def gene_weights(genes: Iterable[str]) -> np.ndarray:
    return np.array([(1, zlib.crc32(gene.encode())) for gene in genes], dtype=np.int64)


def signatures(block: Any, weights: np.ndarray) -> np.ndarray:
    """Two sums for each row, over its values' bits: whole numbers, so exact in any order.

    The first ignores which gene has which value, and the second tells its ties apart.
    """
    return mapped(block, lambda values: (values + 0).view(np.int32).astype(np.int64)) @ weights


def content_ranks(sums: np.ndarray) -> np.ndarray:
    """Ranks that follow from the samples' `signatures`, yet are unrelated to their depth."""
    shifted = sums - sums[np.argmin(sums[:, 0])]  # so that a constant gene changes nothing
    first = pd.util.hash_array(shifted[:, 0])
    return np.argsort(np.lexsort((pd.util.hash_array(sums[:, 1]), first)))


def cell_moments(
    expression: Expression, cells: np.ndarray, size_factors: np.ndarray, transform: Transform
) -> tuple[np.ndarray, np.ndarray]:
    """Each distinct gene's mean and variance after the transform.

    They are close enough for choosing genes: a missing value is 0, and repeated rows add up.
    """
    used, factors = np.zeros(len(expression.samples)), np.ones(len(expression.samples))
    used[cells], factors[cells] = 1 / len(cells), size_factors
    zero = transform.apply(np.zeros(1, dtype=np.float32))
    sums = np.zeros((2, len(expression.genes)))
    for rows, columns, block in expression.blocks():
        known, scale = split_missing(block)[0], (1 / factors[rows, None]).astype(np.float32)
        scaled = known * scale if isinstance(known, np.ndarray) else known.multiply(scale)
        above = mapped(scaled, lambda values: transform.apply(values) - zero)
        sums[:, columns] += [used[rows] @ above, used[rows] @ mapped(above, np.square)]
    means = np.bincount(expression.gene_of_column, sums[0])
    variances = np.bincount(expression.gene_of_column, sums[1] - sums[0] ** 2)
    return means + zero, np.where(variances > 1e-6 * means**2, variances, 0)


def pooled_means(expression: Expression, members: Any) -> np.ndarray:
    """The file's genes x groups. `members` is sparse, groups x the file's samples, and 0 or 1."""
    members = members.tocsc()
    sums = np.zeros((members.shape[0], len(expression.genes)))
    counts = np.asarray(members.sum(axis=1)) + np.zeros_like(sums)
    for rows, columns, block in expression.blocks():
        known, missing = split_missing(block)
        # In the block's own layout, so that scipy converts the small matrix and not the large.
        part = members[:, rows].asformat(getattr(known, "format", "csr"))
        sums[:, columns] += dense(part @ known)
        if missing is not None:
            counts[:, columns] -= part @ missing
    return (sums / np.where(counts > 0, counts, np.nan)).T.astype(np.float32)


def relative_totals(expression: Expression, genes: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Each sample's total over these distinct genes, as a share of their levels where known."""
    level_of_gene = np.bincount(genes, levels, len(expression.distinct_genes))
    copies = np.bincount(expression.gene_of_column)
    expected = (level_of_gene / copies)[expression.gene_of_column]
    totals, lacking = np.zeros((2, len(expression.samples)))
    for rows, columns, block in expression.blocks():
        known, missing = split_missing(block)
        totals[rows] += known @ (expected[columns] > 0).astype(np.float64)
        if missing is not None:
            lacking[rows] += missing @ expected[columns]
    return np.divide(totals, np.sum(levels) - lacking, out=np.ones_like(totals), where=totals > 0)


def split_missing(block: Any) -> tuple[Any, np.ndarray | None]:
    """The block with 0 for each missing value, and where those are, if it has any."""
    if not np.isnan(block if isinstance(block, np.ndarray) else block.data).any():
        return block, None
    return np.nan_to_num(dense(block)), np.isnan(dense(block))


def mapped(block: Any, function: Any) -> Any:
    """Apply a function that keeps 0 at 0."""
    if isinstance(block, np.ndarray):
        return function(block)
    copy = type(block)(block)
    copy.data = function(block.data)
    return copy
