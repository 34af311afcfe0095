"""The paper's comparison: a plain neural ODE with one tanh layer, and no prior."""

import copy
from pathlib import Path

import pandas as pd
import torch
from sklearn.metrics import average_precision_score, roc_auc_score
from torchdiffeq import odeint

UNITS, STEPS, BATCH, HELD_OUT = 100, 600, 32, 10


def read_trajectories(
    folder: Path, prefix: str = ""
) -> tuple[pd.Index, torch.Tensor, torch.Tensor]:
    """Return the genes, the shared times, and values as times x trajectories x genes."""
    samples = pd.read_csv(folder / f"{prefix}samples.tsv", sep="\t").sort_values(
        ["time", "trajectory"]
    )
    expression = pd.read_csv(
        next(folder.glob(f"{prefix}expression.*")), sep="\t", index_col=0
    ).sort_index()
    times = torch.tensor(samples.time.unique(), dtype=torch.float32)
    values = torch.tensor(expression[samples["sample"]].T.to_numpy(), dtype=torch.float32)
    return expression.index, times, values.reshape(len(times), -1, len(expression))


def fit_and_score(folder: Path, truth_folder: Path) -> dict[str, float]:
    """Train on whole trajectories, stop on held-out ones, and rank edges by the Jacobian."""
    genes, times, values = read_trajectories(folder)
    torch.manual_seed(0)
    network = torch.nn.Sequential(
        torch.nn.Linear(len(genes), UNITS), torch.nn.Tanh(), torch.nn.Linear(UNITS, len(genes))
    )

    def error(observed: torch.Tensor) -> torch.Tensor:
        forecast = odeint(
            lambda _, x: network(x - 0.5),
            observed[0],
            times,
            method="midpoint",
            options={"step_size": 1.0},
        )
        return (forecast - observed)[1:].square().mean()

    optimizer = torch.optim.AdamW(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=STEPS)
    best_error, best_weights = torch.inf, network.state_dict()
    for step in range(1, STEPS + 1):
        optimizer.zero_grad()
        error(values[:, torch.randint(HELD_OUT, values.shape[1], (BATCH,))]).backward()
        optimizer.step()
        schedule.step()
        if step % 20 == 0 and (held_out := error(values[:, :HELD_OUT]).item()) < best_error:
            best_error, best_weights = held_out, copy.deepcopy(network.state_dict())
    network.load_state_dict(best_weights)

    scores = torch.func.jacrev(network)(torch.zeros(len(genes))).detach().abs()
    truth = pd.read_csv(truth_folder / "truth.tsv", sep="\t")
    real = torch.zeros_like(scores)
    real[genes.get_indexer(truth.target), genes.get_indexer(truth.source)] = 1
    pairs = ~torch.eye(len(genes), dtype=torch.bool)
    return {
        "whole_mse": error(read_trajectories(truth_folder, "test_")[2]).item(),
        "auroc": roc_auc_score(real[pairs], scores[pairs]),
        "ap": average_precision_score(real[pairs], scores[pairs]),
    }
