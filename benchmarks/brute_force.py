"""The paper's influence formula, computed as it is written."""

import numpy as np
import pandas as pd
import torch

from phoenix_cli.model import Model
from phoenix_cli.ode.forecaster import Forecaster


def brute_force_influence(model: Model, genes: np.ndarray, starts: int = 200) -> pd.Series:
    """Score a gene at a time, with plain draws."""
    generator = np.random.default_rng(1)
    scaling, size = model.scaling, len(model.genes)
    first, second = (
        torch.tensor(scaling.to_state(values), dtype=torch.float32).contiguous()
        for values in generator.uniform(
            scaling.lowest, scaling.highest, (2, starts, size)
        ).swapaxes(1, 2)
    )
    times = model.time_span / scaling.time_unit * np.arange(1, 6) / 5
    fit = Forecaster(model.dynamics, model.arms, model.regulators, torch.device("cpu"))

    def solve(states):
        return fit.follow(fit.read(states, model.arms[:1] * starts), times).expression

    unperturbed, scores = solve(first), {}
    for gene in genes:
        perturbed = first.clone()
        perturbed[gene] = second[gene]
        changes = (solve(perturbed) - unperturbed).abs()
        changes[:, gene] = 0
        scores[model.genes[gene]] = float(changes.mean())
    return pd.Series(scores)
