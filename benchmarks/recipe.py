"""The paper's recipe, timed over a few steps as the baseline for speed."""

import time
from collections.abc import Callable

import numpy as np
import torch
from torchdiffeq import odeint_adjoint

from phoenix_cli.dataset.record import Dataset
from phoenix_cli.experiment.arms import group_samples

SAMPLES_PER_STEP, PRIOR_INPUTS = 4, 10_000


class PaperNetwork(torch.nn.Module):
    def __init__(self, genes: int, units: int) -> None:
        super().__init__()
        self.sums, self.products = torch.nn.Linear(genes, units), torch.nn.Linear(genes, units)
        self.output = torch.nn.Linear(2 * units, genes, bias=False)
        self.rates = torch.nn.Parameter(torch.rand(genes))
        for layer in (self.sums, self.products, self.output):
            torch.nn.init.sparse_(layer.weight, sparsity=0.95, std=0.05)

    def production(self, x: torch.Tensor) -> torch.Tensor:
        activity = torch.nn.functional.softsign(x - 0.5)
        return self.output(
            torch.cat([self.sums(activity), self.products(activity.log1p()).exp()], -1)
        )

    def forward(self, _: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
        return self.rates.relu() * (self.production(x) - x)


def seconds_per_call(work: Callable[[], None], calls: int) -> float:
    """Return the mean time after one call to warm up."""
    work()
    started = time.perf_counter()
    for _ in range(calls):
        work()
    return (time.perf_counter() - started) / calls


def training_step_seconds(dataset: Dataset, units: int, steps: int) -> float:
    """Time the first steps, on the data's own values and times."""
    torch.manual_seed(0)
    prior, generator = dataset.prior, np.random.default_rng(0)
    values = torch.tensor(np.nan_to_num(dataset.values.T))
    times = torch.tensor(dataset.experiment.times, dtype=torch.float32)
    previous = group_samples(dataset.experiment, dataset.scaling.time_unit).previous
    ends, genes = np.flatnonzero(previous >= 0), len(dataset.genes)
    matrix = torch.zeros(genes, genes)
    matrix[prior.sources, prior.targets] = torch.tensor(
        np.where(prior.signs < 0, -1.0, 1.0)
    ).float()
    inputs = torch.rand(PRIOR_INPUTS, genes) - 0.5
    wanted = inputs @ matrix
    network = PaperNetwork(genes, units)
    optimizer = torch.optim.Adam(network.parameters())

    def step() -> None:
        optimizer.zero_grad()
        loss = 0.01 * (network.production(inputs) - wanted).square().mean()
        for end in generator.choice(ends, SAMPLES_PER_STEP, replace=False):
            forecast = odeint_adjoint(
                network,
                values[previous[end]],
                times[[previous[end], end]],
                adjoint_options={"norm": "seminorm"},
            )
            loss += 0.99 * (forecast[1] - values[end]).square().mean() / SAMPLES_PER_STEP
        loss.backward()
        optimizer.step()

    return seconds_per_call(step, steps)
