"""Regress scores, such as the cell cycle's, out of expression, with James-Stein shrinkage.

    b = scores' x                                 least squares, as the k scores are orthonormal
    slopes = b max(0, 1 - k var(x) / |b|^2)       so most genes stay as they were
    corrected = x / (1 + scores slopes / mean(x)) if the scale has a true zero
              = x - scores slopes                 otherwise

Counts are brought to one depth for the regression.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from phoenix_cli.errors import InputError
from phoenix_cli.experiment.headers import named_columns
from phoenix_cli.experiment.labels import labels_of, numbers_in, one_spelling
from phoenix_cli.experiment.sheet import Sheet, match_rows
from phoenix_cli.expression.block_sums import mapped, split_missing, survey
from phoenix_cli.expression.matrix import Expression, Preview, dense
from phoenix_cli.expression.transform import choose_transform
from phoenix_cli.options.input_files import SheetOptions
from phoenix_cli.wording import examples

MOST_INDICATORS = 50
LEAST_SHARE = 0.25  # of a gene's mean that a cell is expected to have, or noise would be blown up


@dataclass(frozen=True)
class Correction:
    scores: np.ndarray  # cells x orthonormal covariates, centred
    slopes: np.ndarray  # covariates x genes
    divides: bool  # then the slopes are shares of the gene's mean, and a zero stays a zero

    def __call__(self, block: Any, rows: slice, genes: slice) -> Any:
        scores, slopes = self.scores[rows], self.slopes[:, genes]
        if not self.divides:
            return dense(block) - scores @ slopes
        if isinstance(block, np.ndarray):
            return block / np.maximum(1 + scores @ slopes, LEAST_SHARE)
        entries = block.tocoo(copy=True)
        shifts = sum(a[entries.row] * b[entries.col] for a, b in zip(scores.T, slopes, strict=True))
        entries.data /= np.maximum(1 + shifts, LEAST_SHARE)
        return entries.asformat(block.format)


def regressed_out(expression: Expression, sheet: Sheet | None, options: SheetOptions) -> Expression:
    """The expression without what --regress-out's columns explain."""
    if not options.regress_out:
        return expression
    label, table = expression.label, expression.annotations
    cells = np.arange(len(expression.samples))
    if sheet is not None:
        label = sheet.label
        table, cells, _ = match_rows(sheet, expression, options)
    names = named_columns(label, list(table.columns), options.regress_out, "--regress-out")
    cells, rows = np.unique(cells, return_index=True)
    if not names:
        return expression
    preview = expression.preview(cells, options.scale)
    design = np.hstack([_as_numbers(label, table[name].iloc[rows]) for name in names])
    note = f"Regressed out of every gene: {examples(names, 12)}"
    correction = _correction(expression, cells, design, preview)
    return replace(expression, correction=correction, notes=[*expression.notes, note])


def _correction(
    expression: Expression, cells: np.ndarray, design: np.ndarray, preview: Preview
) -> Correction | None:
    axes, sizes, _ = np.linalg.svd(design - design.mean(0), full_matrices=False)
    if not (varied := sizes > 1e-6 * sizes.max(initial=0)).any():
        return None
    scores = np.zeros((len(expression.samples), varied.sum()), np.float32)
    scores[cells] = axes[:, varied]
    weights = np.isin(np.arange(len(scores)), cells).astype(np.float64)
    if preview.scale == "counts":
        totals = survey(expression, cells).totals
        weights *= np.divide(totals[cells].mean(), totals, out=0 * totals, where=totals > 0)
    products = np.zeros((scores.shape[1], len(expression.genes)))
    sums, squares = np.zeros((2, len(expression.genes)))
    for rows, genes, block in expression.blocks():
        known = split_missing(block)[0]
        products[:, genes] += (scores[rows] * weights[rows, None]).T @ known
        sums[genes] += weights[rows] @ known
        squares[genes] += weights[rows] ** 2 @ mapped(known, np.square)
    means = sums / len(cells)
    by_chance = len(products) * (squares / len(cells) - means**2)
    slopes = products * (1 - by_chance / (np.square(products).sum(0) + 1e-30)).clip(0, 1)
    divides = choose_transform(preview.scale, preview.values).zero is not None
    if divides:
        slopes = np.divide(slopes, means, out=0 * slopes, where=means > 0)
    return Correction(scores, slopes.astype(np.float32), divides)


def _as_numbers(label: str, column: pd.Series) -> np.ndarray:
    """A blank number counts as the mean, and labels become indicators."""
    text = labels_of(column)
    if (numbers := numbers_in(text.str.replace(",", "."))) is not None:
        numbers = numbers.where(np.isfinite(numbers))
        return ((numbers - numbers.mean()) / numbers.std()).fillna(0).to_numpy()[:, None]
    if text.nunique() > MOST_INDICATORS:
        raise InputError(
            f"{label} has {text.nunique():,} labels in the column {column.name}. --regress-out "
            f"takes numbers, or up to {MOST_INDICATORS} labels."
        )
    return pd.get_dummies(one_spelling(text)).to_numpy(float)
