from functools import partial
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.stats import multivariate_normal, norm, truncnorm

from phoenix_cli.bulk.production import _with_signs
from phoenix_cli.constants import SIGN_LEAD, VARIANCE_RATIO_DEVIATION, VARIANCE_RATIOS
from phoenix_cli.inference.edges import EdgeSampler
from phoenix_cli.inference.gaussian_process import Basis, _root_of_sum
from phoenix_cli.inference.spike_and_slab import SlabPrior, sweep
from phoenix_cli.tensors.linear_algebra import batched_ridge


def test_ridge_fits_give_the_normal_marginal_likelihood():
    generator = np.random.default_rng(0)
    features, responses = generator.normal(size=(4, 3, 10)), generator.normal(size=(4, 10))
    precisions, scales = generator.uniform(0.5, 2, (4, 10)), generator.uniform(0.2, 2, (4, 3))
    fit = batched_ridge(*map(torch.tensor, (features, responses, precisions, scales)))
    squares = (fit.residuals.numpy() ** 2 * precisions).sum(1) + fit.penalty.numpy()
    ours = (np.log(precisions / (2 * np.pi)).sum(1) - squares) / 2 - fit.complexity.numpy()
    expected = [
        multivariate_normal(cov=np.diag(1 / p) + x.T * s**2 @ x).logpdf(y)
        for x, y, p, s in zip(features, responses, precisions, scales, strict=True)
    ]
    np.testing.assert_allclose(ours, expected, rtol=1e-4)


@pytest.mark.parametrize("signs", [(0, 0, 0, 0), (-1, 1, 1, 0), (1, -1, -1, 1)])
def test_the_sampler_matches_enumerating_every_set_of_regulators(signs):
    """Each set's evidence is that of a normal slab, times the posterior mean of its factors w^2."""
    generator, samples, slots, copies, ridge = np.random.default_rng(0), 40, 3, 3000, 8.0
    features, odds = generator.normal(size=(4, samples)), np.array([0.3, 0.3, 1.0, 0.1])
    features[1] = features[0] + 0.3 * features[1]  # these two must share the evidence
    response = 0.6 * features[0] + 0.3 * features[2] + generator.normal(size=samples)
    subsets = [list(each) for size in range(slots + 1) for each in combinations(range(4), size)]

    def weight(subset):
        own, leads = features[subset], SIGN_LEAD * np.array(signs)[subset]
        covariance, left = (
            np.eye(samples) + own.T @ own / ridge,
            response - leads @ own / ridge**0.5,
        )
        white = np.linalg.solve(covariance, left)
        noise = left @ white / generator.chisquare(samples, (20_000, 1))
        root = np.linalg.cholesky(np.linalg.inv(own @ own.T / ridge + np.eye(len(own))))
        drawn = generator.normal(size=(len(noise), len(own))) @ root.T
        drawn += (leads + own @ white / ridge**0.5) / noise**0.5
        factors = (drawn**2 / (1 + leads**2) * odds[subset]).prod(1).mean()
        return factors * np.linalg.det(covariance) ** -0.5 * (left @ white) ** (-samples / 2)

    weights = np.array([weight(subset) for subset in subsets])
    expected = weights @ [np.isin(range(4), subset) for subset in subsets] / weights.sum()

    columns = torch.tensor(np.vstack([features, response])).float()
    log_odds, listed = (torch.tensor(x).float().expand(copies, 4) for x in (np.log(odds), signs))
    slab_prior = SlabPrior(log_odds, listed, torch.full((copies, 1), ridge))
    held, drawing = torch.full((copies, slots), 4), torch.Generator().manual_seed(0)
    for _ in range(8):
        drawn = sweep(
            (columns @ columns.T).repeat(copies, 1, 1), samples, slab_prior, held, drawing
        )
        held = drawn.held
    np.testing.assert_allclose(drawn.expected[0].mean(0), expected, atol=0.05)


def test_the_blocked_step_draws_edges_and_spreads_from_their_joint_posterior():
    generator, copies, noise = np.random.default_rng(1), 6000, 0.5
    features, axes = generator.normal(size=(3, 8)), np.array([9.0, 4, 1, 0, 0, 0, 0, 0])
    response, signs, odds = (
        0.6 * features[0] + generator.normal(size=8) * (noise * (1 + axes)) ** 0.5,
        [1, -1, 0],
        0.4,
    )
    values = torch.tensor(response).float().repeat(copies, 1)
    targets = EdgeSampler(torch.arange(copies), values, regulators=3, rate=0)
    targets.candidates, targets.signs = (
        torch.arange(3).repeat(copies, 1),
        torch.tensor(signs).float().repeat(copies, 1),
    )
    targets.variances, targets.precisions = torch.full((copies,), noise), torch.ones_like(values)
    slab, stacked = float(targets.weight_variances[0]), torch.tensor(features).float()
    basis = SimpleNamespace(variances=torch.tensor(axes).float()[None])
    basis.precisions = partial(Basis.precisions, basis)
    prior = SimpleNamespace(log_odds=lambda *_: torch.full((copies, 3), np.log(odds)))
    targets.redraw_strongest(basis, stacked, prior, torch.Generator().manual_seed(0))

    def weight(edge, spread):
        """By quadrature over the weight, in the slab's deviations."""
        grid = np.linspace(-10, 10, 2001)
        feature, sign = (features[edge], signs[edge]) if edge < 3 else (np.zeros(8), 0)
        density = grid**2 * norm(SIGN_LEAD * sign).pdf(grid)
        errors = response - slab**0.5 * np.outer(grid, feature)
        likelihoods = multivariate_normal(cov=np.diag(noise * (1 + spread * axes))).pdf(errors)
        by_spread = np.exp(-((np.log(spread) / VARIANCE_RATIO_DEVIATION) ** 2) / 2)
        return np.average(likelihoods, weights=density) * odds ** (edge < 3) * by_spread

    expected = np.array([[weight(edge, spread) for spread in VARIANCE_RATIOS] for edge in range(4)])
    found = [
        [
            ((targets.held[:, 0] == edge) & (targets.variance_ratios == spread)).float().mean()
            for spread in VARIANCE_RATIOS
        ]
        for edge in range(4)
    ]
    np.testing.assert_allclose(found, expected / expected.sum(), atol=0.015)


def test_a_curated_sign_gives_the_mean_of_the_truncated_normal():
    weights, signs = np.array([-8.0, -0.5, 0.1, 9, 0.3, -0.3]), np.array([1, 1, 1, 1, -1, 0])
    found, listed = (torch.tensor(each[None]).float() for each in (weights, signs))
    no_pairs = torch.zeros((0, 2), dtype=torch.long)
    signed, _ = _with_signs(found, listed, torch.full_like(found, 0.5), no_pairs)
    lower, upper = np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf)
    expected = truncnorm((lower - weights) / 0.5, (upper - weights) / 0.5, weights, 0.5).mean()
    np.testing.assert_allclose(signed[0], expected, rtol=1e-4)


def test_white_noise_survives_beside_programmes_that_are_far_larger():
    latent_factors = 1e4 * torch.randn(40, 3, generator=torch.Generator().manual_seed(0)).double()
    root = _root_of_sum(torch.eye(40), latent_factors @ latent_factors.T)
    assert torch.linalg.svdvals(root.double()).min() == pytest.approx(1, abs=0.01)
