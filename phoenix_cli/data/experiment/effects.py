"""Whether a column of a sheet clearly changes expression among samples that are alike."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from phoenix_cli.data.values.expression import Glance
from phoenix_cli.data.values.transform import LOGGED

GENES = 500
SHUFFLES = 300
STRONG = 3  # the ratio of mean squares that needs no more shuffles than a small design has
SMALLEST_SHARE = {False: 0.05, True: 0.01}  # of the variance; lower for cells, which are noisy


@dataclass(frozen=True)
class Profiles:
    """Roughly normalised log values of the most variable genes, for some rows of a sheet."""

    rows: np.ndarray  # in an order that follows from the values
    values: np.ndarray  # those rows x genes
    cells: bool

    @classmethod
    def of(cls, rows: np.ndarray, glance: Glance, *, cells: bool) -> "Profiles":
        """`rows` has the sheet's row for each sample of the glance."""
        known, scale = ~np.isnan(glance.values), glance.scale
        means = np.nansum(glance.values, axis=0) / np.maximum(known.sum(axis=0), 1)
        values = np.where(known, glance.values, means.astype(np.float32))
        if scale in LOGGED and values.max() > 0:
            values = np.maximum(values, 0)
            totals = np.maximum(values.sum(axis=1, keepdims=True), 1e-30)
            depths = totals / totals.mean() if scale == "counts" else 1
            values = np.log2(values / depths + np.median(values[values > 0]) / 2)
        values = values[:, np.argsort(-values.var(axis=0), kind="stable")[:GENES]]
        order = np.argsort(values.sum(axis=1, dtype=np.float64), kind="stable")
        return cls(rows[order], values[order].astype(np.float64), cells)

    def effect(self, labels: pd.Series, places: pd.Series, units: pd.Series | None = None) -> float:
        """The ratio of the labels' mean square to that of the rest, or 0 if it may be chance.

        Labels are compared within `places`, and shuffled within them too. A label that belongs to
        whole `units`, such as trajectories, is shuffled among those.
        """
        label, place = (pd.factorize(each.iloc[self.rows])[0] for each in (labels, places))
        residuals = self.values - _means(self.values, place)[place]
        ratio, share = _ratio(residuals, label, place)
        if ratio <= 1 or share < SMALLEST_SHARE[self.cells]:
            return 0.0
        unit = None if units is None else pd.factorize(units.iloc[self.rows])[0]
        repeated = False
        for shuffled in _shuffles(label, place, unit):
            other = _ratio(residuals, shuffled, place)[0]
            if other > ratio * (1 + 1e-9):
                return 0.0
            repeated |= other > ratio * (1 - 1e-9)
        return 0.0 if repeated and ratio < STRONG else ratio


def _shuffles(
    label: np.ndarray, place: np.ndarray, unit: np.ndarray | None
) -> Iterator[np.ndarray]:
    generator = np.random.default_rng(0)
    if unit is not None:
        of_unit = label[np.unique(unit, return_index=True)[1]]
        if (of_unit[unit] == label).all() and len(of_unit) > label.max() + 1:
            return (generator.permutation(of_unit)[unit] for _ in range(SHUFFLES))
    back = np.argsort(np.argsort(place, kind="stable"))
    return (label[np.lexsort((generator.random(len(place)), place))][back] for _ in range(SHUFFLES))


def _ratio(residuals: np.ndarray, label: np.ndarray, place: np.ndarray) -> tuple[float, float]:
    """The ratio of mean squares, and the share of the variance that the labels add.

    With replicates a label has an effect at each place. Without, it has one for all places.
    """
    groups = np.unique(place * (label.max() + 1) + label, return_inverse=True)[1]
    freedom = len(place) - place.max() - 1
    used = groups.max() - place.max()
    if freedom - used < max(2, freedom / 5):
        groups, used = label, label.max()
    total = np.sum(residuals**2)
    if not 0 < used < freedom or not total:
        return 0.0, 0.0
    between = np.bincount(groups) @ np.sum(_means(residuals, groups) ** 2, axis=1)
    noise = max(total - between, 1e-9 * total) / (freedom - used)
    return between / used / noise, (between - used * noise) / total


def _means(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    sizes = np.bincount(groups)
    return np.add.reduceat(values[np.argsort(groups)], np.cumsum(sizes) - sizes) / sizes[:, None]
