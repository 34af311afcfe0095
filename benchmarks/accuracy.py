"""Fit each public data set with default settings, and score it on what the fit never saw.

Run from the repository's root: python -m benchmarks.accuracy DATA_FOLDER [--only NAME ...]
"""

import logging
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import phoenix_cli
from benchmarks.commands import command_line, print_header, print_row
from benchmarks.public import arguments_of
from benchmarks.systems import sigmoid_series

# The target of each measure reported. A name that ends in `:paper` gets the paper's model.
TARGETS = {
    "laboratory": {"ap": "0.90", "new_edge_ap": "0.80"},
    "laboratory_small": {"ap": "0.55"},
    "tcell": {"whole_mse": "0.31"},
    "mcf10a": {"whole_mse": "0.059"},
    "arabidopsis": {"ap": "0.32"},
    "th17": {"ap": "0.43"},
    "ecoli": {"new_edge_ap": "0.28"},
    "dream4_1_knockouts": {"ap": "0.52 (mean of two)"},
    "dream4_2_knockouts": {"ap": "0.52 (mean of two)"},
    "sim350": {"whole_mse": "0.0010", "ap": "0.96", "new_edge_ap": "0.76"},
    "sim690": {"whole_mse": "0.0010", "ap": "0.96", "new_edge_ap": "0.76"},
    "steep": {"whole_mse": "0.05"},
    "yeast": {"step_mse": "0.047", "whole_mse": "0.056", "ap": "0.050"},
    "bsubtilis": {"new_edge_ap": "0.47"},
    "dream4_1": {"ap": "0.20 (mean of two)"},
    "dream4_2": {"ap": "0.20 (mean of two)"},
    "breast": {"whole_mse": "0.0015"},
    "sim350:paper": {"whole_mse": "0.012", "auroc": "0.96", "ap": "0.80", "new_edge_ap": "0.45"},
}
# What the left-out samples' names hold, and the arm that is forecast.
LEFT_OUT = {"tcell": ("_D4_", "activated"), "mcf10a": ("_r3_", "WT")}
LEAST_MEAN_COUNT, SHIFT = 20, 0.3


def score(model: phoenix_cli.Model, folder: Path) -> dict[str, pd.Series]:
    """Return each measure's values: the model's first, then the baselines'."""
    complete = folder.name.startswith(("sim", "dream"))
    tables = [phoenix_cli.evaluate_network(model, folder / "truth.tsv", all_pairs=complete)]
    if (sheet := folder / "test_samples.tsv").exists():
        tables.append(
            phoenix_cli.evaluate_forecast(model, folder / "test_expression.tsv", sheet).overall
        )
    return {name: row for table in tables for name, row in table.set_index("measure").iterrows()}


def left_out_replicate(arguments: dict, label: str, arm: str, seed: int) -> dict[str, pd.Series]:
    """Forecast one replicate from its first sample, in log2 counts normalised as DESeq2 does."""
    counts = pd.read_csv(arguments["expression"], sep="\t", index_col=0)
    sheet = pd.read_csv(arguments["samples"], sep="\t", index_col=0).fillna({"condition": arm})
    always = np.log(counts[(counts > 0).all(axis=1)])
    depths = np.exp(always.sub(always.mean(axis=1), axis=0).median())
    logs = np.log2(counts / depths + 1)[counts.mean(axis=1) >= LEAST_MEAN_COUNT]
    held_out = sheet.index.str.contains(label)
    times = sheet.time[sheet.condition == arm]
    first, *later = sheet.time[held_out & (sheet.condition == arm)].sort_values().index
    training = pd.read_csv(arguments["samples"], sep="\t")[~held_out]
    model = phoenix_cli.fit(counts[training["sample"]], arguments["prior"], training, seed=seed)
    table = phoenix_cli.predict(model, counts[[first]], times[later], condition=arm)
    forecasts = table.pivot(index="gene", columns="time", values="value").reindex(logs.index)
    others = times[times.index.isin(training["sample"])]
    means = logs[others.index].T.groupby(others).mean().T
    usual, offset = means[times[later]].to_numpy(), logs[first] - means[times[first]]
    candidates = {
        "model": np.log2(forecasts.fillna(0).to_numpy() / depths[first] + 1),
        "time_mean": usual,
        "shifted": usual + SHIFT * offset.to_numpy()[:, None],
    }
    errors = {name: np.square(x - logs[later].to_numpy()).mean() for name, x in candidates.items()}
    return {"whole_mse": pd.Series(errors)}


def steep_kinetics(seed: int) -> dict[str, pd.Series]:
    """Forecast new series after 40 from random starts. Most of these systems are multistable."""
    errors = []
    for system in range(100, 106):
        data = sigmoid_series(system, 15, 48, 100, times=(0, 1, 2, 3, 5, 8), steepness=2.5)
        new = data.samples.trajectory.isin(data.samples.trajectory.unique()[-8:])
        training, test = data.samples[~new], data.samples[new]
        model = phoenix_cli.fit(
            data.expression[training["sample"]], data.prior, training, seed=seed
        )
        table = phoenix_cli.evaluate_forecast(model, data.clean[test["sample"]], test).overall
        errors.append(table.set_index("measure").loc["whole_mse"])
    return {"whole_mse": pd.DataFrame(errors).mean()}


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", default=list(TARGETS))
    asked = parser.parse_args()
    torch.set_num_threads(int(asked.threads))
    logging.disable(logging.WARNING)
    print_header("Data", "Measure", "phoenix", "Target", "Baselines")
    for job in asked.only:
        name, _, kind = job.partition(":")
        arguments = arguments_of(asked.data, name)
        if name == "steep":
            scores = steep_kinetics(asked.seed)
        elif name in LEFT_OUT:
            scores = left_out_replicate(arguments, *LEFT_OUT[name], asked.seed)
        else:
            model = phoenix_cli.fit(**arguments, model=kind or "full", seed=asked.seed)
            scores = score(model, asked.data / name)
        for measure, target in TARGETS[job].items():
            ours, others = scores[measure].iloc[0], scores[measure].iloc[1:].dropna()
            baselines = (f"{key.replace('_', ' ')} {value:.3g}" for key, value in others.items())
            print_row(f"`{job}`", measure, float(ours), target, ", ".join(baselines))


if __name__ == "__main__":
    main()
