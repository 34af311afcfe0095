"""Join all the evidence for an edge into one probability, with weights that the prior shows.

Two things can each make an edge probable: the chain, and co-expression with the regulon. Neither is
told whether the prior lists the pair. A real edge is listed more often than a false one, so how
often the pairs that each one favours turn out to be listed says how far to trust it.
"""

from dataclasses import dataclass

import numpy as np

from phoenix_cli.scoring.evidence import (
    BY_DYNAMICS,
    BY_REGULON,
    REGULON_SUPPORT,
    Evidence,
    Regulons,
)
from phoenix_cli.scoring.logistic import expit, logistic_regression, newton
from phoenix_cli.scoring.pairs import among, union
from phoenix_cli.scoring.regulons import Coexpression, PairFeatures

MOST_EXAMPLES = 50_000
GOLDEN_RATIO = 0.6180339887  # its multiples spread evenly, and follow no row or column
CLEAR_T_VALUE, USUAL_T_VALUE = 3.0, 5.0
# For an unlisted pair that the chain is sure of: log odds of its being real at the usual |t|, their
# slopes by log |t| and by co-expression; and the log odds that the prior lists a real edge.
TRUST_MEANS = np.array([2.0, 2.0, 0.0, 0.0])
TRUST_DEVIATIONS = np.array([0.7, 1.0, 0.5, 1.5])
UNLISTED_HANDICAP = 1.5  # the best-connected unlisted pairs stay this far below listed ones
UNEXPLAINED_EDGES = 0.1  # per gene, without a prior
TABLED = -4.0  # log odds above which a pair that only co-expression favours is tabled


@dataclass(frozen=True)
class Findings:
    """What the chain and the perturbations say. Pairs are as in `Evidence`."""

    pairs: np.ndarray
    chances: np.ndarray
    unlisted_chances: np.ndarray
    t_values: np.ndarray
    perturbed: np.ndarray  # regulators, ascending
    moved: np.ndarray  # for each of those x genes, the log of its likelihood ratio for an edge

    def at(self, pairs: np.ndarray) -> np.ndarray:
        """Return the three values of each pair, 0 for one that the chain never tried."""
        places = np.searchsorted(self.pairs, pairs).clip(max=len(self.pairs) - 1)
        return np.stack([self.chances, self.unlisted_chances, self.t_values])[:, places] * (
            self.pairs[places] == pairs
        )


def weigh(
    findings: Findings,
    features: PairFeatures | None,
    coexpression: Coexpression | None,
    shape: tuple[int, int],
    own_pairs: np.ndarray,
) -> Evidence:
    """`shape` is regulators x genes. `own_pairs` join a regulator to its own gene."""
    regulators, genes = shape
    tabled = [
        findings.pairs[findings.chances > 1e-4],
        (findings.perturbed[:, None] * genes + np.arange(genes)).ravel(),
    ]
    otherwise, regulons = float(np.log(UNEXPLAINED_EDGES / regulators)), None
    if features is not None and coexpression is not None:
        worth = _Worth(findings, features)
        otherwise, regulons = 0.0, Regulons(coexpression, worth.unlisted, worth.cap)
        voted = _pairs_of(features.votes)
        tabled += [
            worth.listed_pairs,
            voted[regulons.log_odds(features.of_pairs(voted))[0] > TABLED],
        ]
    pairs = union(*tabled)
    pairs = pairs[~among(pairs, own_pairs)]
    chances, _, t_values = findings.at(pairs)
    support = np.zeros(len(pairs), np.uint8)
    if regulons is None or features is None:
        trust = TRUST_MEANS[0] + TRUST_MEANS[1] * _log_t(t_values)
        rest = np.full(len(pairs), otherwise)
    else:
        described, listed = features.of_pairs(pairs), among(pairs, worth.listed_pairs)
        trust = worth.trust(described, t_values, listed)
        rest, own = regulons.log_odds(described)
        rest = np.where(listed, worth.listed(own), rest)
        rest[listed] += np.log(features.confidences[among(worth.listed_pairs, pairs)])
        support |= (own > REGULON_SUPPORT) * np.uint8(BY_REGULON)
    sure = (chances * expit(trust)).clip(1e-30)
    by_chain = np.log(sure) - np.log(1 - chances + chances * expit(-trust))
    # Both see the same data, so the stronger counts and the two are not added.
    log_odds = np.logaddexp(2 * by_chain, 2 * rest) / 2
    sources, targets = np.divmod(pairs, genes)
    tested = among(sources, findings.perturbed)
    moved = np.zeros(len(pairs))
    moved[tested] = findings.moved[
        np.searchsorted(findings.perturbed, sources[tested]), targets[tested]
    ]
    log_odds += moved
    clear = ((by_chain + moved > 0) & (t_values > CLEAR_T_VALUE)) | (
        (log_odds > 0) & (moved > REGULON_SUPPORT)
    )
    return Evidence(
        pairs,
        log_odds.astype(np.float32),
        support | clear * np.uint8(BY_DYNAMICS),
        otherwise,
        regulons,
    )


class _Worth:
    """What the prior says that each kind of evidence is worth."""

    def __init__(self, findings: Findings, features: PairFeatures) -> None:
        self.listed_pairs = _pairs_of(features.listed)
        sources = np.flatnonzero(features.out_degrees)
        count = len(sources) * features.genes
        spread = np.arange(min(count, 2 * MOST_EXAMPLES))
        if len(spread) < count:
            spread = union((spread * GOLDEN_RATIO % 1 * count).astype(int))
        others = sources[spread // features.genes] * features.genes + spread % features.genes
        others = others[~among(others, self.listed_pairs)]
        edges = self.listed_pairs[:: -(-len(self.listed_pairs) // MOST_EXAMPLES)]
        pairs = union(edges, others)
        listed, described = among(pairs, edges), features.of_pairs(pairs)
        counts = np.where(
            listed,
            len(self.listed_pairs) / len(edges),
            (count - len(self.listed_pairs)) / max(len(others), 1),
        )
        self.by_degree, self.by_all = _listing_odds(described, listed, counts)

        called = findings.unlisted_chances > 0.02
        self._trust = self._fit_trust(
            features.of_pairs(findings.pairs[called]),
            findings.t_values[called],
            among(findings.pairs[called], self.listed_pairs),
            findings.unlisted_chances[called],
        )
        # Co-expression is judged on the pairs that the chain does not already account for.
        _, unlisted_chances, t_values = findings.at(pairs)
        real = expit(
            self._evidence(described, t_values) @ self._trust[:3] + np.logaddexp(0, self._trust[3])
        )
        counts = counts * (1 - unlisted_chances * real)
        by_degree, by_all = _listing_odds(described, listed, counts)
        own = by_all[3:] @ described[2:]
        like_listed = (
            counts * np.exp(np.minimum(by_degree[0] + by_degree[1:] @ described[:2], 2)) * ~listed
            + 1e-30
        )
        self._usual = float(np.log(np.average(np.exp(own), weights=like_listed)))
        # The share of listed edges that must be real, to look so unlike the others.
        surplus = np.average(
            np.maximum(0, -np.expm1(self._usual - own)), weights=counts * listed + 1e-30
        )
        self._share = float(np.clip(2 * surplus, 0.003, 0.9))
        by_all[0] += np.log(2 * self._share) - self._trust[3]
        best_connected = np.quantile(by_all[0] + by_all[1:3] @ described[:2, listed], 0.9)
        self.cap = float(np.log(self._share) - self._usual)
        by_all[0] -= max(0, best_connected - self.cap + UNLISTED_HANDICAP)
        self.unlisted = by_all

    def listed(self, own: np.ndarray) -> np.ndarray:
        """Return a listed edge's log odds, given what co-expression says."""
        ratio = np.exp(own - self._usual)
        beyond_chance = (
            np.logaddexp(0, 2 * (ratio / (1 - self._share) - 1) / self._share) * self._share / 2
        )
        return np.log(beyond_chance + self._share * ratio + 1e-30)

    def trust(self, described: np.ndarray, t_values: np.ndarray, listed: np.ndarray) -> np.ndarray:
        """Return the log odds that an edge which the chain holds is real."""
        by_chance, coverage = self._by_chance(described), expit(self._trust[3])
        for_listing = np.log((by_chance + (1 - by_chance) * coverage) / by_chance / (1 - coverage))
        return self._evidence(described, t_values) @ self._trust[:3] + listed * for_listing

    def _by_chance(self, described: np.ndarray) -> np.ndarray:
        return expit(self.by_degree[0] + self.by_degree[1:] @ described[:2]).clip(1e-6, 0.9)

    def _evidence(self, described: np.ndarray, t_values: np.ndarray) -> np.ndarray:
        return np.column_stack(
            [np.ones(len(t_values)), _log_t(t_values), self.by_all[3:] @ described[2:]]
        )

    def _fit_trust(
        self, described: np.ndarray, t_values: np.ndarray, listed: np.ndarray, counts: np.ndarray
    ) -> np.ndarray:
        evidence, by_chance = self._evidence(described, t_values), self._by_chance(described)

        def model(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            coverage = expit(parameters[3])
            real = expit(evidence @ parameters[:3] + np.logaddexp(0, parameters[3]))
            # The chain's own doubt is no reason to distrust it, or that doubt would count twice.
            held = counts / (counts + (1 - counts) * (1 - coverage))
            gain = (1 - by_chance) * coverage * real * held
            slopes = (
                np.column_stack([evidence * (1 - real)[:, None], 1 - coverage * (real + held - 1)])
                * gain[:, None]
            )
            return by_chance + gain, slopes

        return newton(
            model,
            listed,
            counts,
            TRUST_MEANS,
            TRUST_DEVIATIONS**-2,
            np.array([-np.inf, 0.5, 0, -np.inf]),
        )


def _listing_odds(
    described: np.ndarray, listed: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Regress being listed on the degrees, and on all features. A priori only out-degree counts."""
    means, precisions = np.array([0.0, 1, 0, 0, 0]), np.array([1e-6, 4, 4, 4, 0.25])
    first, second = (
        logistic_regression(described[: n - 1].T, listed, counts, means[:n], precisions[:n])
        for n in (3, 5)
    )
    return first, second


def _log_t(t_values: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(t_values, CLEAR_T_VALUE) / USUAL_T_VALUE)


def _pairs_of(matrix: object) -> np.ndarray:
    entries = matrix.tocoo()  # type: ignore[attr-defined]
    return np.sort(entries.row.astype(np.int64) * entries.shape[1] + entries.col)
