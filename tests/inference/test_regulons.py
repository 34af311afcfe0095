"""The model with its edges integrated out, against dense algebra and simulation."""

import numpy as np
import pytest
import torch
from scipy import sparse, stats

from phoenix_cli.comparison.regulon_test import saddlepoint_z
from phoenix_cli.inference.regulon_means import regulon_means
from phoenix_cli.inference.regulon_regression import UNKNOWN_SIGN, RegulonRegression


def regression_of(generator, genes, regulators, density, signs=(1, -1)):
    listed = generator.random((genes, regulators)) < density
    given = listed * generator.choice(signs, listed.shape)
    found = RegulonRegression(*(sparse.csr_array(each.astype(float)) for each in (listed, given)))
    return found, np.where(listed & (given == 0), UNKNOWN_SIGN, given)


@pytest.mark.parametrize("density", [0.01, 0.3])  # which take the sparse and the dense product
def test_effects_and_variances_are_the_normal_posteriors(density):
    generator = np.random.default_rng(0)
    regression, listing = regression_of(generator, 400, 300, density, (1, -1, 0))
    values = generator.normal(3, 1, (len(regression.genes), 2))
    design = np.column_stack([listing[regression.genes], np.ones(len(values))])
    covariance = np.linalg.inv(design.T @ design + np.diag([5.0] * 300 + [0]))
    fit, expected = regression.fit(values, 5.0), covariance @ design.T @ values
    np.testing.assert_allclose(fit.effects, expected[:-1], atol=1e-8)
    np.testing.assert_allclose(fit.residuals, values - design @ expected, atol=1e-8)
    np.testing.assert_allclose(regression.variances(5.0), covariance.diagonal()[:-1])


def test_a_reordered_regression_is_that_of_the_reordered_prior():
    generator = np.random.default_rng(3)
    signs = (generator.random((90, 40)) < 0.03) * generator.choice([1.0, -1.0], (90, 40))
    genes, regulators = generator.permutation(90), generator.permutation(40)
    first, expected = (
        RegulonRegression(sparse.csr_array(abs(each)), sparse.csr_array(each))
        for each in (signs, signs[genes][:, regulators])
    )
    found, values = first.reordered(genes, regulators), generator.normal(size=(len(first.genes), 2))
    for name in ("genes", "degrees", "in_degrees", "unsigned"):
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))
    np.testing.assert_allclose(found.fit(values).effects, expected.fit(values).effects, atol=1e-9)
    np.testing.assert_allclose(found.variances(2.0), expected.variances(2.0))


@pytest.mark.parametrize("penalty", [1.0, 50.0])
def test_the_penalty_is_estimated(penalty):
    generator = np.random.default_rng(1)
    regression, listing = regression_of(generator, 2000, 100, 0.05)
    values = listing @ generator.normal(0, penalty**-0.5, (100, 6)) + generator.normal(
        size=(2000, 6)
    )
    assert regression.fit(values[regression.genes]).penalty == pytest.approx(penalty, rel=0.35)


@pytest.mark.parametrize("share", [0.0, 0.5, 1.0])
def test_mrna_earns_the_share_of_the_activities_that_it_predicts(share):
    generator = np.random.default_rng(2)
    regression, listing = regression_of(generator, 3000, 150, 0.02)
    mrna, hidden = generator.normal(size=(2, 150, 12))
    activities = share**0.5 * mrna + (1 - share) ** 0.5 * hidden
    values = 0.3 * listing @ activities + generator.normal(size=(3000, 12))
    found = regulon_means(regression, values, torch.tensor(mrna).float(), [12])
    assert found.mrna_weight * found.mu == pytest.approx(0.3 * share**0.5, abs=0.02)
    assert (found.mrna_z > 3) == (share > 0)
    centred = activities - activities.mean(1, keepdims=True)
    slope = np.polyfit(centred.ravel(), found.mu * found.readings.numpy().ravel(), 1)[0]
    assert slope == pytest.approx(0.3, rel=0.05)  # a reading is not shrunk


def test_the_saddlepoint_follows_the_tail_of_a_skewed_sum_where_the_normal_does_not():
    generator = np.random.default_rng(3)
    scores, weights = (
        generator.exponential(size=(2, 500)) ** [[1.5], [1]],
        generator.integers(1, 5, 500),
    )
    sums = sum(
        generator.choice(row, (300_000, count), p=weights / weights.sum()).sum(1)
        for row, count in zip(scores, (12, 5), strict=True)
    )
    tails = np.array([0.05, 1e-2, 1e-3, 2e-4])
    totals = np.quantile(sums, 1 - tails)
    found = stats.norm.sf(saddlepoint_z(totals, np.tile([12, 5], (4, 1)), scores, weights))
    np.testing.assert_allclose(found, tails, rtol=0.3)
    assert stats.norm.sf(totals[-1], sums.mean(), sums.std()) < tails[-1] / 10
