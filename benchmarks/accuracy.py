"""Fit each public data set with default settings, and score it on what the fit never saw.

Run from the repository's root: python -m benchmarks.accuracy DATA_FOLDER
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.commands import (
    command_line,
    fit,
    inputs_in,
    phoenix,
    print_header,
    print_row,
    use_threads,
)

# The data set, the model, and the target of each measure reported.
TARGETS = [
    (
        "sim350",
        "full",
        {"whole_mse": "0.0018", "ap": "0.92", "new_edge_ap": "0.65", "sign_accuracy": ""},
    ),
    ("sim690", "full", {"whole_mse": "0.0025", "ap": "0.90", "new_edge_ap": "0.60"}),
    (
        "yeast",
        "full",
        {"step_mse": "0.047", "step_r2": "0.68", "whole_mse": "0.060", "ap": "0.046"},
    ),
    ("bsubtilis", "full", {"new_edge_ap": "0.14"}),
    ("dream4_1", "full", {"ap": "0.19 (mean of two)"}),
    ("dream4_2", "full", {"ap": "0.19 (mean of two)"}),
    ("breast", "full", {"whole_mse": "0.0026"}),
    (
        "sim350",
        "paper",
        {"whole_mse": "0.012", "auroc": "0.96", "ap": "0.80", "new_edge_ap": "0.45"},
    ),
    ("yeast", "paper", {"step_r2": "0.68"}),
]


def score(model: Path, folder: Path) -> dict[str, pd.Series]:
    """Return each measure's values: the model's first, then the baselines'."""
    complete = ["--all-pairs"] if folder.name.startswith(("sim", "dream")) else []
    tables = [phoenix("evaluate", model, "--truth", folder / "truth.tsv", *complete).table()]
    if (folder / "test_samples.tsv").exists():
        test = [
            "--expression",
            folder / "test_expression.tsv",
            "--samples",
            folder / "test_samples.tsv",
        ]
        tables.append(phoenix("evaluate", model, *test).table())
    return {measure: row for table in tables for measure, row in table.iterrows()}


def wrong_priors(folder: Path, scratch: Path, seed: int) -> None:
    inputs, model = inputs_in(folder), scratch / "model.safetensors"
    prior = pd.read_csv(inputs.pop("prior"), sep="\t")
    permuted = prior.assign(target=np.random.default_rng(0).permutation(prior.target))
    print_header(f"Prior for `{folder.name}`", "whole_mse", "ap", "sign_accuracy")
    for name, edges in {
        "unsigned": prior.assign(weight=1),
        "targets permuted": permuted,
        "none": None,
    }.items():
        if edges is not None:
            edges.to_csv(scratch / "prior.tsv", sep="\t", index=False)
        fit(
            inputs if edges is None else inputs | {"prior": scratch / "prior.tsv"},
            model,
            "--seed",
            seed,
        )
        scores = score(model, folder)
        print_row(name, *(scores[each].iloc[0] for each in ("whole_mse", "ap", "sign_accuracy")))


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    use_threads(arguments.threads)
    print_header("Data", "Model", "Measure", "phoenix", "Target", "Baselines")
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch) / "model.safetensors"
        for name, kind, targets in TARGETS:
            fit(inputs_in(arguments.data / name), model, "--model", kind, "--seed", arguments.seed)
            scores = score(model, arguments.data / name)
            for measure, target in targets.items():
                ours, others = scores[measure].iloc[0], scores[measure].iloc[1:].dropna()
                baselines = ", ".join(
                    f"{key.replace('_', ' ')} {value:.3g}" for key, value in others.items()
                )
                print_row(f"`{name}`", kind, measure, ours, target, baselines)
        wrong_priors(arguments.data / "sim350", Path(scratch), arguments.seed)


if __name__ == "__main__":
    main()
