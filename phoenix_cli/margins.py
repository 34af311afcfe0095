"""How wide a 95% interval is, from the errors on held-out samples."""

from dataclasses import dataclass

import numpy as np

POOLED_FREEDOM = 4.0  # that the typical gene's error counts for in each one's own
COVERAGE = 0.95


@dataclass(frozen=True)
class Margins:
    """An interval's squared half-width, in x, is a gene's part plus `members` times their variance.

    For a change it also grows by `relative` times the change's square.
    """

    genes: np.ndarray
    members: float
    genes_for_change: np.ndarray
    members_for_change: float
    relative: float

    def of_forecasts(self, estimates: np.ndarray, changes: np.ndarray) -> np.ndarray:
        """Return half-widths. `estimates` are the whole fit's and the members', x genes x columns."""
        spread = self.members * member_variance(estimates)
        return np.sqrt(self.genes[:, None] + spread + self.relative * changes**2)

    def of_changes(self, estimates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return what to add to the whole fit's changes for the intervals' two ends."""
        spread = self.members_for_change * member_variance(estimates)
        width = np.sqrt(self.genes_for_change[:, None] + spread + self.relative * estimates[0] ** 2)
        return -width, width

    def of_summaries(self, estimates: np.ndarray) -> np.ndarray:
        """Return half-widths for sums over many genes' changes, in which their own errors cancel."""
        spread = self.members_for_change * member_variance(estimates)
        return np.sqrt(spread + self.relative * estimates[0] ** 2)


def member_variance(estimates: np.ndarray) -> np.ndarray:
    """The first estimate is the whole fit's, and the others are the members'."""
    return estimates[1:].var(axis=0) if len(estimates) > 1 else np.zeros_like(estimates[0])


def margins_from(errors: np.ndarray, counts: np.ndarray, members: int) -> Margins:
    """`errors` are each gene's sum of squares over `counts` values."""
    from scipy.special import stdtrit

    typical = np.median(errors[counts > 0] / counts[counts > 0])
    # The samples of one culture share much of their error.
    freedom = counts / 2
    variances = (errors / 2 + POOLED_FREEDOM / 4 * typical) / (freedom + POOLED_FREEDOM / 4)
    genes = (stdtrit(freedom + POOLED_FREEDOM, (1 + COVERAGE) / 2) ** 2 * variances).astype(
        np.float32
    )
    return Margins(genes, 1.0, CHANGE_SHARE * genes, 4.0 * (members - 1), CHANGE_RELATIVE)


CHANGE_SHARE, CHANGE_RELATIVE = 0.1, 0.25
