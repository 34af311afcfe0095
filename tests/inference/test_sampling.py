from itertools import combinations

import numpy as np
import torch
from scipy.stats import multivariate_normal

from phoenix_cli.inference import selection
from phoenix_cli.inference.regression import regress
from phoenix_cli.inference.selection import Beliefs, sweep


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


def test_edge_chances_match_enumerating_every_set_of_regulators(monkeypatch):
    monkeypatch.setattr(selection, "AWAY_FROM_ZERO", 0.0)
    generator, samples, slots, copies = np.random.default_rng(0), 20, 3, 3000
    features, odds = generator.normal(size=(4, samples)), np.array([0.3, 0.3, 1.0, 0.1])
    features[1] = features[0] + 0.3 * features[1]  # these two must share the evidence
    response = 0.8 * features[0] + 0.3 * features[2] + generator.normal(size=samples)
    subsets = [list(each) for size in range(slots + 1) for each in combinations(range(4), size)]

    def weight(subset):
        covariance = np.eye(samples) + features[subset].T @ features[subset] / 2
        squares = response @ np.linalg.solve(covariance, response)
        return odds[subset].prod() * np.linalg.det(covariance) ** -0.5 * squares ** (-samples / 2)

    weights = np.array([weight(subset) for subset in subsets])
    expected = weights @ [np.isin(range(4), subset) for subset in subsets] / weights.sum()

    columns = torch.tensor(np.vstack([features, response])).float()
    log_odds = torch.tensor(odds).float().log().expand(copies, 4)
    beliefs = Beliefs(log_odds, torch.ones(copies, 4), None, torch.full((copies, 1), 2.0))
    held, drawing = torch.full((copies, slots), 4), torch.Generator().manual_seed(0)
    for _ in range(8):
        drawn = sweep((columns @ columns.T).repeat(copies, 1, 1), samples, beliefs, held, drawing)
        held = drawn.held
    assert 0.2 < expected[1] < 0.8
    np.testing.assert_allclose(drawn.expected[0].mean(0), expected, atol=0.03)
