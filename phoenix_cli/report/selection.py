"""What the page and the figures pick from a table that is too large to draw whole."""

from typing import Any

import numpy as np
import pandas as pd

FDR_LEVEL = 0.05
PROBABLE = 0.5


def leading_rows(values: np.ndarray, errors: np.ndarray | None, count: int) -> np.ndarray:
    """Return the rows that vary most beyond their errors, with similar courses side by side."""
    from scipy.cluster.hierarchy import leaves_list, linkage

    known = np.ma.masked_invalid(values)
    centred = (known - known.mean(axis=1, keepdims=True)).filled(0.0)
    variances = np.square(centred).mean(axis=1)
    if errors is not None:
        variances -= np.square(np.nan_to_num(errors)).mean(axis=1)
    rows = np.argsort(-variances, kind="stable")[:count]
    if len(rows) < 3:
        return rows
    shapes = centred[rows] / (np.linalg.norm(centred[rows], axis=1, keepdims=True) + 1e-12)
    return rows[leaves_list(linkage(shapes, "average", optimal_ordering=True))]


def faintest(errors: np.ndarray | None) -> float:
    """The least range of a heatmap's colours, so that noise looks pale."""
    return 0.0 if errors is None else 3 * float(np.median(np.nan_to_num(errors)))


def clear(changes: pd.DataFrame) -> pd.DataFrame:
    """The significant rows or, where nothing could be tested, all of them."""
    return changes if changes["fdr"].isna().all() else changes[changes["fdr"] < FDR_LEVEL]


def strongest_changes(fates: pd.DataFrame, count: int) -> tuple[pd.DataFrame, pd.Series]:
    """Return the changes in share as regulators x groups, and the groups' unperturbed shares."""
    wide = fates.pivot_table("change", "regulator", "group", sort=False, observed=True)
    shares = (fates["share"] - fates["change"]).groupby(fates["group"], observed=True).mean()
    return wide.loc[wide.abs().max(axis=1).nlargest(count).index], shares[wide.columns]


def probable(edges: pd.DataFrame) -> pd.DataFrame:
    """The edges that are more likely than not; all of them where the model has no probabilities."""
    if "probability" not in edges or edges["probability"].isna().all():
        return edges
    return edges[edges["probability"] >= PROBABLE]


def hubs(edges: pd.DataFrame, count: int) -> list[Any]:
    """The sources with most edges."""
    return edges.groupby("source", observed=True).size().nlargest(count).index.tolist()


def mean_arrows(cells: pd.DataFrame, squares: int = 22) -> pd.DataFrame:
    """Average `dx` and `dy` on a grid over `x` and `y`, so that long arrows span one square."""
    sides = (cells[["x", "y"]].max() - cells[["x", "y"]].min()).clip(lower=1e-12) / squares
    grouped = cells.groupby([cells[axis] // sides[axis] for axis in "xy"])
    arrows = grouped[["x", "y", "dx", "dy"]].mean().reset_index(drop=True)
    sizes = grouped.size().to_numpy()
    arrows = arrows[sizes >= min(3, np.median(sizes))]  # a stray cell's arrow is mostly noise
    lengths = np.hypot(arrows["dx"] / sides["x"], arrows["dy"] / sides["y"])
    longest = np.maximum(lengths, max(np.quantile(lengths, 0.85), 1e-12))
    return arrows.assign(dx=arrows["dx"] / longest, dy=arrows["dy"] / longest)
