"""The paper's influence formula, computed as it is written."""

import numpy as np
import pandas as pd
import torch

from phoenix_cli.core.solver import solve
from phoenix_cli.model import Model


def brute_force_influence(model: Model, genes: np.ndarray, starts: int = 200) -> pd.Series:
    """Score a gene at a time, with plain draws and the adaptive solver."""
    generator = np.random.default_rng(1)
    scaling, size = model.scaling, len(model.genes)
    first, second = (
        torch.tensor(scaling.to_state(values), dtype=torch.float32)
        for values in generator.uniform(
            scaling.lowest, scaling.highest, (2, starts, size)
        ).swapaxes(1, 2)
    )
    times = [model.time_span / scaling.time_unit * step / 5 for step in range(1, 6)]
    unperturbed = solve(model.field, first, times)
    scores = {}
    for gene in genes:
        perturbed = first.clone()
        perturbed[gene] = second[gene]
        changes = (solve(model.field, perturbed, times) - unperturbed).abs()
        changes[:, gene] = 0
        scores[model.genes[gene]] = float(changes.mean())
    return pd.Series(scores)
