"""Does a regulon move more than a random one? A competitive test with the edges integrated out.

A listed edge shifts the mean of its target's change by its sign, and adds to the variance.
So the changes y are regressed on the signed prior, and |y| on the unsigned one, each by ridge
regression on all regulators at once. For regulator j and a direction d = +1 or -1,

    T_j = sum over its targets g of (d * sign_gj * r_gj + q_gj)

where r and q are the two regressions' residuals without j's own part. This is close to Efron and
Tibshirani's maxmean. A random regulon has the same signs, and draws its targets in proportion to
their number of listed regulators. T's tail under that null is a saddlepoint approximation, since a
few genes move very far.
"""

import numpy as np
from scipy import sparse

from phoenix_cli.inference.regulon_regression import RegulonRegression

TILTS = np.geomspace(1e-3, 30, 60)  # the saddlepoints tried, per standard deviation of one target


class RegulonTest:
    def __init__(self, confidences: sparse.csr_array, signs: sparse.csr_array | None) -> None:
        """Both are genes x regulators."""
        # In powers of two, so that edges fall into a few classes with one null each.
        confidences = confidences.copy()
        confidences.data = np.exp2(np.log2(confidences.data).round())
        self.signed = RegulonRegression(confidences, signs)
        self._unsigned = RegulonRegression(confidences, confidences.sign())
        means, sizes = self.signed.listing.tocoo(), self._unsigned.listing.tocoo()
        self._classes, kinds = np.unique(means.data + 1j * sizes.data, return_inverse=True)
        shape = confidences.shape[1], len(self._classes)
        self._counts = sparse.coo_array((np.ones(len(kinds)), (means.col, kinds)), shape).toarray()

    def __call__(self, changes: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, ...]:
        """`changes` is genes x times, and `directions` regulators x times of 1 and -1.

        Return the normal quantiles of the one-sided p-values, and the same for the shrunk effects,
        which a small regulon cannot reach.
        """
        z = np.zeros(directions.shape)
        if not len(self.signed.genes):
            return z, z
        changes = changes[self.signed.genes].astype(np.float64)
        signed = self.signed.fit(changes)
        unsigned = self._unsigned.fit(np.abs(changes), signed.penalty)
        signed_squares = self._counts @ np.square(self._classes.real)
        squares = self._counts @ np.square(self._classes.imag)
        by_sign = signed.effects * (signed_squares + signed.penalty)[:, None]
        by_size = unsigned.effects * (squares + unsigned.penalty)[:, None]
        odds = self.signed.in_degrees
        for time in range(changes.shape[1]):
            for direction in (1, -1):
                rows = np.flatnonzero(directions[:, time] == direction)
                scores = np.outer(direction * self._classes.real, signed.residuals[:, time])
                scores += np.outer(self._classes.imag, unsigned.residuals[:, time])
                totals = direction * by_sign[rows, time] + by_size[rows, time]
                z[rows, time] = saddlepoint_z(totals, self._counts[rows], scores, odds)
        # Targets that move against the direction are no evidence for it, however far they move.
        against = (directions * by_sign < 0) & (self.signed.unsigned < 0.5)[:, None]
        z[against] = 0
        return z, z * np.sqrt(squares / (squares + signed.penalty))[:, None]


def saddlepoint_z(
    totals: np.ndarray, counts: np.ndarray, scores: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the normal quantile of P(sum < total), by Barndorff-Nielsen's r*; 0 below the mean.

    Sum i has `counts[i, k]` independent draws from row k of `scores`, with odds `weights`.
    """
    weights = weights / weights.sum()
    means = scores @ weights
    scores = scores - means[:, None]
    unit = np.sqrt(np.average(np.square(scores) @ weights, weights=counts.sum(0) + 1e-9)) + 1e-30
    scores, totals = scores / unit, (totals - counts @ means) / unit
    cumulants = np.empty((2, len(scores), len(TILTS)))  # the generating function and its curvature
    for row, own in enumerate(scores):
        tilted = np.exp(np.outer(TILTS, own - own.max()))
        mass, first, second = (tilted @ (weights * own**power) for power in range(3))
        cumulants[:, row] = np.log(mass) + TILTS * own.max(), second / mass - (first / mass) ** 2
    generating, curvature = counts @ cumulants
    rates = TILTS * totals[:, None] - generating
    best = np.arange(len(totals)), rates.argmax(1)
    root = np.sqrt(2 * rates[best].clip(min=1e-12))
    ratio = TILTS[best[1]] * np.sqrt(curvature[best].clip(min=1e-12)) / root
    # Near the mean the correction is 0 / 0, and beyond the largest possible sum it has no meaning.
    return np.where(root > 0.5, root + np.log(ratio).clip(-1, 1) / root, root).clip(min=0)
