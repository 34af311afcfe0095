"""An experiment as one plain time course, which is all that this fit can take."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from phoenix_cli.core.timecourse import TimeCourse
from phoenix_cli.data.aligning import Course
from phoenix_cli.data.dataset import Dataset, Preparation
from phoenix_cli.data.experiment import Experiment
from phoenix_cli.data.experiment.binning import bin_cells
from phoenix_cli.data.genes.edges import renumbered
from phoenix_cli.data.genes.prior import Prior
from phoenix_cli.data.values.expression import combine_rows
from phoenix_cli.data.values.scaling import Scaling, scaling_of
from phoenix_cli.data.wording import examples
from phoenix_cli.errors import InputError


@dataclass(frozen=True)
class PlainDataset:
    course: TimeCourse
    scaling: Scaling
    prior: Prior | None
    regulators: np.ndarray
    preparation: Preparation


def plain_dataset(dataset: Dataset) -> PlainDataset:
    """Cells are binned, batch offsets subtracted, and unmeasured regulators left out."""
    course, scaling, prior = plain_course(dataset, dataset.genes), dataset.scaling, dataset.prior
    if dataset.cells is not None:
        steps = np.diff(course.times)[np.diff(course.series) == 0]
        scaling = scaling_of([course.values], float(np.median(steps)))
    genes = len(dataset.genes)
    if prior is not None:
        prior = renumbered(prior, np.r_[:genes, [-1] * len(dataset.unmeasured)].astype(int), genes)
    regulators = dataset.regulators[dataset.regulators < genes]
    if not regulators.size:
        raise InputError("No candidate regulator is measured. Name others with --regulators.")
    preparation = replace(dataset.preparation, replication=course.replication)
    return PlainDataset(course, scaling, prior, regulators, preparation)


def plain_course(data: Dataset | Course, genes: tuple[str, ...]) -> TimeCourse:
    experiment, values = data.experiment, data.values
    _check_plain(experiment)
    if data.cells is not None:
        experiment, members = bin_cells(experiment, None)
        sizes = members.getnnz(axis=1)
        means = ((members @ data.cells.matrix).toarray().T / sizes).astype(np.float32)
        values = data.cells.transform.apply(means, members @ data.size_factors / sizes)
    assert values is not None
    if len(experiment.batch_names) > 1:
        table = pd.DataFrame(values.T)
        residuals = table - table.groupby(experiment.times).transform("mean")
        values = values - residuals.groupby(experiment.batch).transform("mean").to_numpy().T
    rows = pd.DataFrame({"time": experiment.times, "series": experiment.trajectory})
    loose = rows[rows["series"] < 0]
    if len(loose) == len(rows):
        rows["series"] = rows.groupby("time").cumcount()
    elif (loose["time"] > rows["time"].min()).any():
        raise InputError("This fit takes trajectories or unpaired samples, and not both at once.")
    else:  # an unpaired start begins each series that lacks one
        begins = rows.drop(loose.index).groupby("series")["time"].min()
        lacking = begins.index[begins > rows["time"].min()]
        rows = pd.concat([rows.drop(loose.index), *(loose.assign(series=n) for n in lacking)])
    places = rows.reset_index().groupby(["series", "time"])
    first = places["index"].first().reset_index()
    combined = combine_rows(values.T, rows.index.to_numpy(), places.ngroup().to_numpy())
    unpaired = len(loose) == len(experiment.samples) and rows["series"].max() > 0
    return TimeCourse(
        genes,
        tuple(experiment.samples[row] for row in first["index"]),
        np.ascontiguousarray(combined.T),
        first["time"].to_numpy(np.float64, copy=True),
        pd.factorize(first["series"])[0],
        ("cells" if experiment.shares else "unpaired") if unpaired else "trajectories",
    )


def _check_plain(experiment: Experiment) -> None:
    names = sorted(condition.name for condition in experiment.conditions)
    if len(names) > 1:
        raise InputError(
            f"The experiment has {len(names)} conditions: {examples(names, 20)}. This fit takes "
            f"one at a time, as with --condition {names[0]}. If they follow the same dynamics, "
            "pool them with --condition-column none."
        )
    beyond = {
        "perturbations": len(experiment.perturbations) > 1,
        "inputs": experiment.input_names,
        "steady states or samples without a time": not np.isfinite(experiment.times).all(),
    }
    if found := [name for name, present in beyond.items() if present]:
        raise InputError(f"The experiment has {' and '.join(found)}, which this fit cannot take.")
