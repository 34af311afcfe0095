from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.stats import multivariate_normal

from phoenix_cli.inference import selection
from phoenix_cli.inference.regression import regress
from phoenix_cli.inference.selection import Beliefs, sweep
from phoenix_cli.inference.strongest_edge import redraw_strongest
from phoenix_cli.inference.targets import LOG_SPREAD_DEVIATION, SPREADS, Targets


def test_ridge_fits_give_the_normal_marginal_likelihood():
    generator = np.random.default_rng(0)
    features, responses = generator.normal(size=(4, 3, 10)), generator.normal(size=(4, 10))
    precisions, scales = generator.uniform(0.5, 2, (4, 10)), generator.uniform(0.2, 2, (4, 3))
    fit = regress(*map(torch.tensor, (features, responses, precisions, scales)))
    squares = (fit.residuals.numpy() ** 2 * precisions).sum(1) + fit.penalty.numpy()
    ours = (np.log(precisions / (2 * np.pi)).sum(1) - squares) / 2 - fit.complexity.numpy()
    expected = [
        multivariate_normal(cov=np.diag(1 / p) + x.T * s**2 @ x).logpdf(y)
        for x, y, p, s in zip(features, responses, precisions, scales, strict=True)
    ]
    np.testing.assert_allclose(ours, expected, rtol=1e-4)


@pytest.mark.parametrize("signs", [(0, 0, 0, 0), (-1, 1, 1, 0)])
def test_edge_chances_match_enumerating_every_set_of_regulators(monkeypatch, signs):
    monkeypatch.setattr(selection, "AWAY_FROM_ZERO", 0.0)
    generator, samples, slots, copies = np.random.default_rng(0), 20, 3, 3000
    features, odds = generator.normal(size=(4, samples)), np.array([0.3, 0.3, 1.0, 0.1])
    features[1] = features[0] + 0.3 * features[1]  # these two must share the evidence
    response = 0.8 * features[0] + 0.3 * features[2] + generator.normal(size=samples)
    subsets = [list(each) for size in range(slots + 1) for each in combinations(range(4), size)]

    def weight(subset):
        covariance = np.eye(samples) + features[subset].T @ features[subset] / 2
        left = response - selection.SIGN_LEAD * np.array(signs)[subset] @ features[subset] / 2**0.5
        squares = left @ np.linalg.solve(covariance, left)
        return odds[subset].prod() * np.linalg.det(covariance) ** -0.5 * squares ** (-samples / 2)

    weights = np.array([weight(subset) for subset in subsets])
    expected = weights @ [np.isin(range(4), subset) for subset in subsets] / weights.sum()

    columns = torch.tensor(np.vstack([features, response])).float()
    log_odds = torch.tensor(odds).float().log().expand(copies, 4)
    beliefs = Beliefs(
        log_odds,
        torch.ones(copies, 4),
        torch.tensor(signs).float().expand(copies, 4),
        torch.full((copies, 1), 2.0),
    )
    held, drawing = torch.full((copies, slots), 4), torch.Generator().manual_seed(0)
    for _ in range(8):
        drawn = sweep((columns @ columns.T).repeat(copies, 1, 1), samples, beliefs, held, drawing)
        held = drawn.held
    assert 0.2 < expected[1] < 0.8 or any(signs)
    np.testing.assert_allclose(drawn.expected[0].mean(0), expected, atol=0.03)


def test_the_blocked_step_draws_edges_and_spreads_from_their_joint_posterior():
    generator, copies, noise = np.random.default_rng(1), 6000, 0.5
    features, axes = generator.normal(size=(3, 8)), np.array([9.0, 4, 1, 0, 0, 0, 0, 0])
    response, signs, odds = (
        0.6 * features[0] + generator.normal(size=8) * (noise * (1 + axes)) ** 0.5,
        [1, -1, 0],
        0.4,
    )
    values = torch.tensor(response).float().repeat(copies, 1)
    targets = Targets(torch.arange(copies), values, regulators=3, rate=0)
    targets.candidates, targets.signs = (
        torch.arange(3).repeat(copies, 1),
        torch.tensor(signs).float().repeat(copies, 1),
    )
    targets.variances, targets.precisions = torch.full((copies,), noise), torch.ones_like(values)
    slab, stacked = float(targets.weight_variances[0]), torch.tensor(features).float()
    basis = SimpleNamespace(variances=torch.tensor(axes).float()[None])
    prior = SimpleNamespace(log_odds=lambda *_: torch.full((copies, 3), np.log(odds)))
    redraw_strongest(targets, basis, stacked, prior, torch.Generator().manual_seed(0))

    def weight(edge, spread):
        feature, sign = (features[edge], signs[edge]) if edge < 3 else (np.zeros(8), 0)
        covariance = np.diag(noise * (1 + spread * axes)) + slab * np.outer(feature, feature)
        likelihood = multivariate_normal(
            selection.SIGN_LEAD * sign * slab**0.5 * feature, covariance
        ).pdf(response)
        return (
            likelihood
            * odds ** (edge < 3)
            * np.exp(-((np.log(spread) / LOG_SPREAD_DEVIATION) ** 2) / 2)
        )

    expected = np.array([[weight(edge, spread) for spread in SPREADS] for edge in range(4)])
    found = [
        [
            ((targets.held[:, 0] == edge) & (targets.spreads == spread)).float().mean()
            for spread in SPREADS
        ]
        for edge in range(4)
    ]
    np.testing.assert_allclose(found, expected / expected.sum(), atol=0.015)
