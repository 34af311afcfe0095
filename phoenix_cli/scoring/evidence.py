"""Each regulator-gene pair's log odds: a table of those that stand out, and a rule for the rest."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from phoenix_cli.constants import SUPPORT_ODDS
from phoenix_cli.core.field import Field
from phoenix_cli.data.genes.prior import Prior
from phoenix_cli.scoring.regulons import Coexpression, PairFeatures

BY_DYNAMICS, BY_REGULON, BY_PRIOR = 1, 2, 4
REGULON_SUPPORT = math.log(SUPPORT_ODDS)


@dataclass(frozen=True)
class Regulons:
    """min(constant + degrees' weights, cap) + weight * co-expression, from `PairFeatures`."""

    coexpression: Coexpression
    coefficients: np.ndarray  # the constant, and one for each feature
    cap: float = 1e3
    weight: float = 1.0

    def log_odds(self, features: "list[np.ndarray] | np.ndarray") -> tuple[np.ndarray, np.ndarray]:
        """Return them for pairs that the prior does not list, and co-expression's own."""
        constant, *weights = self.coefficients.astype(np.float32)
        degrees = np.minimum(
            weights[0] * features[0] + weights[1] * features[1] + constant, np.float32(self.cap)
        )
        own = weights[2] * features[2] + weights[3] * features[3]
        return degrees + np.float32(self.weight) * own, own


@dataclass(frozen=True)
class Evidence:
    pairs: np.ndarray  # ascending: a regulator's place among the regulators * genes + target
    log_odds: np.ndarray
    support: np.ndarray  # uint8: BY_DYNAMICS and BY_REGULON
    otherwise: float  # any other pair's log odds, before what `regulons` adds
    regulons: Regulons | None
    calibrated: bool = True  # False where the log odds only rank the edges
    agreement: float | None = None  # the overlap of the networks from two halves of the chains
    variances: np.ndarray | None = None  # of each pair's weight, over the posterior

    def variances_from(self, source: int, genes: int) -> tuple[np.ndarray, np.ndarray | float]:
        """Return a regulator's tabled targets, and their weights' variances."""
        span = slice(*self.pairs.searchsorted([source * genes, (source + 1) * genes]))
        return self.pairs[span] % genes, 0.0 if self.variances is None else self.variances[span]

    def probable(self) -> np.ndarray:
        """Return the pairs with a probability of at least a half."""
        return self.pairs[self.log_odds >= 0]


class Scorer:
    """Scores a few regulators' edges at a time, so that genes x genes is never held.

    A score is -log(1 - probability), or the size of the effect where there is no evidence.
    """

    def __init__(
        self,
        field: Field,
        evidence: Evidence | None,
        prior: Prior | None,
        regulators: np.ndarray,
    ) -> None:
        self.field, self.evidence, self.prior, self.regulators = field, evidence, prior, regulators
        self.genes = len(field.rate)

    def block(
        self, sources: np.ndarray, tabled_only: bool
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the scores, effects and support flags, each as sources x genes."""
        evidence, prior, positions = self.evidence, self.prior, self.regulators[sources]
        effects = self.field.effects(sources, positions)
        support = np.zeros(effects.shape, np.uint8)
        if prior is not None:
            support[_entries(prior.sources, positions, prior.targets)[:2]] = BY_PRIOR
        if evidence is None:
            return np.abs(effects), effects, support
        scores = np.zeros_like(effects)
        flags = np.zeros_like(support)
        if not tabled_only:
            log_odds = np.full_like(effects, evidence.otherwise)
            if evidence.regulons is not None:
                added, own = evidence.regulons.log_odds(self._features.of_sources(sources))
                log_odds, flags = log_odds + added, (own > REGULON_SUPPORT) * np.uint8(BY_REGULON)
            scores = _scores(log_odds)
        rows, targets, entries = _entries(self._tabled[0], sources, self._tabled[1])
        scores[rows, targets] = _scores(evidence.log_odds[entries])
        flags[rows, targets] = evidence.support[entries]
        return scores, effects, support | flags

    @cached_property
    def _tabled(self) -> tuple[np.ndarray, np.ndarray]:
        assert self.evidence is not None
        return np.divmod(self.evidence.pairs, self.genes)

    @cached_property
    def _features(self) -> PairFeatures:
        assert self.prior and self.evidence and self.evidence.regulons
        return PairFeatures(self.prior, self.evidence.regulons.coexpression, self.regulators)


def _scores(log_odds: np.ndarray) -> np.ndarray:
    return np.log1p(np.exp(log_odds.clip(max=80)))


def _entries(
    sources: np.ndarray, wanted: np.ndarray, targets: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Find the edges of the `wanted` among ascending sources: their rows, targets and positions."""
    begins, ends = np.searchsorted(sources, wanted), np.searchsorted(sources, wanted, "right")
    sizes = ends - begins
    entries = np.repeat(begins - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum())
    return np.repeat(np.arange(len(wanted)), sizes), targets[entries], entries
