"""Weigh the parts of a predicted perturbation by the held-out ones: Bayesian stacking.

    measured = sum over parts k of (beta_k + deltas_k) * part_k + error

There is a delta for the mode, for the mode in the treatment, and for the perturbation itself. beta
is normal around FIRST_WEIGHTS, each delta around 0, and no weight is negative. So knock-downs teach
about knock-outs and over-expression, and one treatment about another, without having to be alike.
Genes move together, so a perturbation counts as few observations.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from phoenix_cli.constants import PERTURBATION_OBSERVATIONS, STACKING_DEVIATION
from phoenix_cli.ode.propagation import FIRST_WEIGHTS, MODES, PARTS

# The last baseline is what a control's own noise would predict, if the fit shares that control.
ROWS = (*PARTS, "measured", "others_mean", "prior", "regression_to_mean")
MEASURED = ROWS.index("measured")

PerturbationKind = tuple[int, int]
"""A treatment's row in `Propagation`, and a mode's place in MODES."""


@dataclass(frozen=True)
class HeldOutPerturbation:
    """A held-out perturbation's measured change, against what was predicted."""

    covariances: np.ndarray  # of the ROWS, over genes, in each treatment that it was made in
    treatments: tuple[int, ...]
    mode: int

    @property
    def kinds(self) -> list[PerturbationKind]:
        return [(treatment, self.mode) for treatment in self.treatments]

    def correlation(self, weights: np.ndarray) -> float:
        """Of the measured change with a mix of the first rows: one for all, or one by treatment."""
        measured = np.eye(len(ROWS))[MEASURED]
        size = max(self._product(weights, weights) * self._product(measured, measured), 0) ** 0.5
        return self._product(weights, measured) / (size + 1e-30)

    def error(self, weights: np.ndarray) -> float:
        """Return the mean square that this mix leaves."""
        left = self._mix(weights) - np.eye(len(ROWS))[MEASURED]
        return self._product(left, left)

    def _product(self, first: np.ndarray, second: np.ndarray) -> float:
        total = np.einsum("ta,tab,tb", self._mix(first), self.covariances, self._mix(second))
        return float(total / len(self.treatments))

    def _mix(self, weights: np.ndarray) -> np.ndarray:
        mix = np.zeros(self.covariances.shape[:2])
        mix[:, : weights.shape[-1]] = weights
        return mix


def stacked_weights(
    unseen: Sequence[HeldOutPerturbation], wanted: Sequence[PerturbationKind]
) -> np.ndarray:
    """Return the wanted kinds x PARTS. Weights must predict what they were not fitted to."""
    if _left_out(unseen)[1].sum() <= 0:
        return np.tile(FIRST_WEIGHTS, (len(wanted), 1))
    return _Posterior(unseen).mode(wanted)


def left_out_weights(unseen: Sequence[HeldOutPerturbation]) -> list[np.ndarray]:
    """Return the weights that each perturbation gets from the others."""
    weights, gains = _left_out(unseen)
    first = np.array(FIRST_WEIGHTS)
    return [own if gains.sum() > gain else first for own, gain in zip(weights, gains, strict=True)]


def _left_out(unseen: Sequence[HeldOutPerturbation]) -> tuple[list[np.ndarray], np.ndarray]:
    """Return each one's weights from the others, and how much better they do than FIRST_WEIGHTS."""
    if not unseen:
        return [], np.zeros(0)
    posterior = _Posterior(unseen)
    weights = [posterior.mode(each.kinds, without=each) for each in unseen]
    gains = [
        each.correlation(own) - each.correlation(np.array(FIRST_WEIGHTS))
        for each, own in zip(unseen, weights, strict=True)
    ]
    return weights, np.array(gains)


class _Posterior:
    """Its terms are the precision, with the precision times the mean as a last column."""

    def __init__(self, unseen: Sequence[HeldOutPerturbation]) -> None:
        # The last few stand for each mode in any treatment that nothing was held out in.
        others = [(-1, mode) for mode in range(len(MODES))]
        kinds = sorted({kind for each in unseen for kind in each.kinds} - set(others)) + others
        self.places = {kind: place for place, kind in enumerate(kinds)}
        # One for all errors: if large changes counted less, every weight would be too small.
        sizes = [each.covariances[:, MEASURED, MEASURED].mean() for each in unseen]
        self.variance = np.mean(sizes) + 1e-12
        same = np.array(kinds)[:, None] == np.array(kinds)
        between = STACKING_DEVIATION**2 * (1.0 + same[..., 1] + same.all(2))
        precision = np.kron(np.linalg.inv(between), np.eye(len(PARTS)))
        self.terms = np.c_[precision, precision @ np.tile(FIRST_WEIGHTS, len(kinds))]
        for each in unseen:
            self._add(self.terms, each, 1)

    def mode(
        self, wanted: Sequence[PerturbationKind], without: HeldOutPerturbation | None = None
    ) -> np.ndarray:
        from scipy.optimize import nnls

        terms, places = self.terms.copy(), self.places
        if without is not None:
            self._add(terms, without, -1)
        root = np.linalg.cholesky(terms[:, :-1])
        weights = nnls(root.T, np.linalg.solve(root, terms[:, -1]))[0].reshape(len(places), -1)
        weights /= weights[:, :1].clip(min=1)  # no activity falls further than to its floor
        return weights[[places.get(kind, places[-1, kind[1]]) for kind in wanted]]

    def _add(self, terms: np.ndarray, unseen: HeldOutPerturbation, sign: int) -> None:
        count = len(PARTS)
        for kind, products in zip(unseen.kinds, unseen.covariances, strict=True):
            seen = products[:count, : MEASURED + 1] * PERTURBATION_OBSERVATIONS / self.variance
            # Its own delta is integrated out, so however large it is, it gives one slope.
            seen = np.linalg.solve(np.eye(count) + STACKING_DEVIATION**2 * seen[:, :count], seen)
            own = slice(self.places[kind] * count, (self.places[kind] + 1) * count)
            terms[own, own] += sign * seen[:, :count]
            terms[own, -1] += sign * seen[:, MEASURED]
