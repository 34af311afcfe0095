"""How wide a 95% interval is, from the errors on held-out samples and the doubt about edges.

No held-out sample shows how wrong an unmeasured knock-out is. Those constants are therefore set on
simulated systems, by `benchmarks/intervals.py`. All are variances at the 95% level, in x.
"""

from dataclasses import dataclass

import numpy as np

POOLED_FREEDOM = 4.0  # that the typical gene's error counts for in each one's own
COVERAGE = 0.95
NORMAL_SQUARE = 1.96**2

CHANGE_SHARE = 0.02  # of a gene's forecast error: most of it cancels in a change
CHANGE_RELATIVE = 0.5  # of a change's square, as are the next three
FALLS_SHORT, OVERSHOOTS, WRONG_EDGE = 0.6, 0.15, 2.2
MISSED_EDGE = 1.5  # times its probability
MISSED_PATHS = 4.7  # over the number of regulators: with few, each reaches more of the genes
MISSED_WITHIN_RANGE = 0.05
NOTICED = 0.06  # an effect that is predicted this large is less likely to hide an opposite one

Ends = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Doubts:
    """What a model cannot know about some manipulations. Arrays broadcast with their changes."""

    edges: np.ndarray  # the probability that a gene is a direct target
    onset: np.ndarray  # how far any effect has built up by then, from 0 to 1
    extrapolation: float  # 0 where knock-outs stay within the activities' observed range, up to 1
    regulators: int


@dataclass(frozen=True)
class Margins:
    """A squared half-width is a gene's part, plus `members` times the members' variance.

    A manipulation adds `relative` times its change's square, and `doubts` times the `Doubts`' part.
    Estimates have a leading axis of fits, the whole one first, and genes in their last but one.
    """

    genes: np.ndarray
    members: float
    genes_for_change: np.ndarray
    members_for_change: float
    relative: float
    doubts: float = 0.0

    def of_forecasts(self, estimates: np.ndarray, start_variance: np.ndarray | float) -> np.ndarray:
        """Return the squared half-width for a new measurement."""
        spread = self.members * member_variance(estimates)
        return self.genes[:, None] + spread + NORMAL_SQUARE * start_variance

    def of_changes(self, estimates: np.ndarray) -> np.ndarray:
        """Return the squared half-width for a change, as far as the data show it."""
        return self.genes_for_change[:, None] + self.members_for_change * member_variance(estimates)

    def ends(self, squares: np.ndarray, change: np.ndarray, doubts: Doubts) -> Ends:
        """Widen squared half-widths for a predicted change; return what to add for the two ends.

        A true effect is more often larger than predicted than of the other sign.
        """
        far, size = self.doubts * doubts.extrapolation, change**2
        missed = MISSED_EDGE * doubts.edges + (MISSED_PATHS / doubts.regulators) ** 2
        missed = (far + self.doubts * MISSED_WITHIN_RANGE) * missed * doubts.onset**2
        wrong = OVERSHOOTS + WRONG_EDGE * np.minimum(1 - doubts.edges, 0.5)
        outward = squares + missed + (self.relative + far * FALLS_SHORT) * size
        inward = squares + missed * np.exp(-np.abs(change) / NOTICED)
        inward += (self.relative + far * wrong) * size
        rises = change > 0
        return -np.sqrt(np.where(rises, inward, outward)), np.sqrt(np.where(rises, outward, inward))

    def of_summaries(self, estimates: np.ndarray) -> np.ndarray:
        """Return half-widths for sums over many genes, in which their own errors cancel."""
        spread = (
            NORMAL_SQUARE * max(len(estimates) - 2, 0) * member_variance(estimates)
        )  # jackknife
        return np.sqrt(spread + self.relative * estimates[0] ** 2)


def member_variance(estimates: np.ndarray) -> np.ndarray:
    """The first estimate is the whole fit's, and the others are the members'."""
    return estimates[1:].var(axis=0) if len(estimates) > 1 else np.zeros_like(estimates[0])


def margins_from(errors: np.ndarray, counts: np.ndarray) -> Margins:
    """`errors` are each gene's sum of squares over `counts` values."""
    from scipy.special import stdtrit

    typical = np.median(errors[counts > 0] / counts[counts > 0])
    # The samples of one culture share much of their error.
    freedom = counts / 2
    variances = (errors / 2 + POOLED_FREEDOM / 4 * typical) / (freedom + POOLED_FREEDOM / 4)
    quantiles = stdtrit(freedom + POOLED_FREEDOM, (1 + COVERAGE) / 2)
    genes = (quantiles**2 * variances).astype(np.float32)
    # Members that share a prior agree on wrong edges too, so their spread says little of a change.
    return Margins(genes, 1.0, CHANGE_SHARE * genes, 0.0, CHANGE_RELATIVE, 1.0)
