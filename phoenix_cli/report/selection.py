"""What the page and the figures pick from a large table, where they put it, and its colours."""

from collections import Counter
from collections.abc import Iterable
from itertools import chain, islice, zip_longest
from typing import Any

import numpy as np
import pandas as pd

PROBABLE = 0.5
REGULATORS = 8
TARGETS_EACH = 7
ARROW_SQUARES = 22  # along each side of an embedding
NO_EDGES = (
    f"No edge has a probability of {PROBABLE} or more: these data do not say who regulates whom. "
    "A good prior network, more conditions or perturbations would help."
)

# Okabe and Ito's, which suit colour-blind readers.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#56b4e9", "#e69f00")
BLUE = PALETTE[0]
GREY = "#a0a0a0"
INK = "#333333"
UP, DOWN = "#b2182b", "#2166ac"  # also the ends of every heatmap
MANY = (*PALETTE, "#332288", "#999933", "#882255", "#44aa99", "#663300", "#777777")

Places = dict[str, tuple[float, float]]


def variances(values: np.ndarray) -> np.ndarray:
    return np.ma.masked_invalid(values).var(axis=1).filled(0.0)


def leading_rows(values: np.ndarray, errors: np.ndarray | None, count: int) -> np.ndarray:
    """Return the rows that vary most beyond their errors, with similar courses side by side."""
    known = np.ma.masked_invalid(values)
    centred = (known - known.mean(axis=1, keepdims=True)).filled(0.0)
    signal = np.square(centred).mean(axis=1)
    if errors is not None:
        signal -= np.square(np.nan_to_num(errors)).mean(axis=1)
    rows = np.argsort(-signal, kind="stable")[:count]
    return rows[clustered(centred[rows])]


def clustered(values: np.ndarray) -> np.ndarray:
    """Return an order of the rows that puts those of similar shape side by side."""
    from scipy.cluster.hierarchy import leaves_list, linkage

    if len(values) < 3:
        return np.arange(len(values))
    shapes = values / (np.linalg.norm(values, axis=1, keepdims=True) + 1e-12)
    return leaves_list(linkage(shapes, "average", optimal_ordering=True))


def in_turn(rankings: Iterable[Iterable[int]], count: int) -> list[int]:
    """Take the first of each ranking, then the second of each, until there are `count`."""
    rounds = zip_longest(*(islice(each, count) for each in rankings))
    return list(dict.fromkeys(int(n) for n in chain.from_iterable(rounds) if n is not None))[:count]


def faintest(errors: np.ndarray | None) -> float:
    """The least range of a heatmap's colours, so that noise looks pale."""
    return 0.0 if errors is None else 3 * float(np.median(np.nan_to_num(errors)))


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


def mean_arrows(cells: pd.DataFrame) -> pd.DataFrame:
    """Average `dx` and `dy` on a grid over `x` and `y`, so that long arrows span one square."""
    sides = (cells[["x", "y"]].max() - cells[["x", "y"]].min()).clip(lower=1e-12) / ARROW_SQUARES
    grouped = cells.groupby([cells[axis] // sides[axis] for axis in "xy"])
    arrows = grouped[["x", "y", "dx", "dy"]].mean().reset_index(drop=True)
    sizes = grouped.size().to_numpy()
    arrows = arrows[sizes >= min(3, np.median(sizes))]  # a stray cell's arrow is mostly noise
    lengths = np.hypot(arrows["dx"] / sides["x"], arrows["dy"] / sides["y"])
    longest = np.maximum(lengths, max(np.quantile(lengths, 0.85), 1e-12))
    return arrows.assign(dx=arrows["dx"] / longest, dy=arrows["dy"] / longest)


def on_rings(edges: pd.DataFrame) -> tuple[list[str], pd.DataFrame, Places]:
    """Return the leading regulators, their best edges, and places on an inner and an outer ring."""
    regulators = hubs(edges, REGULATORS)
    theirs = edges[edges["source"].isin(regulators)]
    outward = ~theirs["target"].isin(regulators)
    ranks = outward.groupby(theirs["source"], observed=True).cumsum()
    chosen = theirs[~outward | (ranks <= TARGETS_EACH)]
    return regulators, chosen, _layout(chosen, regulators)


def _layout(edges: pd.DataFrame, regulators: list[str]) -> Places:
    """Space the targets evenly, each as near as that allows to the mean of its regulators."""
    inner = 0.5 * np.exp(2j * np.pi * np.arange(len(regulators)) / len(regulators))
    points = dict(zip(regulators, inner, strict=True))
    outward = edges[~edges["target"].isin(regulators)]
    toward = pd.Series([points[source] for source in outward["source"]], dtype=complex)
    pulls = toward.groupby(outward["target"].to_numpy(object)).sum()
    if len(pulls):
        wanted = np.angle(pulls.to_numpy())
        order = np.argsort(wanted, kind="stable")
        ring = np.exp(2j * np.pi * np.arange(len(order)) / len(order))
        turn = np.angle((np.exp(1j * wanted[order]) / ring).sum())
        points.update(zip(pulls.index[order], ring * np.exp(1j * turn), strict=True))
    return {gene: (point.real, point.imag) for gene, point in points.items()}


def colours_by_name(names: Iterable[str]) -> dict[str, str]:
    """Give a colour to each of the commonest names, in alphabetical order."""
    common = sorted(name for name, _ in Counter(names).most_common(len(MANY)))
    return dict(zip(common, MANY, strict=False))
