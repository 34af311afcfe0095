"""Highly variable genes, by their variance beyond the mean-variance trend, and genes to drop.

    excess_g = (variance_g - trend_g) / (trend_g + median trend)

The trend is a running median of the variances, in the order of the means. A few genes, or values
whose level says nothing about their noise, are ranked by variance alone.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from phoenix_cli.expression.block_sums import cell_moments
from phoenix_cli.expression.matrix import Expression
from phoenix_cli.expression.transform import LOGGED, Transform

FEWEST_COUNTS = 5
FEWEST_CELLS = 3
STRAY_READS = 1, 30  # in the typical sample, and in any
GENES_OF_CELLS = 2000
TREND_GENES = 200  # genes of about one level, whose median variance is taken as its noise


@dataclass(frozen=True)
class Variation:
    """Per gene, of its transformed values. NaN for a gene that has none."""

    means: np.ndarray
    variances: np.ndarray
    transform: Transform
    highest: np.ndarray | None = None  # for bulk samples
    detected: np.ndarray | None = None  # for cells and their bins: the cells that express it

    @classmethod
    def of_values(
        cls, values: np.ndarray, transform: Transform, detected: np.ndarray | None
    ) -> Self:
        means = values.mean(axis=1, dtype=np.float64)
        variances = values.var(axis=1, dtype=np.float64)
        gaps = np.isnan(means) & ~np.isnan(values).all(axis=1)
        means[gaps] = np.nanmean(values[gaps], axis=1, dtype=np.float64)
        variances[gaps] = np.nanvar(values[gaps], axis=1, dtype=np.float64)
        highest = np.fmax.reduce(values, axis=1)
        variances[highest == np.fmin.reduce(values, axis=1)] = 0
        return cls(means, variances, transform, highest, detected)

    @classmethod
    def of_cells(
        cls,
        expression: Expression,
        cells: np.ndarray,
        factors: np.ndarray,
        transform: Transform,
        detected: np.ndarray | None,
    ) -> Self:
        means, variances = cell_moments(expression, cells, factors, transform)
        return cls(means, variances, transform, detected=detected)

    def reasons_to_drop(
        self, named: np.ndarray, regulators: np.ndarray, top_genes: int | None
    ) -> dict[str, np.ndarray]:
        """A mask of genes for each reason. `named` genes stay, and so do quiet `regulators`."""
        blank, transform = np.isnan(self.means), self.transform
        dropped = {"having no values": blank}
        if self.detected is not None:
            why = f"unexpressed (detected in fewer than {FEWEST_CELLS} cells)"
            dropped[why] = (self.detected < FEWEST_CELLS) & ~blank & ~named
        elif self.highest is not None and transform.scale in LOGGED:
            least = FEWEST_COUNTS if transform.scale == "counts" else transform.pseudocount
            low = self.highest < np.log2(least + transform.pseudocount)
            dropped[f"unexpressed (below {least:g} in every sample)"] = low & ~named
        if number := top_genes or (GENES_OF_CELLS if self.highest is None else None):
            left = ~np.any(list(dropped.values()), axis=0)
            quiet = left & ~named & ~regulators
            quiet[self.most_variable(left, number)] = False
            dropped[f"not among the {number:,} most variable (--top-genes)"] = quiet
        return dropped

    def silent(self) -> np.ndarray:
        """A mask of the genes whose few stray reads in bulk samples show no protein."""
        if self.highest is None or self.detected is not None or self.transform.scale != "counts":
            return np.zeros(len(self.means), bool)
        usual, most = np.log2(np.array(STRAY_READS) + self.transform.pseudocount)
        return (self.means < usual) & (self.highest < most)

    def most_variable(self, among: np.ndarray, number: int) -> np.ndarray:
        """The genes of a mask that vary most beyond the noise of their level, in their order.

        No label counts, or the genes that are kept would differ between arms by construction.
        """
        genes = np.flatnonzero(among)
        genes = genes[np.argsort(self.means[genes].astype(np.float32), kind="stable")]
        excess = self.variances[genes]
        if len(genes) > TREND_GENES and self.transform.scale not in ("unit", "centred"):
            trend = pd.Series(excess).rolling(TREND_GENES, 1, center=True).median().to_numpy()
            # The median keeps genes with hardly a read, and so hardly a variance, from winning.
            excess = (excess - trend) / (trend + np.median(trend) + 1e-12)
        return np.sort(genes[np.argsort(-excess.astype(np.float32), kind="stable")[:number]])
