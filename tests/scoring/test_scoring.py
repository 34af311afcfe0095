import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression

from phoenix_cli.core.components import principal_components
from phoenix_cli.core.field import Field
from phoenix_cli.core.terms.hidden import Hidden
from phoenix_cli.data.genes.prior import Prior
from phoenix_cli.scoring import ranking
from phoenix_cli.scoring.evidence import Scorer
from phoenix_cli.scoring.logistic import expit, logistic_regression
from phoenix_cli.scoring.pairs import among, union
from phoenix_cli.scoring.regulons import PairFeatures, measure_coexpression
from phoenix_cli.scoring.shuffling import prior_p_value


def prior_of(listed):
    sources, targets = np.nonzero(listed)
    return Prior(
        sources, targets, np.ones(len(sources), np.float32), np.zeros(len(sources), np.int8)
    )


@pytest.fixture(scope="module")
def modules():
    """120 genes in six co-expressed modules, and the edges from each module's first gene."""
    generator, module = np.random.default_rng(0), np.arange(120) % 6
    states = generator.normal(size=(6, 30))[module] + generator.normal(size=(120, 30))
    truth = np.arange(120)[:, None] == module
    np.fill_diagonal(truth, False)
    components = principal_components(torch.tensor(states).float(), 8)
    return measure_coexpression(*components, torch.arange(120)), truth


def features_of(listed, coexpression):
    return PairFeatures(prior_of(listed), coexpression, np.arange(6))


def test_a_listed_pair_is_described_as_if_the_prior_lacked_it(modules):
    coexpression, truth = modules
    without, pair = truth.copy(), np.array([2 * 120 + 8])
    without[2, 8] = False
    listed, hidden = (features_of(edges, coexpression).of_pairs(pair) for edges in (truth, without))
    np.testing.assert_allclose(listed, hidden, rtol=1e-5)


def test_coherent_regulons_beat_their_shuffles_and_random_ones_do_not(modules):
    coexpression, truth = modules
    generator = np.random.default_rng(1)
    priors = [truth, *(generator.permuted(truth, axis=1) for _ in range(20))]
    real, *random = (
        prior_p_value(features_of(edges, coexpression), coexpression, np.arange(120))
        for edges in priors
    )
    assert real < 1e-6 and min(random) > 1e-3 and 0.3 < np.mean(random) < 0.7


def test_logistic_regression_matches_scikit_learn():
    generator = np.random.default_rng(0)
    features, counts = generator.normal(size=(500, 2)), generator.uniform(1, 3, 500)
    outcomes = generator.random(500) < expit(features @ [1.0, 0.5] - 1)
    theirs = LogisticRegression(C=1, tol=1e-8).fit(features, outcomes, counts)
    ours = logistic_regression(features, outcomes, counts, np.zeros(3), np.array([1e-9, 1, 1]))
    np.testing.assert_allclose(ours, [*theirs.intercept_, *theirs.coef_[0]], atol=1e-3)


@pytest.mark.parametrize("size", [0, 1, 40])
def test_sets_of_pairs_match_numpys(size):
    first, second = np.random.default_rng(size).integers(30, size=(2, size))
    np.testing.assert_array_equal(union(first, second), np.union1d(first, second))
    np.testing.assert_array_equal(among(first, union(second)), np.isin(first, second))


def scorer_with(inputs, outputs, regulators):
    inputs, outputs = inputs.astype(np.float32), outputs.astype(np.float32)
    hidden, ones = (
        Hidden(inputs, 0 * inputs, np.hstack([outputs, outputs])),
        np.ones_like(outputs[:, 0]),
    )
    return Scorer(Field(ones, ones, outputs[:, :0], hidden=hidden), None, None, regulators, 1.0)


@pytest.mark.parametrize("count", [1, 50, 133, 20 * 29])
def test_ranking_in_pages_and_blocks_equals_one_stable_sort(count, monkeypatch):
    monkeypatch.setattr(ranking, "PAGE_EDGES", 64)
    monkeypatch.setattr(ranking, "BLOCK_PAIRS", 90)
    inputs, outputs = np.random.default_rng(0).integers(-2, 3, (2, 2, 30))  # many ties
    scores, regulators = np.abs(inputs.T @ outputs)[5:25], np.arange(5, 25)
    pairs = [(place, target) for place in range(20) for target in range(30) if place + 5 != target]
    expected = sorted(pairs, key=lambda pair: -scores[pair])[:count]
    pages = ranking.ranked_edges(scorer_with(inputs, outputs.T, regulators), count)
    assert [divmod(pair, 30) for page in pages for pair in page.pairs] == expected


def test_pairs_beyond_32_bits_keep_their_identity():
    genes = 200_000
    outputs = np.linspace(0, 1, genes)[:, None]
    outputs[-9] = 2
    scorer = scorer_with(np.arange(genes)[None] / genes, outputs, np.arange(genes))
    (page,) = ranking.ranked_edges(scorer, 5, np.array([3, genes - 1]))
    assert divmod(page.pairs[0], genes) == (genes - 1, genes - 9)
    assert (np.diff(page.scores) <= 0).all()
