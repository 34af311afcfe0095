"""Samples put on given genes and a given scale. A fit and every later command do it here."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import pandas as pd

from phoenix_cli.dataset.record import Preparation
from phoenix_cli.errors import InputError
from phoenix_cli.experiment.table import Experiment
from phoenix_cli.expression.block_sums import relative_totals
from phoenix_cli.expression.matrix import Expression, Preview
from phoenix_cli.expression.scales import LARGEST_LOG, recognise_scale
from phoenix_cli.expression.size_factors import FEWEST_GENES, DepthReference
from phoenix_cli.expression.sparse_cells import Cells, slices
from phoenix_cli.expression.transform import LOGGED, Scaling, Transform
from phoenix_cli.genes.names import NameIndex, mismatch_hint
from phoenix_cli.options.input_files import Scale
from phoenix_cli.wording import count, examples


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


def model_genes(
    label: str, index: NameIndex, model: Fitted
) -> tuple[NameIndex, np.ndarray, list[str]]:
    """An index that knows the model's aliases too, each model gene's position in it, and notes."""
    genes, aliases = model.genes, model.preparation.aliases
    match = index.match(genes, any_case=True)
    if (match.positions < 0).any():
        index = index.with_aliases(aliases)
        match = index.match(genes, any_case=True)
    if absent := [gene for gene, row in zip(genes, match.positions, strict=True) if row < 0]:
        hint = mismatch_hint(index.genes, genes) if 2 * len(absent) > len(genes) else ""
        raise InputError(
            f"{label} lacks {len(absent):,} of the model's {count(len(genes), 'gene')} "
            f"({examples(absent)}); it has {examples(index.genes)}. "
            + (hint or "Add a row for each, with NA where the value is unknown.")
        )
    notes = match.notes("The model's genes")
    if unused := len(index.genes) - len(set(match.positions)):
        notes.append(f"Genes that the model does not have, left out: {unused:,}")
    return index, match.positions, notes


def usable_reference(index: NameIndex, model: Fitted) -> tuple[DepthReference | None, list[str]]:
    """The model's reference or, for a file that has only the modelled genes, their means."""
    transform = model.preparation.transform
    if (reference := transform.reference) is None:
        return None, []
    found = np.sum(index.match(reference.genes, any_case=True).positions >= 0)
    if found >= min(FEWEST_GENES, len(reference.genes)):
        return reference, []
    levels = np.maximum(transform.invert(model.scaling.means).astype(np.float64), 1e-3)
    note = "The genes that levelled the training samples are absent, so the model's genes do it"
    return replace(reference, genes=model.genes, levels=levels), [note]


def check_scale(
    expression: Expression, preview: Preview, genes: np.ndarray, model: Fitted, stated: Scale | None
) -> None:
    """Refuse log values for a model of linear ones, and the reverse, unless the user vouches."""
    transform, scaling = model.preparation.transform, model.scaling
    values = expression.merged(preview.values.T, add=False)[genes]
    if np.isnan(values).all():
        raise InputError(f"{expression.label} holds no values for the model's genes.")
    top, found = np.nanmax(values), stated or recognise_scale(preview.values)
    if transform.scale == "counts" and np.nanmin(values) < 0:
        wrong = True
    elif stated:
        wrong = (stated in LOGGED) != (transform.scale in LOGGED)
    elif transform.scale in LOGGED:
        far_below = transform.invert(scaling.highest).max() > 10 * top
        fractional = (values % 1 > 0).any()
        logged_cells = found == "log" and transform.scale == "counts"
        wrong = found not in LOGGED and fractional and (far_below or logged_cells)
    else:
        gaps = np.abs(np.log2(np.maximum(values, 0) + 1) - scaling.means[:, None])
        as_read = np.abs(values - scaling.means[:, None])
        large = top > max(LARGEST_LOG, 3 * scaling.highest.max()) or found == "counts"
        wrong = transform.scale == "log" and large and 2 * np.nanmean(gaps) < np.nanmean(as_read)
    if wrong:
        raise InputError(
            f"{expression.label} seems to be on another scale ({found}) than the data that the "
            f"model was fitted on ({transform.scale}). Give values on that scale, as they were "
            f"before any transform by phoenix. If they are, pass --scale {transform.scale}."
        )
