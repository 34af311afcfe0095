"""Predict each interior dose of a real dose series from a fit that lacks its samples.

Run from the repository's root: python -m benchmarks.doses DATA_FOLDER
"""

import argparse
import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import phoenix_cli as phoenix
from phoenix_cli.api.model_inputs import load_experiment

INPUTS = ("e2", "dex")


def held_out_errors(data: Path, name: str) -> Iterator[tuple[float, float, float]]:
    """Yield each interior dose, the model's squared error, and that of its neighbours' mean.

    Errors are means over genes on the log2 scale, against the mean of the dose's replicates.
    """
    folder, prior = data / "mcf7_doses", data / "human" / "collectri.tsv"
    expression = pd.read_csv(folder / "expression.tsv.gz", sep="\t", index_col=0)
    sheet = pd.read_csv(folder / "samples.tsv", sep="\t")
    series = sheet[(sheet[list(INPUTS)].drop(columns=name) == 0).all(axis=1)]
    doses = np.unique(series[name])
    for below, dose, above in zip(doses, doses[1:], doses[2:], strict=False):
        kept = sheet[sheet[name] != dose]
        model = phoenix.fit(expression[kept["sample"]], prior, kept, inputs=INPUTS)
        course = load_experiment(expression, sheet, model)
        values = pd.DataFrame(course.values.T, course.experiment.samples)
        means = values.loc[series["sample"]].groupby(series[name].to_numpy()).mean()
        counts = phoenix.predict(model, inputs={name: dose})["value"].to_numpy()
        forecasts = model.preparation.transform.apply(counts), means.loc[[below, above]].mean()
        yield dose, *(float(np.square(each - means.loc[dose]).mean()) for each in forecasts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the data sets")
    parser.add_argument("--only", nargs="+", choices=INPUTS, default=INPUTS)
    arguments = parser.parse_args()
    logging.getLogger("phoenix_cli").setLevel(logging.ERROR)
    print("| Input | Dose (nM) | Model | Neighbours' mean | Ratio |\n|---|---|---|---|---|")
    for name in arguments.only:
        errors = []
        for dose, ours, theirs in held_out_errors(arguments.data, name):
            errors.append((ours, theirs))
            print(
                f"| {name} | {dose:g} | {ours:.4f} | {theirs:.4f} | {ours / theirs:.2f} |",
                flush=True,
            )
        ours, theirs = np.mean(errors, axis=0)
        print(f"| {name} | all | {ours:.4f} | {theirs:.4f} | {ours / theirs:.2f} (target <= 1) |")


if __name__ == "__main__":
    main()
