"""From labels to numbers, in an order that no label and no file's order can change."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from phoenix_cli.data.experiment.design import Design
from phoenix_cli.data.experiment.table import Condition, Experiment, Perturbation


def arrange(
    design: Design, ranks: pd.Series, positions: Mapping[str, int]
) -> tuple[Experiment, np.ndarray]:
    """The experiment, and each of its samples' position in the expression file.

    `ranks` orders the samples by content, and `positions` numbers the perturbed regulators.
    """
    rows = design.rows.assign(rank=ranks[design.rows["sample"]].to_numpy())
    spans = rows.groupby("trajectory")["time"].transform("nunique") > 1
    rows["trajectory"] = rows["trajectory"].where(spans, "")
    samples = rows.groupby("rank").first()
    keys = pd.util.hash_array(rows["rank"].to_numpy()) >> 24  # small enough to add up exactly

    def numbered(column: str) -> tuple[tuple[str, ...], np.ndarray]:
        """The labels in the order of their members' content, and each row's number or -1."""
        sums = pd.Series(keys).groupby(rows[column].to_numpy()).sum().drop("", errors="ignore")
        names = sums.sort_values(kind="stable").index
        return tuple(names), names.get_indexer(pd.Index(rows[column]))

    def one_each(column: str) -> tuple[tuple[str, ...], np.ndarray]:
        names, numbers = numbered(column)
        return names, pd.Series(numbers).groupby(rows["rank"].to_numpy()).first().to_numpy()

    def several_each(column: str) -> tuple[tuple[str, ...], np.ndarray]:
        names, numbers = numbered(column)
        marks = np.zeros((len(samples), len(names)), dtype=bool)
        marks[rows["rank"][numbers >= 0], numbers[numbers >= 0]] = True
        return names, marks

    conditions, serves = several_each("condition")
    labels, perturbation = one_each("perturbation")
    sets = (design.perturbations[label] for label in labels)
    experiment = Experiment(
        tuple(design.names[samples["sample"]]),
        rows.groupby("rank")["time"].mean().to_numpy(),
        design.time_unit,
        design.pseudotime,
        tuple(Condition(name, design.factors.get(name, {})) for name in conditions or [""]),
        serves if conditions else np.ones((len(samples), 1), dtype=bool),
        (
            (),
            *(tuple(sorted(Perturbation(positions[n], mode) for n, mode in each)) for each in sets),
        ),
        perturbation + 1,
        tuple(design.inputs.columns),
        design.inputs.loc[samples["sample"]].to_numpy(np.float64),
        *one_each("trajectory"),
        *one_each("replicate"),
        *one_each("batch"),
        *several_each("lineage"),
    )
    order = experiment.order()
    return experiment.take(order), samples["sample"].to_numpy()[order]
