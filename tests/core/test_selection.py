from itertools import combinations

import numpy as np
import pytest
import torch

from phoenix_cli.core.decay import fit_decay
from phoenix_cli.core.regression import SHORTLIST, linearise, shortlist
from phoenix_cli.core.selection import TEMPERING, Beliefs, sample_posterior
from phoenix_cli.core.series import Series


def exact_inclusion(features, response, odds, ridge):
    """Enumerate every set of regulators, for centred data."""
    count, weights = features.shape[1], {}
    for size in range(count + 1):
        for chosen in combinations(range(count), size):
            columns = features[:, chosen]
            precision = columns.T @ columns + ridge * np.eye(size)
            matches = columns.T @ response
            left = response @ response - matches @ np.linalg.solve(precision, matches)
            fit = (left / (response @ response)) ** (-TEMPERING * (len(response) - 2) / 2)
            weights[chosen] = odds**size * fit / np.linalg.det(precision / ridge) ** 0.5
    total = sum(weights.values())
    return [sum(w for chosen, w in weights.items() if n in chosen) / total for n in range(count)]


@pytest.mark.parametrize("seed", range(3))
def test_the_sampler_matches_exact_enumeration(seed):
    generator = np.random.default_rng(seed)
    features = generator.normal(size=(40, 5))
    features[:, 1] = features[:, 0] + 0.3 * features[:, 1]  # two regulators that look alike
    response = 0.8 * features[:, 0] + 0.4 * features[:, 3] + generator.normal(size=40)
    covariates = np.column_stack([np.ones(40), generator.normal(size=40)])
    columns = np.column_stack([covariates, features, response])
    chains, full = 300, lambda value: torch.full((300, 5), value)
    beliefs = Beliefs(full(0), full(0.0), full(0.3), full(0.0), full(2.0))
    grams = torch.tensor(columns.T @ columns).float().expand(chains, -1, -1)
    posterior = sample_posterior(
        grams, torch.full((chains,), 40.0), beliefs, 30, torch.Generator(), learn_hubs=False
    )
    adjusted = columns - covariates @ np.linalg.lstsq(covariates, columns, rcond=None)[0]
    expected = exact_inclusion(adjusted[:, 2:-1], adjusted[:, -1], 0.3, 2.0)
    np.testing.assert_allclose(posterior.inclusion.mean(0), expected, atol=0.03)


def pairs(starts, ends, duration=1.0):
    count = starts.shape[1]
    states = torch.stack([starts, ends], 2).flatten(1)
    return Series(states, None, np.tile([duration, 0.0], count), np.tile([1, 0], count))


def test_decay_recovers_each_genes_rate_and_freezes_a_constant_gene():
    rates = torch.tensor([0.1, 0.5, 2.0, 1.0])
    starts = torch.linspace(-1, 1, 50).repeat(4, 1)
    starts[3] = 0
    field = fit_decay(pairs(starts, starts * torch.exp(-0.7 * rates[:, None]), 0.7)).field()
    torch.testing.assert_close(field.rate, torch.tensor([0.1, 0.5, 2.0, 0.0]), rtol=0.15, atol=0)


def test_the_shortlist_holds_the_true_regulator_and_the_priors():
    genes = 4 * SHORTLIST
    starts = torch.rand(genes, 60, generator=torch.Generator().manual_seed(0))
    series = pairs(starts, 0.4 * starts + 0.6 * starts.roll(1, 0))
    field, everyone = fit_decay(series).field(), torch.arange(genes)
    listed = (everyone + 7) % genes
    chosen = shortlist(linearise(field, series), field, everyone, everyone * genes + listed)
    assert chosen.shape == (genes, SHORTLIST)
    for wanted in (everyone.roll(1), listed):
        assert (chosen == wanted[:, None]).any(1).all()
