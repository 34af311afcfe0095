"""The paper's recipe, timed over a few steps as the baseline for speed."""

import time
from collections.abc import Callable

import numpy as np
import torch
from torchdiffeq import odeint, odeint_adjoint

from phoenix_cli.fitting.plain import PlainDataset

SAMPLES_PER_STEP, PRIOR_INPUTS, INFLUENCE_STARTS = 4, 10_000, 60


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


def training_step_seconds(dataset: PlainDataset, units: int, steps: int) -> float:
    """Time the first steps, on the data's own values and times."""
    torch.manual_seed(0)
    course, prior, generator = dataset.course, dataset.prior, np.random.default_rng(0)
    values, times = torch.tensor(course.values.T), torch.tensor(course.times, dtype=torch.float32)
    starts, genes = np.flatnonzero(np.diff(course.series) == 0), len(course.genes)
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
        for start in generator.choice(starts, SAMPLES_PER_STEP, replace=False):
            forecast = odeint_adjoint(
                network,
                values[start],
                times[start : start + 2],
                adjoint_options={"norm": "seminorm"},
            )
            loss += 0.99 * (forecast[1] - values[start + 1]).square().mean() / SAMPLES_PER_STEP
        loss.backward()
        optimizer.step()

    return seconds_per_call(step, steps)


def influence_seconds_per_gene(genes: int) -> float:
    torch.manual_seed(0)
    network, times = PaperNetwork(genes, 200), torch.arange(10) / 10

    @torch.no_grad()
    def score_one_gene() -> None:
        for _ in ("unperturbed", "perturbed"):
            odeint(network, torch.rand(INFLUENCE_STARTS, genes), times)

    return seconds_per_call(score_one_gene, 2)
