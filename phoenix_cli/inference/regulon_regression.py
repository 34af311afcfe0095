"""Ridge regression of genes on the prior's regulons: the model with its edges integrated out.

    y = level + listing @ b + e,     b_j ~ N(0, tau^2),     e_g ~ N(0, sigma^2)

If y holds changes of expression and the listing holds signs, b_j is the mean effect of regulator j
on a listed target. The penalty sigma^2 / tau^2 maximises the marginal likelihood. There is no torch
here, since `diff-grn` tests with the same regression.
"""

from copy import copy
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from phoenix_cli.constants import ACTIVATING_SHARE

PENALTIES = np.geomspace(1e-2, 1e4, 49)
UNKNOWN_SIGN = 2 * ACTIVATING_SHARE - 1  # the mean sign of an edge that has none
DENSE_SPEEDUP = 100  # of a dense product over a sparse one, per multiplication


@dataclass(frozen=True)
class RegulonFit:
    effects: np.ndarray  # regulators x columns
    residuals: np.ndarray  # listed genes x columns
    penalty: float


class RegulonRegression:
    """Only genes with a listed regulator take part: much-studied genes differ from the rest."""

    def __init__(self, confidences: sparse.csr_array, signs: sparse.csr_array | None) -> None:
        """Both are genes x regulators."""
        self.genes = np.flatnonzero(confidences.count_nonzero(1))
        confidences = confidences[self.genes].astype(np.float64)
        signs = 0 * confidences if signs is None else signs[self.genes]
        self.in_degrees, self.degrees = confidences.count_nonzero(1), confidences.count_nonzero(0)
        self.unsigned = 1 - signs.count_nonzero(0) / self.degrees.clip(min=1)
        without_sign = confidences - confidences * abs(signs)
        self.listing = (confidences * signs + UNKNOWN_SIGN * without_sign).sorted_indices()
        self._used = np.flatnonzero(self.degrees)
        used = self.listing[:, self._used]
        sums = used.sum(0)
        centred = _gram(used) - np.outer(sums, sums) / max(len(self.genes), 1)
        sizes, self._turn = np.linalg.eigh(centred)
        self._sizes = sizes.clip(min=0)

    def reordered(self, genes: np.ndarray, regulators: np.ndarray) -> "RegulonRegression":
        """The same for genes and regulators in these orders, without decomposing it again."""
        other = copy(self)
        other.genes = np.flatnonzero(np.isin(genes, self.genes))
        rows = self.genes.searchsorted(genes[other.genes])
        other.listing = self.listing[rows][:, regulators].sorted_indices()
        other.in_degrees, other._used = self.in_degrees[rows], np.argsort(regulators)[self._used]
        other.degrees, other.unsigned = self.degrees[regulators], self.unsigned[regulators]
        return other

    def fit(self, values: np.ndarray, penalty: float | None = None) -> RegulonFit:
        """`values` is `genes` x columns. The columns share one penalty."""
        values = values - values.mean(0, dtype=np.float64)
        matches = self._turn.T @ (self.listing.T @ values)[self._used]
        if penalty is None:
            penalty = self._likeliest_penalty(np.square(matches).sum(1), np.square(values).sum())
        effects = np.zeros((self.listing.shape[1], values.shape[1]))
        effects[self._used] = self._turn @ (matches / (self._sizes + penalty)[:, None])
        residuals = values - self.listing @ effects
        return RegulonFit(effects, residuals - residuals.mean(0), penalty)

    def variances(self, penalty: float) -> np.ndarray:
        """Return each effect's posterior variance, over sigma^2."""
        variances = np.full(self.listing.shape[1], 1 / penalty)
        variances[self._used] = np.square(self._turn) @ (1 / (self._sizes + penalty))
        return variances

    def _likeliest_penalty(self, squared_matches: np.ndarray, total: float) -> float:
        left = total - (squared_matches / (self._sizes + PENALTIES[:, None])).sum(1)
        degrees_of_freedom = len(self.genes) - 1
        volumes = np.log1p(self._sizes / PENALTIES[:, None]).sum(1)
        deviances = degrees_of_freedom * np.log(left.clip(min=1e-30)) + volumes
        return float(PENALTIES[np.argmin(deviances)])


def _gram(listing: sparse.csr_array) -> np.ndarray:
    genes, regulators = listing.shape
    multiplications = np.square(np.diff(listing.indptr), dtype=float).sum()
    if DENSE_SPEEDUP * multiplications <= genes * regulators**2:
        return (listing.T @ listing).toarray()
    dense = listing.toarray()
    return dense.T @ dense
