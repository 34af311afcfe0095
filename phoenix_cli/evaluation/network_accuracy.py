"""Score a ranking of edges against known edges, without listing the pairs that it leaves out.

average precision = mean over the true edges of the precision at that edge's score
AUROC = P(a true edge outscores a false one), with ties counting half
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from phoenix_cli.evaluation.measures import correlation
from phoenix_cli.expression.sparse_cells import slices
from phoenix_cli.genes.prior import Prior
from phoenix_cli.model import Model


@dataclass(frozen=True)
class ScoredEdges:
    """Distinct pairs of gene positions."""

    sources: np.ndarray
    targets: np.ndarray
    scores: np.ndarray
    signs: np.ndarray  # 1, -1, or 0 where unknown

    @classmethod
    def of_prior(cls, prior: Prior) -> "ScoredEdges":
        return cls(prior.sources, prior.targets, prior.weights, prior.signs)

    @classmethod
    def of_model(cls, model: Model, regulators: np.ndarray) -> "ScoredEdges":
        """Every candidate edge of these places among the regulators, probable or not."""
        genes, scorer = len(model.genes), model.scorer()
        scores, signs = (np.empty((len(regulators), genes), kind) for kind in (np.float32, np.int8))
        for rows in slices(len(regulators), genes):
            scores[rows], effects, _ = scorer.block(regulators[rows], tabled_only=False)
            signs[rows] = np.sign(effects)
        sources = np.repeat(model.regulators[regulators].astype(np.int32), genes)
        targets = np.tile(np.arange(genes, dtype=np.int32), len(regulators))
        return cls(sources, targets, scores.ravel(), signs.ravel())

    def __getitem__(self, chosen: np.ndarray) -> "ScoredEdges":
        return ScoredEdges(
            self.sources[chosen], self.targets[chosen], self.scores[chosen], self.signs[chosen]
        )

    def rows_in(self, other: "ScoredEdges") -> np.ndarray:
        """Return each edge's row in `other`, or -1. It is quickest when `other` is the smaller."""
        return pd.Index(other.codes()).get_indexer(pd.Index(self.codes()))

    def codes(self) -> np.ndarray:
        return self.sources.astype(np.int64) << 32 | self.targets


_NONE_LISTED = ScoredEdges(*np.zeros((4, 0), dtype=np.int64))


def compare_with_truth(
    network: ScoredEdges,
    truth: ScoredEdges,
    prior: ScoredEdges | None,
    genes: int,
    all_pairs: bool,
    unmeasured: int = 0,
) -> pd.DataFrame:
    """Return one row per measure, with a column for the network and for each baseline.

    Judged are the pairs of two different genes whose source regulates something in `truth`, or
    with `all_pairs` every such pair. `truth` holds at least one. The `unmeasured` sources are
    numbered after the genes.
    """
    judged = np.full(genes + unmeasured, all_pairs)
    judged[truth.sources[truth.sources != truth.targets]] = True
    pairs = np.where(judged, genes - (np.arange(len(judged)) < genes), 0)

    def within(edges: ScoredEdges) -> ScoredEdges:
        return edges[judged[edges.sources] & (edges.sources != edges.targets)]

    network, truth = within(network), within(truth)
    zeros = np.zeros(len(judged))
    # Unlisted pairs score 0, or come last in a table that has negative scores.
    rest = zeros if network.scores.min(initial=0) >= 0 else zeros - np.inf
    rankings = {"network": (network, rest)}
    if prior is not None:
        prior = within(prior)
        rankings["prior"] = (prior, zeros)
        rankings["out_degree"] = (_NONE_LISTED, _out_degrees(prior, len(judged)))
    rankings["chance"] = (_NONE_LISTED, zeros)
    columns = {
        name: _measures(listed, unlisted, truth, prior, pairs)
        for name, (listed, unlisted) in rankings.items()
    }
    if signs := np.count_nonzero(truth.signs):
        columns["chance"]["sign_accuracy"] = 0.5 + abs(truth.signs.sum()) / signs / 2
    table = pd.DataFrame(columns, columns=["network", "prior", "out_degree", "chance"], dtype=float)
    return table.rename_axis("measure").reset_index()


def _measures(
    listed: ScoredEdges,
    unlisted: np.ndarray,
    truth: ScoredEdges,
    prior: ScoredEdges | None,
    pairs: np.ndarray,
) -> dict[str, float]:
    """`unlisted` is the score, by source, of the pairs that are not listed; `pairs` counts all."""
    rows = listed.rows_in(truth)
    found, rows = listed[rows >= 0], rows[rows >= 0]
    true_scores = unlisted[truth.sources].astype(np.float64)
    true_scores[rows] = found.scores
    curve = _Curve(true_scores, listed, unlisted, pairs)

    new_edge_ap = curve.average_precision()
    if prior is not None:
        new_scores, new = true_scores[truth.rows_in(prior) < 0], listed[listed.rows_in(prior) < 0]
        new_pairs = pairs - _out_degrees(prior, len(pairs))
        new_edge_ap = _Curve(new_scores, new, unlisted, new_pairs).average_precision()

    cut_off, true_positive_rate, true_negative_rate = curve.best_cut_off()
    degrees = np.where(unlisted >= cut_off, pairs - _out_degrees(listed, len(pairs)), 0)
    degrees += _out_degrees(listed[listed.scores >= cut_off], len(pairs))
    true_degrees = _out_degrees(truth, len(pairs))
    agreement = found.signs * truth.signs[rows]
    return {
        "ap": curve.average_precision(),
        "auroc": curve.auroc(),
        "new_edge_ap": new_edge_ap,
        "sign_accuracy": _ratio((agreement > 0).sum(), (agreement != 0).sum()),
        "out_degree_correlation": float(correlation(degrees[pairs > 0], true_degrees[pairs > 0])),
        "true_positive_rate": true_positive_rate,
        "true_negative_rate": true_negative_rate,
    }


class _Curve:
    """Counts at each score that a true edge has, best first. No other cut-off affects a measure."""

    def __init__(
        self, true_scores: np.ndarray, listed: ScoredEdges, unlisted: np.ndarray, pairs: np.ndarray
    ) -> None:
        cut_offs, hits = np.unique(true_scores, return_counts=True)
        self.cut_offs, self.hits = cut_offs[::-1], hits[::-1]
        ascending = np.sort(listed.scores).astype(np.float64)
        order = np.argsort(unlisted)
        unlisted_pairs = np.append(0, (pairs - _out_degrees(listed, len(pairs)))[order].cumsum())
        below, at_most = (
            ascending.searchsorted(self.cut_offs, side)
            + unlisted_pairs[unlisted[order].searchsorted(self.cut_offs, side)]
            for side in ("left", "right")
        )
        self.true = len(true_scores)
        self.false = int(pairs.sum()) - self.true
        self.true_called = self.hits.cumsum()
        self.false_called = pairs.sum() - below - self.true_called
        self.false_tied = at_most - below - self.hits

    def average_precision(self) -> float:
        precision = self.true_called / (self.true_called + self.false_called)
        return _ratio(self.hits @ precision, self.true)

    def auroc(self) -> float:
        outranked = self.false - self.false_called + self.false_tied / 2
        return _ratio(self.hits @ outranked, self.true * self.false)

    def best_cut_off(self) -> tuple[float, float, float]:
        """Return the cut-off with the best balanced accuracy, and its two rates."""
        best = np.argmax(self.true_called / self.true - self.false_called / max(self.false, 1))
        true_negative_rate = 1 - _ratio(self.false_called[best], self.false)
        return self.cut_offs[best], self.true_called[best] / self.true, true_negative_rate


def _out_degrees(edges: ScoredEdges, genes: int) -> np.ndarray:
    return np.bincount(edges.sources, minlength=genes)


def _ratio(numerator: float, denominator: float) -> float:
    return float(numerator / denominator) if denominator else np.nan
