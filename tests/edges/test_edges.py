from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import sparse
from scipy.optimize import approx_fprime
from scipy.special import expit
from scipy.stats import kstest

from phoenix_cli.constants import SMALL_REGULON
from phoenix_cli.edges import ranking
from phoenix_cli.edges.coexpression import PairFeatures, measure_coexpression
from phoenix_cli.edges.latent_class import EffectPosterior, LatentClassModel, edge_probabilities
from phoenix_cli.edges.pairs import among, union
from phoenix_cli.edges.ranking import Scorer
from phoenix_cli.genes.prior import Prior
from phoenix_cli.ode.field import Field
from phoenix_cli.ode.terms import Hidden
from phoenix_cli.tensors.linear_algebra import principal_components
from phoenix_cli.validation import held_out_genes
from phoenix_cli.validation.held_out_genes import held_out_p_value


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


def test_coherent_regulons_predict_held_out_genes_and_random_ones_do_not(modules):
    coexpression, truth = modules
    generator = np.random.default_rng(1)
    priors = [truth, *(generator.permuted(truth, axis=1) for _ in range(40))]
    real, *random = (
        held_out_p_value(sparse.csr_array(edges[:6].T * 1.0), None, coexpression.embedding)
        for edges in priors
    )
    assert real == 1 / 200 and kstest(random, "uniform").pvalue > 0.05


def test_the_held_out_statistic_matches_leaving_each_gene_out_in_turn():
    generator = np.random.default_rng(0)
    signs, values = generator.integers(-1, 2, (12, 3)), generator.normal(size=(12, 2))
    values -= values.mean(0)
    sizes, expected = abs(signs).sum(0) + SMALL_REGULON, 0
    for gene in range(12):
        activities = np.delete(signs, gene, 0).T @ np.delete(values, gene, 0) / sizes[:, None]
        expected += signs[gene] @ activities @ values[gene]
    regulons = held_out_genes._Regulons(sparse.csr_array(signs), values, [np.arange(12)])
    assert regulons.agreement(np.arange(12)) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("indirect", [0.0, 0.6])
def test_edge_probabilities_tell_direct_effects_from_indirect_ones(indirect):
    """Half of the edges are listed, among as many false ones. Every edge has an effect."""
    generator, genes, count = np.random.default_rng(0), 1500, 20
    truth = np.arange(count)[:, None] == np.arange(genes) % count
    states = truth.T @ generator.normal(size=(count, 60)) + generator.normal(size=(genes, 60))
    components = principal_components(torch.tensor(states).float(), count)
    listed = generator.random(truth.shape) < np.where(truth, 0.5, 0.5 / count)
    held = truth | (generator.random(truth.shape) < indirect / (1 - indirect) / count)
    regulators, pairs = genes + np.arange(count), np.flatnonzero(held)
    prior = prior_of(listed)
    features = PairFeatures(
        replace(prior, sources=prior.sources + genes),
        measure_coexpression(*components, torch.arange(genes)),
        regulators,
    )
    ones, unperturbed = np.ones(len(pairs)), (np.empty(0, int), np.empty((0, genes)))
    effects = EffectPosterior(pairs, np.stack([ones, ones]), ones, 0.01 * ones, *unperturbed)
    evidence = edge_probabilities(effects, features, regulators, genes)
    called, true = evidence.log_odds > 0, truth.ravel()[evidence.pairs]
    assert abs(expit(evidence.log_odds[called]).mean() - true[called].mean()) < 0.1
    assert true[called].mean() > 0.85 and true[called].sum() > 0.9 * truth.sum()
    assert evidence.agreement == 1


def test_the_listing_model_s_gradient_matches_finite_differences(modules):
    coexpression, truth = modules
    generator, features = np.random.default_rng(0), features_of(truth, coexpression)
    pairs, ones = features.listed_pairs, np.ones(truth.sum())
    model = LatentClassModel(
        features, EffectPosterior(pairs, 0.7 * ones[None], ones, ones, None, None)
    )
    effect, listed = generator.random((2, 50)) < 0.5
    ratios = np.where(listed, generator.lognormal(size=50), 1)
    data = generator.normal(0, 0.3, (5, 50)) + 2, effect, listed, ratios, np.ones(50)
    point = generator.normal(0, 0.1, 8)
    expected = approx_fprime(point, lambda x: model._loss(x, *data)[0])
    np.testing.assert_allclose(model._loss(point, *data)[1], expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("inclusion", [0.0, 1.0])
def test_a_higher_weight_raises_an_edge_with_an_effect_and_without(modules, inclusion):
    coexpression, truth = modules
    prior = prior_of(truth)
    high = prior.targets // 6 % 2 == 0
    prior = replace(prior, weights=np.where(high, 9, 1).astype(np.float32))
    gaps = []
    for power in (0.0, 1.0):
        features = PairFeatures(prior, coexpression, np.arange(6), power)
        pairs, ones = features.listed_pairs, np.ones(len(high))
        unperturbed = np.empty(0, int), np.empty((0, 120))
        effects = EffectPosterior(pairs, inclusion * ones[None], ones, ones, *unperturbed)
        evidence = edge_probabilities(effects, features, np.arange(6), 120)
        log_odds = evidence.log_odds[evidence.pairs.searchsorted(pairs)]
        gaps.append(log_odds[high].mean() - log_odds[~high].mean())
    assert abs(gaps[0]) < 0.3 and gaps[1] > 1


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
    return Scorer(Field(ones, ones, outputs[:, :0], hidden=hidden), None, None, regulators)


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
