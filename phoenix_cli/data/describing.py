"""A dataset in words, for the summary and for `fit --dry-run`."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from phoenix_cli.data.binning import MOST_BINS, assign_bins
from phoenix_cli.data.dataset import Dataset, Series
from phoenix_cli.data.experiment import Experiment, Perturbation
from phoenix_cli.data.experiment.times import STEADY
from phoenix_cli.data.wording import count, examples

ARMS_SHOWN = 14


def summarise(experiment: Experiment, regulators: Sequence[str], *, cells: bool) -> list[Series]:
    """The samples at each time of each arm. A long pseudotime is counted in bins."""
    times = pd.Series(experiment.times)
    if times.nunique() > (MOST_BINS if cells else 1000):
        times = times.groupby(assign_bins(experiment.times, None)).transform("mean")
    summary = []
    for rows in times.groupby(experiment.arm).indices.values():
        served = sorted(
            experiment.conditions[n].name for n in np.flatnonzero(experiment.serves[rows[0]])
        )
        perturbed = experiment.perturbations[experiment.perturbation[rows[0]]]
        doses = zip(experiment.input_names, experiment.inputs[rows[0]], strict=True)
        parts = [
            _with_modes(perturbed, regulators),
            *(f"{name}={dose:g}" for name, dose in doses if dose),
        ]
        counts = times.iloc[rows].value_counts().sort_index()
        condition = served[0] if len(served) == 1 else f"shared start of {examples(served, 6)}"
        label = ", ".join(filter(None, parts))
        summary.append(Series(condition, label, counts.index.tolist(), counts.tolist()))
    return sorted(
        summary, key=lambda each: (each.times[:1], -len(each.times), each.condition, each.label)
    )


def describe_dataset(dataset: Dataset) -> list[str]:
    """The design as read, the scale, the prior's overlap, and all that was dropped or merged."""
    experiment, preparation, prior = dataset.experiment, dataset.preparation, dataset.prior
    noun = "cell" if dataset.cells else "bin share" if experiment.shares else "sample"
    noun = "pool" if preparation.pooled else noun
    sizes = f"{count(len(dataset.genes), 'gene')}; {count(len(experiment.samples), noun)}"
    lines = [f"Design: {sizes}{_series(dataset)}"]
    lines += [_arm_line(series, experiment, noun) for series in preparation.design[:ARMS_SHOWN]]
    if len(preparation.design) > ARMS_SHOWN:
        lines.append(
            f"  and {len(preparation.design) - ARMS_SHOWN:,} more; --design FILE lists all"
        )
    regulators = dataset.genes + dataset.unmeasured
    units = preparation.input_units
    labels = {
        "Conditions": [each.name for each in experiment.conditions if each.name],
        "Lineages": experiment.lineage_names,
        "Perturbations": [_with_modes(some, regulators) for some in experiment.perturbations[1:]],
        "Inputs": [
            f"{name} in {units[name]}" if name in units else name for name in experiment.input_names
        ],
        "Trajectories": experiment.trajectory_names if dataset.cells else (),
        "Replicates": () if experiment.shares else experiment.replicate_names,
        "Batches": experiment.batch_names,
    }
    lines += [
        f"{what}: {len(names):,} ({examples(sorted(names), 12)})"
        for what, names in labels.items()
        if names
    ]
    if len(experiment.perturbations) > 13:  # too many to show
        modes = Counter(each.mode for some in experiment.perturbations for each in some)
        lines.append("Modes: " + ", ".join(f"{modes[mode]:,} {mode}" for mode in sorted(modes)))
    if preparation.start:
        lines.append(f"Start: {preparation.start}, which serves every later time as its control")
    if preparation.control:
        lines.append(f"Control: {preparation.control}")
    if preparation.condition and len(preparation.conditions) > 1:
        lines.append(
            f"Condition: {preparation.condition}; genes and scaling come from all of "
            f"{examples(preparation.conditions, 8)}"
        )
    lines.append(f"Scale: {preparation.transform.describe()}; --scale overrides this")
    if dataset.cells and dataset.cells.velocities is not None:
        known = np.isfinite(dataset.cells.velocities).any(axis=1)
        lines.append(f"Velocities: for {count(int(known.sum()), 'gene')}")
    if prior is not None:
        repressing = np.sum(prior.signs < 0)
        signs = "unsigned" if preparation.prior_unsigned else f"signed ({repressing:,} repressing)"
        sources = count(len(np.unique(prior.sources)), "source")
        lines.append(f"Prior: {count(len(prior.sources), 'edge')} from {sources}, {signs}")
    unmeasured = [regulators[n] for n in dataset.regulators if n >= len(dataset.genes)]
    of_which = f", of which {len(unmeasured):,} unmeasured ({examples(unmeasured)})" * bool(
        unmeasured
    )
    lines.append(f"Candidate regulators: {len(dataset.regulators):,}{of_which}")
    return lines + preparation.notes


def _series(dataset: Dataset) -> str:
    experiment = dataset.experiment
    if dataset.cells or experiment.shares:
        return ""
    if dataset.preparation.end_points:
        arms = count(len(dataset.preparation.design), "arm")
        return f" as end points of {arms}, which are fitted as steady states"
    followed = experiment.trajectory >= 0
    if not followed.any():
        return " as unpaired replicates"
    columns = [experiment.condition, experiment.perturbation, experiment.trajectory]
    series = np.unique(np.column_stack(columns)[followed & (experiment.condition >= 0)], axis=0)
    loose = f", and {np.sum(~followed):,} of them not followed through time" * int(
        not followed.all()
    )
    return f" in {count(len(series), 'trajectory', 'trajectories')}{loose}"


def _with_modes(perturbed: Sequence[Perturbation], regulators: Sequence[str]) -> str:
    return "+".join(sorted(f"{regulators[each.regulator]}:{each.mode}" for each in perturbed))


def _arm_line(series: Series, experiment: Experiment, noun: str) -> str:
    name = ", ".join(filter(None, [series.condition, series.label]))
    if not series.times:
        return f"  {name + ': ' * bool(name)}no times"
    if np.isinf(experiment.times).all():
        untreated = "no input" if experiment.input_names else "unperturbed"
        return f"  {name or untreated}: {count(series.counts[0], noun)}"
    digits = 3 if noun in ("cell", "bin share") and series.times[-1] < 1000 else 6
    times = [STEADY if np.isinf(time) else f"{time:.{digits}g}" for time in series.times]
    shown = ", ".join(times if len(times) <= 12 else [*times[:4], "...", times[-1]])
    unit = f" {experiment.time_unit}" * bool(experiment.time_unit and np.isfinite(series.times[-1]))
    line = f"  {name + ': ' * bool(name)}{count(len(times), 'time')} ({shown}{unit})"
    fewest, most = min(series.counts), max(series.counts)
    return line + f", {f'{fewest:,} to ' * (fewest < most)}{most:,} {noun}s each" * (most > 1)
