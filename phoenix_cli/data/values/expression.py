"""Expression as it was read: any order, any scale, perhaps too large to hold."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from phoenix_cli.errors import InputError

GENE_COLUMNS = (
    "gene", "gene_id", "genes", "gene_ids", "ensembl_gene_id", "ensembl_id", "ensembl",
    "gene_stable_id", "id", "id_ref", "probe", "probe_id", "feature", "feature_id", "orf", "locus",
)  # fmt: skip
SYMBOL_COLUMNS = (
    "gene_name", "gene_names", "symbol", "gene_symbol", "gene_symbols", "hgnc_symbol", "mgi_symbol",
    "external_gene_name", "feature_name",
)  # fmt: skip
SUMMARY_ROW = re.compile(r"__\w+|N_(unmapped|multimapping|noFeature|ambiguous)|(?i:totals?)")
BLOCK_VALUES = 1 << 24


@dataclass(frozen=True)
class Expression:
    label: str
    genes: np.ndarray  # of str; names may repeat
    samples: np.ndarray  # of str
    matrix: Any  # samples x genes as AnnData has it: an array or sparse, in memory or on disk
    checksum: str
    annotations: pd.DataFrame = field(default_factory=pd.DataFrame)  # a row per sample, if any
    other_names: list[tuple[str, str]] = field(default_factory=list)  # gene, another name for it
    notes: list[str] = field(default_factory=list)
    from_anndata: bool = False

    def __post_init__(self) -> None:
        if not len(self.genes):
            raise InputError(f"{self.label} names no genes. Put their names in the first column.")

    def blocks(self) -> Iterator[tuple[slice, slice, Any]]:
        """Parts of the matrix that are cheap to read, each with its samples and its genes."""
        samples, genes = self.matrix.shape
        layout = getattr(self.matrix, "format", None)
        size = BLOCK_VALUES * (4 if layout else 1)
        length, other = (genes, samples) if layout == "csc" else (samples, genes)
        step = max(1, size // other)
        for start in range(0, length, step):
            part = slice(start, min(start + step, length))
            where = (slice(None), part) if layout == "csc" else (part, slice(None))
            block = self.matrix[where].astype(np.float32, copy=False)
            self._check_finite(block, *where)
            yield *where, block

    def values(self, samples: np.ndarray) -> np.ndarray:
        """The chosen distinct samples, as genes x samples in float32."""
        values = np.empty((len(samples), len(self.genes)), dtype=np.float32)
        columns = np.full(len(self.samples), -1)
        columns[samples] = np.arange(len(samples))
        for rows, genes, block in self.blocks():
            wanted = columns[rows] >= 0
            values[columns[rows][wanted], genes] = dense(block[wanted])
        return values.T

    def some_values(self) -> np.ndarray:
        """Up to about a million values from the first block, none of them missing."""
        block = next(self.blocks())[2]
        values = dense(block[:: max(1, block.shape[0] * block.shape[1] // 1_000_000)])
        return values[~np.isnan(values)]

    def _check_finite(self, block: Any, rows: slice, genes: slice) -> None:
        if np.isinf(block if isinstance(block, np.ndarray) else block.data).any():
            sample, gene = np.argwhere(np.isinf(dense(block)))[0]
            raise InputError(
                f"{self.label} has an infinite value for gene {self.genes[genes][gene]} in sample "
                f"{self.samples[rows][sample]}, perhaps from the log of 0. Give the values before "
                "the log, or leave the cell blank."
            )


def dense(block: Any) -> np.ndarray:
    return block if isinstance(block, np.ndarray) else block.toarray()


def distinct_genes(
    genes: np.ndarray, values: np.ndarray, *, add: bool
) -> tuple[list[str], np.ndarray]:
    """Sort the genes, and add or average the rows of a repeated one."""
    codes, names = pd.factorize(genes, sort=True)
    return list(names), combine_rows(values, np.arange(len(codes)), codes, add=add)


def combine_rows(
    values: np.ndarray, rows: np.ndarray, groups: np.ndarray, *, add: bool = False
) -> np.ndarray:
    """For each group, numbered from 0, the mean or sum of its rows' known values."""
    order = np.argsort(groups, kind="stable")
    starts = np.flatnonzero(np.diff(groups[order], prepend=-1))
    sizes = np.diff(starts, append=len(order))
    combined = values[rows[order[starts]]]
    for group in np.flatnonzero(sizes > 1):
        members = values[rows[order[starts[group] : starts[group] + sizes[group]]]]
        known = np.sum(~np.isnan(members), axis=0)
        total = np.nansum(members, axis=0, dtype=np.float64)
        combined[group] = np.where(
            known > 0, total if add else total / np.maximum(known, 1), np.nan
        )
    return combined
