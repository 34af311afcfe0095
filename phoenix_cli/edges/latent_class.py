"""Which effects are direct edges? A latent class model, in which the prior is a noisy label.

The sampler says whether regulator j's activity has an effect on gene g. On real data most effects
are indirect, and many edges are silent. With d a linear term in the log degrees,

    logit P(edge | effect) = alpha_effect + d + co-expression + the effect's strength
    logit P(edge | none)   = alpha_none + d + co-expression
    P(listed | no edge)    = f = 1 - exp(-exp(phi + d))
    P(listed | edge)       = f + (1 - f) * coverage * r

r is the listed weight to the power that the sampler learned, over its mean: true edges are listed
with higher weights. The coefficients maximise the posterior given the listing. An edge's
probability is then Bayes' rule on its own listing, averaged over the sampler's draws. Without a
prior they keep their prior means.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit

from phoenix_cli.constants import CLEAR, COMPONENTS, EFFECT_LOG_ODDS, VOTE_SLOPE
from phoenix_cli.edges import ranking
from phoenix_cli.edges.coexpression import PairFeatures
from phoenix_cli.edges.pairs import among, jaccard_index, looked_up, union
from phoenix_cli.tensors.device import Array

MOST_EXAMPLES = 30_000  # of each kind of pair; a sample stands in for more
GOLDEN_RATIO = 0.6180339887  # its multiples spread evenly, and follow no row or column
TABLED = -4.0  # log odds above which a pair that only co-expression favours is tabled


class Coefficients(NamedTuple):
    effect: float  # alpha_effect
    none: float  # alpha_none and phi are relative to the log density of the listing
    false: float  # phi
    out_degree: float
    in_degree: float
    likeness: float
    strength: float  # of an effect
    coverage: float  # as log odds


MEANS = Coefficients(EFFECT_LOG_ODDS, -EFFECT_LOG_ODDS, 0.0, 1.0, 0.0, 0.0, 2.0, 0.0)
# A cosine of unrelated genes has a deviation of 1 / sqrt(COMPONENTS).
DEVIATIONS = Coefficients(*[1.0] * 8)._replace(likeness=COMPONENTS**0.5)
STANDARD_MEANS = np.divide(MEANS, DEVIATIONS)


@dataclass(frozen=True)
class EffectPosterior:
    """What the sampler and the perturbations say. Pairs are as in `Evidence`."""

    pairs: np.ndarray
    inclusion: np.ndarray  # chains x pairs: the probability of an effect
    weights: np.ndarray  # the mean where there is an effect
    weight_variances: np.ndarray
    perturbed: np.ndarray  # regulators, ascending
    moved: np.ndarray  # for each of those x genes, the log likelihood ratio for an edge

    def strengths(self, pairs: np.ndarray) -> np.ndarray:
        """Return log |t| from that of a clear effect, and 0 for any less."""
        squares = self.weights**2 / (CLEAR**2 * self.weight_variances + 1e-12)
        return looked_up(pairs, self.pairs, np.log(squares.clip(min=1)) / 2)


def is_clear(weights: Array, variances: Array) -> Array:
    return weights**2 > CLEAR**2 * variances


def edge_probabilities(
    effects: EffectPosterior, features: PairFeatures | None, regulators: np.ndarray, genes: int
) -> ranking.Evidence:
    inclusion = effects.inclusion.mean(0)
    tested_pairs = (effects.perturbed[:, None] * genes + np.arange(genes)).ravel()
    tabled = [effects.pairs[inclusion > 1e-4], tested_pairs]
    otherwise, model = MEANS.none - np.log(len(regulators)), None
    if features is not None:
        otherwise, model = 0.0, LatentClassModel(features, effects)
        voted = features.voted_pairs
        likely = model.rule.log_odds(features.of_pairs(voted))[0] > TABLED
        tabled += [features.listed_pairs, voted[likely]]
    pairs = union(*tabled)
    sources, targets = np.divmod(pairs, genes)
    pairs, sources, targets = (x[regulators[sources] != targets] for x in (pairs, sources, targets))

    strengths = effects.strengths(pairs)
    # The log odds with an effect, and without.
    given = np.stack([MEANS.effect + MEANS.strength * strengths, np.full(len(pairs), otherwise)])
    by_regulon = np.zeros(len(pairs), bool)
    if model is not None:
        given, coexpression = model.log_odds(pairs, strengths)
        by_regulon = coexpression > ranking.REGULON_SUPPORT
    moved, tested = np.zeros(len(pairs)), among(sources, effects.perturbed)
    moved[tested] = effects.moved[effects.perturbed.searchsorted(sources[tested]), targets[tested]]

    def averaged(chains: np.ndarray) -> np.ndarray:
        probability = looked_up(pairs, effects.pairs, chains.mean(0, dtype=np.float64)).clip(0, 1)
        shares = np.stack([probability, 1 - probability])
        edge, none = (shares * expit(given)).sum(0), (shares * expit(-given)).sum(0)
        return np.log(edge + 1e-30) - np.log(none + 1e-30) + moved

    log_odds = averaged(effects.inclusion)
    clear = (strengths > 0) & looked_up(pairs, effects.pairs, inclusion > 0.5)
    by_dynamics = (log_odds > 0) & (clear | (moved > ranking.REGULON_SUPPORT))
    agreement = None
    if len(effects.inclusion) > 1:
        first, second = np.array_split(effects.inclusion, 2)
        agreement = jaccard_index(averaged(first) > 0, averaged(second) > 0)
    return ranking.Evidence(
        pairs,
        log_odds.astype(np.float32),
        (by_dynamics * ranking.BY_DYNAMICS + by_regulon * ranking.BY_REGULON).astype(np.uint8),
        float(otherwise),
        None if model is None else model.rule,
        agreement=agreement,
        variances=_weight_variances(effects, pairs, expit(log_odds)),
    )


def _weight_variances(
    effects: EffectPosterior, pairs: np.ndarray, probabilities: np.ndarray
) -> np.ndarray:
    """Count 0 where there is no edge. An edge without an effect here may have a usual one."""
    inclusion, squares = effects.inclusion.mean(0), effects.weights**2 + effects.weight_variances
    usual = inclusion @ squares / (inclusion.sum() + 1e-30)
    held = np.minimum(looked_up(pairs, effects.pairs, inclusion), probabilities)
    means = looked_up(pairs, effects.pairs, effects.weights)
    seen = looked_up(pairs, effects.pairs, squares)
    return (held * seen + (probabilities - held) * usual - (held * means) ** 2).astype(np.float32)


class LatentClassModel:
    """The fitted coefficients. Each pair is an example twice: with an effect, and without."""

    def __init__(self, features: PairFeatures, effects: EffectPosterior) -> None:
        from scipy.optimize import minimize

        pairs, inclusion = effects.pairs, effects.inclusion.mean(0)
        self.features, listed = features, features.listed_pairs
        odds = features.confidences.astype(np.float64) ** features.weight_power
        self._log_ratios = np.log(odds / odds.mean())
        sources, genes = np.flatnonzero(features.out_degrees), features.genes
        self.density = float(np.log(len(listed) / (len(sources) * genes)))
        self.centres = np.log([len(listed) / len(sources) + 0.5, features.in_degrees.mean() + 0.5])

        places, stride = _sample(len(sources) * genes)
        others = sources[places // genes] * genes + places % genes
        held = pairs[(inclusion > 0.01) & among(pairs // genes, sources)]
        kinds = [(others[~among(others, listed)], stride)]
        for whole in (listed, held):
            places, stride = _sample(len(whole))
            kinds.append((whole[places], stride))
        examples = np.concatenate([each for each, _ in kinds])
        effect = np.arange(len(examples)) >= len(examples) - len(kinds[-1][0])
        probabilities = looked_up(examples, pairs, inclusion)
        counts = np.concatenate([np.full(len(each), stride) for each, stride in kinds])
        counts *= np.where(effect, probabilities, 1 - probabilities)
        distinct = union(examples)
        described = features.of_pairs(distinct)[:, distinct.searchsorted(examples)]
        described = np.vstack([described, effects.strengths(examples) * effect], dtype=np.float64)
        data = described, effect, among(examples, listed), self._ratios(examples), counts
        slopes = "out_degree", "in_degree", "likeness", "strength"
        bounds = [(0 if name in slopes else None, None) for name in Coefficients._fields]
        fit = minimize(self._loss, STANDARD_MEANS, data, jac=True, bounds=bounds, tol=1e-12)
        self.fitted = Coefficients(*fit.x * DEVIATIONS)

    @property
    def rule(self) -> ranking.UnlistedLogOdds:
        """The log odds of an unlisted pair without an effect."""
        fitted = self.fitted
        slopes = fitted.out_degree, fitted.in_degree
        level = self.density + fitted.none + log_expit(-fitted.coverage) - self.centres @ slopes
        coefficients = np.array([level, *slopes, VOTE_SLOPE, fitted.likeness])
        coexpression, power = self.features.coexpression, self.features.weight_power
        return ranking.UnlistedLogOdds(coexpression, coefficients, weight_power=power)

    def log_odds(self, pairs: np.ndarray, strengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return them with an effect and without, given the listing; and co-expression's part."""
        features, fitted, listed = self.features, self.fitted, self.features.listed_pairs
        shared, coexpression, false = self._terms(fitted, features.of_pairs(pairs))
        if_listed = np.log1p((1 / false - 1) * expit(fitted.coverage) * self._ratios(pairs))
        by_listing = np.where(among(pairs, listed), if_listed, log_expit(-fitted.coverage))
        effect = fitted.effect + fitted.strength * strengths
        none = np.full(len(pairs), self.density + fitted.none)
        return np.array([effect, none]) + shared + by_listing, coexpression

    def _ratios(self, pairs: np.ndarray) -> np.ndarray:
        """Return r, and 1 for a pair that is not listed."""
        return np.exp(looked_up(pairs, self.features.listed_pairs, self._log_ratios))

    def _terms(self, values: Coefficients, described: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return d + co-expression, co-expression alone, and f."""
        degrees = (values.out_degree, values.in_degree) @ (described[:2] - self.centres[:, None])
        coexpression = VOTE_SLOPE * described[2] + values.likeness * described[3]
        # 1 - exp(-x) is x for a sparse prior, and keeps a dense one's probability below 1.
        false = -np.expm1(-np.exp(np.minimum(self.density + values.false + degrees, 3)))
        return degrees + coexpression, coexpression, false

    def _loss(
        self,
        standard: np.ndarray,
        described: np.ndarray,
        effect: np.ndarray,
        listed: np.ndarray,
        ratios: np.ndarray,
        counts: np.ndarray,
    ) -> tuple[float, np.ndarray]:
        """Return the negative log posterior and its gradient, in the prior's deviations."""
        values = Coefficients(*standard * DEVIATIONS)
        shared, _, false = self._terms(values, described)
        shared += values.strength * described[4]
        edge = expit(shared + np.where(effect, values.effect, self.density + values.none))
        coverage = expit(values.coverage)
        unlisted = (1 - false) * (1 - coverage * ratios * edge) + 1e-12
        probability = np.where(listed, 1 + 2e-12 - unlisted, unlisted)
        pull = counts * np.where(listed, 1, -1) / probability  # by P(listed)
        by_edge = pull * (1 - false) * coverage * ratios * edge
        by_odds, by_false = by_edge * (1 - edge), -pull * unlisted * np.log1p(-false)
        gradient = [
            by_odds @ effect,
            by_odds @ ~effect,
            by_false.sum(),
            *(described[:2] - self.centres[:, None]) @ (by_odds + by_false),
            *described[3:] @ by_odds,
            by_edge.sum() * (1 - coverage),
        ]
        off = standard - STANDARD_MEANS
        return off @ off / 2 - counts @ np.log(probability), off - np.multiply(gradient, DEVIATIONS)


def _sample(count: int) -> tuple[np.ndarray, float]:
    """Return some of `count` places, ascending, and how many each stands for."""
    if count <= MOST_EXAMPLES:
        return np.arange(count), 1.0
    places = union((np.arange(MOST_EXAMPLES) * GOLDEN_RATIO % 1 * count).astype(np.int64))
    return places, count / len(places)
