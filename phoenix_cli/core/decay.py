"""The best field without regulation: each gene relaxes to its mean at its own rate."""

import math

import torch

from phoenix_cli.core.parameters import FASTEST_RATE, Parameters, unregulated
from phoenix_cli.core.series import Series

SLOWEST_RATE = 2e-3
GRID_SIZE = 32
POOLING_ROUNDS = 20


def fit_decay(series: Series) -> Parameters:
    """Score a grid of rates for every gene, and shrink towards the rates that many genes share."""
    states, starts = series.states, series.starts
    means = states.mean(1, keepdim=True)
    before = series.masked(series.at(starts) - means, starts + 1).double()
    after = series.misses(means, starts + 1).double()
    log_rates = torch.linspace(math.log(SLOWEST_RATE), math.log(FASTEST_RATE), GRID_SIZE).to(before)
    kept = torch.exp(-series.on_device(series.durations[starts])[:, None] * log_rates.exp())
    errors = after.square().sum(1, keepdim=True) - 2 * (before * after) @ kept
    errors += before.square() @ kept.square()
    likelihoods = (-len(starts) / 2 * errors.clamp(min=1e-12).log()).softmax(1)
    posterior = likelihoods
    for _ in range(POOLING_ROUNDS):
        posterior = likelihoods * posterior.mean(0)
        posterior /= posterior.sum(1, keepdim=True)
    varies = states.amax(1) > states.amin(1)
    return unregulated(means[:, 0], (posterior @ log_rates).exp().float(), varies)
