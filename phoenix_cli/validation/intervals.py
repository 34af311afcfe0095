"""95% intervals for a new measurement, from the residual variance and the posterior.

    forecast:  noise_g + the variance between the folds' fits
    change:    noise_g + onset^2 * (depth^2 * Var(w_gj) + tau_mode^2 * residual_g) + (s * change)^2

noise_g is the error on held-out samples, and residual_g the variance that g's edges leave. tau^2 is
what held-out perturbations show, and s is the prior deviation of the edges' weight in `stacking`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from phoenix_cli.constants import LEVEL, PRIOR_COUNT, STACKING_DEVIATION
from phoenix_cli.ode.propagation import MODES
from phoenix_cli.validation.stacking import HeldOutPerturbation, left_out_weights

NORMAL_SQUARE = NormalDist().inv_cdf(1 - LEVEL / 2) ** 2


@dataclass(frozen=True)
class Intervals:
    """Squared half-widths in x, and the factors that make them of a variance.

    Estimates have a leading axis of fits, the whole one first, and genes in their last but one.
    """

    noise: np.ndarray
    members: float
    members_for_change: float  # 0 where there is a posterior
    relative: float
    residuals: np.ndarray  # per gene
    scales: np.ndarray  # tau^2 for each mode

    def of_forecasts(self, estimates: np.ndarray, start_variance: np.ndarray | float) -> np.ndarray:
        between_fits = self.members * member_variance(estimates)
        return self.noise[:, None] + between_fits + NORMAL_SQUARE * start_variance

    def of_changes(self, estimates: np.ndarray) -> np.ndarray:
        """Return the part that any change has, whatever caused it."""
        return self.noise[:, None] + self.members_for_change * member_variance(estimates)

    def of_summaries(self, estimates: np.ndarray) -> np.ndarray:
        """Return half-widths for sums over many genes, in which their own errors cancel."""
        jackknife = max(len(estimates) - 2, 0) * member_variance(estimates)
        return np.sqrt(NORMAL_SQUARE * jackknife + self.relative * estimates[0] ** 2)

    def calibrated(
        self, errors: np.ndarray, counts: np.ndarray, unseen: Sequence[HeldOutPerturbation]
    ) -> "Intervals":
        """`errors` are each gene's sum of squares over `counts` held-out values."""
        noise = _squared_half_widths(errors, counts) if counts.any() else self.noise
        left = [each.error(x) for each, x in zip(unseen, left_out_weights(unseen), strict=True)]
        beyond_noise = (NORMAL_SQUARE * np.array(left) - noise.mean()).clip(min=0)
        seen = beyond_noise / (self.residuals.mean() + 1e-30)
        own = np.arange(len(MODES))[:, None] == [each.mode for each in unseen]
        # A tau^2 of 1 counts as one held-out perturbation.
        return replace(self, noise=noise, scales=(own @ seen + 1) / (own.sum(1) + 1))


def uncalibrated(residuals: np.ndarray, has_posterior: bool = True) -> Intervals:
    """With nothing held out, all that is known is the variance that the edges leave."""
    return Intervals(
        noise=_squared_half_widths(residuals, np.ones(len(residuals))),
        members=1.0,
        members_for_change=0.0 if has_posterior else NORMAL_SQUARE,
        relative=NORMAL_SQUARE * STACKING_DEVIATION**2,
        residuals=(NORMAL_SQUARE * residuals).astype(np.float32),
        scales=np.ones(len(MODES)),
    )


def member_variance(estimates: np.ndarray) -> np.ndarray:
    """The first estimate is the whole fit's, and the others are the fold models'."""
    return estimates[1:].var(axis=0) if len(estimates) > 1 else np.zeros_like(estimates[0])


def _squared_half_widths(errors: np.ndarray, counts: np.ndarray) -> np.ndarray:
    from scipy.special import stdtrit

    typical = np.median(errors[counts > 0] / counts[counts > 0])
    variances = (errors + PRIOR_COUNT * typical) / (counts + PRIOR_COUNT)
    # The samples of one culture share much of their error.
    quantiles = stdtrit(counts / 2 + PRIOR_COUNT, 1 - LEVEL / 2)
    return (quantiles**2 * variances).astype(np.float32)
