"""Expression as it was read: any order, any scale, perhaps too large to hold."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from phoenix_cli.errors import InputError
from phoenix_cli.expression.scales import check_values, recognise_scale
from phoenix_cli.expression.sparse_cells import slices
from phoenix_cli.options.input_files import Scale

# What the readers of all formats take for genes' IDs, their symbols, and rows that are no genes.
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
PREVIEW_SAMPLES = (500, 4000)  # the fewest and the most


@dataclass(frozen=True)
class Preview:
    """As many samples as are cheap to hold, which is enough to judge the matrix by."""

    samples: np.ndarray  # positions
    values: np.ndarray  # those samples x the file's genes
    scale: Scale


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
    obsm: Callable[[], dict[str, Any]] = dict  # reads AnnData's embeddings
    velocities: "Expression | None" = None
    columns: np.ndarray | None = None  # those of `matrix` that hold the `genes`, unless all do
    correction: Callable[[Any, slice, slice], Any] | None = None  # of a block, where it lies

    def __post_init__(self) -> None:
        if not len(self.genes):
            raise InputError(f"{self.label} names no genes. Put their names in the first column.")

    @cached_property
    def distinct_genes(self) -> list[str]:
        """In order. A position among the genes is a position in this list."""
        return sorted(set(self.genes))

    @cached_property
    def gene_of_column(self) -> np.ndarray:
        return pd.Index(self.distinct_genes).get_indexer(pd.Index(self.genes))

    def in_matrix(self, columns: np.ndarray) -> np.ndarray:
        return columns if self.columns is None else self.columns[columns]

    def of_genes(self, marks: np.ndarray) -> "Expression":
        """Without the other genes, which stay in the matrix but are never read out."""
        columns = self.columns if marks.all() else self.in_matrix(np.flatnonzero(marks))
        return replace(self, genes=self.genes[marks], columns=columns)

    def blocks(self) -> Iterator[tuple[slice, slice, Any]]:
        """Parts of the matrix that are cheap to read, each with its samples and its columns."""
        samples, genes = len(self.samples), len(self.genes)
        layout = getattr(self.matrix, "format", None)
        size = BLOCK_VALUES * (2 if layout else 1)
        length = genes if layout == "csc" else samples
        step = max(1, size // (samples if layout == "csc" else self.matrix.shape[1]))
        for start in range(0, length, step):
            part = slice(start, min(start + step, length))
            where = (slice(None), part) if layout == "csc" else (part, slice(None))
            block = self._read(*where).astype(np.float32, copy=False)
            self._check_finite(block, *where)
            yield *where, block if self.correction is None else self.correction(block, *where)

    def values(self, samples: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
        """These distinct samples, as the file's genes (or those `columns`) x samples in float32."""
        columns = np.arange(len(self.genes)) if columns is None else columns
        values = np.empty((len(samples), len(columns)), dtype=np.float32)
        places = np.full(len(self.samples), -1)
        places[samples] = np.arange(len(samples))
        for rows, genes, block in self.blocks():
            first, end, _ = genes.indices(len(self.genes))
            wanted, here = places[rows] >= 0, (first <= columns) & (columns < end)
            target = np.ix_(places[rows][wanted], here)
            values[target] = dense(block[wanted])[:, columns[here] - first]
        return values.T

    def preview(self, samples: np.ndarray, scale: Scale | None) -> Preview:
        """Check these distinct samples' values, and recognise their scale unless it is given."""
        most = max(PREVIEW_SAMPLES[0], min(PREVIEW_SAMPLES[1], BLOCK_VALUES // len(self.genes)))
        if len(samples) > most:
            samples = np.sort(np.random.default_rng(0).choice(samples, most, replace=False))
        values = replace(self, correction=None).values(samples).T
        check_values(self.label, values, self.samples[samples], self.genes, scale)
        return Preview(samples, values, scale or recognise_scale(values))

    def merged(self, values: np.ndarray, *, add: bool) -> np.ndarray:
        """From a row for each of the file's genes to one for each distinct gene."""
        return _combine_rows(values, self.gene_of_column, add=add)

    def sparse(self, samples: np.ndarray, genes: np.ndarray, *, add: bool) -> Any:
        """These samples x these distinct genes as CSR, with a repeated gene added or averaged."""
        from scipy import sparse

        wanted = np.isin(self.gene_of_column, genes)
        stack = sparse.hstack if getattr(self.matrix, "format", None) == "csc" else sparse.vstack
        blocks = (block[:, wanted[columns]] for _, columns, block in self.blocks())
        matrix = stack([b if sparse.issparse(b) else sparse.csr_matrix(b) for b in blocks])
        matrix = sparse.csr_matrix(matrix)[samples]
        distinct, groups = np.unique(self.gene_of_column[wanted], return_inverse=True)
        order = np.searchsorted(distinct, genes)
        if len(distinct) == len(groups):
            matrix = matrix[:, np.argsort(groups)[order]]
        else:
            parts = (matrix[rows].toarray().T for rows in slices(len(samples), len(groups)))
            merged = (_combine_rows(part, groups, add=add)[order].T for part in parts)
            matrix = sparse.vstack([sparse.csr_matrix(part) for part in merged])
        matrix.sort_indices()
        return matrix

    def _read(self, rows: slice, genes: slice) -> Any:
        if self.columns is None:
            return self.matrix[rows, genes]
        wanted = self.columns[genes]
        if genes.start is None:
            return self.matrix[rows, :][:, wanted]
        # On disk, only a run of columns is quick to read.
        return self.matrix[rows, wanted[0] : wanted[-1] + 1][:, wanted - wanted[0]]

    def _check_finite(self, block: Any, rows: slice, genes: slice) -> None:
        if np.isinf(block if isinstance(block, np.ndarray) else block.data).any():
            sample, gene = np.argwhere(np.isinf(dense(block)))[0]
            raise InputError(
                f"{self.label} has an infinite value for gene {self.genes[genes][gene]} in sample "
                f"{self.samples[rows][sample]}, perhaps from the log of 0. Give the values before "
                "the log, or leave the cell blank."
            )


def distinct_names(samples: np.ndarray) -> np.ndarray:
    """Number the repeats of a name, so that each sample can be told apart."""
    repeat = pd.Series(samples).groupby(samples).cumcount().to_numpy()
    names = samples.copy()
    names[repeat > 0] += np.array([f" ({n + 1})" for n in repeat[repeat > 0]], dtype=object)
    return names


def dense(block: Any) -> np.ndarray:
    return block if isinstance(block, np.ndarray) else block.toarray()


def _combine_rows(values: np.ndarray, groups: np.ndarray, *, add: bool) -> np.ndarray:
    """For each group, numbered from 0, the mean or sum of its rows' known values."""
    order = np.argsort(groups, kind="stable")
    starts = np.flatnonzero(np.diff(groups[order], prepend=-1))
    sizes = np.diff(starts, append=len(order))
    combined = values[order[starts]]
    for group in np.flatnonzero(sizes > 1):
        members = values[order[starts[group] : starts[group] + sizes[group]]]
        known = np.sum(~np.isnan(members), axis=0)
        total = np.nansum(members, axis=0, dtype=np.float64)
        found = total if add else total / np.maximum(known, 1)
        combined[group] = np.where(known > 0, found, np.nan)
    return combined
