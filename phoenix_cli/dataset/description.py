"""A data set in words, and the memory that its fit needs: the summary, and `fit --dry-run`."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from phoenix_cli.constants import FOLDS, MOST_CHAINS
from phoenix_cli.dataset.record import Dataset, Series
from phoenix_cli.experiment.pseudobulk import assign_bins
from phoenix_cli.experiment.table import MOST_BINS, Experiment, Perturbation
from phoenix_cli.experiment.times import STEADY
from phoenix_cli.options.commands import FitOptions
from phoenix_cli.wording import count, examples, tally

ARMS_SHOWN = 14


def count_series(experiment: Experiment, regulators: Sequence[str], *, cells: bool) -> list[Series]:
    """The samples at each time of each arm. A long pseudotime is counted in bins."""
    times = pd.Series(experiment.times)
    if times.nunique() > (MOST_BINS if cells else 1000):
        times = times.groupby(assign_bins(experiment.times, None)).transform("mean")
    summary = []
    for rows in times.groupby(experiment.arm).indices.values():
        first = rows[0]
        served = [experiment.conditions[n].name for n in np.flatnonzero(experiment.serves[first])]
        perturbed = experiment.perturbations[experiment.perturbation[first]]
        doses = zip(experiment.input_names, experiment.inputs[first], strict=True)
        dosed = [f"{name}={dose:g}" for name, dose in doses if dose]
        counts = times.iloc[rows].value_counts().sort_index()
        shared = f"shared start of {examples(sorted(served), 6)}"
        condition = served[0] if len(served) == 1 else shared
        label = ", ".join(filter(None, [_with_modes(perturbed, regulators), *dosed]))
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
    lines = [f"Design: {sizes}{_pairing(dataset)}"]
    lines += [_arm_line(series, experiment, noun) for series in preparation.design[:ARMS_SHOWN]]
    if (more := len(preparation.design) - ARMS_SHOWN) > 0:
        lines.append(f"  and {more:,} more; --design FILE lists all")
    regulators = dataset.genes + dataset.unmeasured
    with_units = {name: f"{name} in {unit}" for name, unit in preparation.input_units.items()}
    labels = {
        "Conditions": [each.name for each in experiment.conditions if each.name],
        "Lineages": experiment.lineage_names,
        "Perturbations": [_with_modes(some, regulators) for some in experiment.perturbations[1:]],
        "Inputs": [with_units.get(name, name) for name in experiment.input_names],
        "Trajectories": experiment.trajectory_names if dataset.cells else (),
        "Replicates": () if experiment.shares else experiment.replicate_names,
        "Batches": experiment.batch_names,
    }
    for what, names in labels.items():
        lines += tally(what, names, 12)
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
    lines.append(f"Candidate regulators: {len(dataset.regulators):,}")
    if unmeasured:
        lines[-1] += f", of which {len(unmeasured):,} unmeasured ({examples(unmeasured)})"
    return lines + preparation.notes


def _pairing(dataset: Dataset) -> str:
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
    text = f" in {count(len(series), 'trajectory', 'trajectories')}"
    loose = np.sum(~followed)
    return f"{text}, and {loose:,} of them not followed through time" if loose else text


def _with_modes(perturbed: Sequence[Perturbation], regulators: Sequence[str]) -> str:
    return "+".join(sorted(f"{regulators[each.regulator]}:{each.mode}" for each in perturbed))


def _arm_line(series: Series, experiment: Experiment, noun: str) -> str:
    name = ", ".join(filter(None, [series.condition, series.label]))
    lead = f"  {name}: " if name else "  "
    if not series.times:
        return f"{lead}no times"
    if np.isinf(experiment.times).all():
        untreated = "no input" if experiment.input_names else "unperturbed"
        return f"  {name or untreated}: {count(series.counts[0], noun)}"
    digits = 3 if noun in ("cell", "bin share") and series.times[-1] < 1000 else 6
    times = [STEADY if np.isinf(time) else f"{time:.{digits}g}" for time in series.times]
    shown = ", ".join(times if len(times) <= 12 else [*times[:4], "...", times[-1]])
    if experiment.time_unit and np.isfinite(series.times[-1]):
        shown += f" {experiment.time_unit}"
    line = f"{lead}{count(len(times), 'time')} ({shown})"
    fewest, most = min(series.counts), max(series.counts)
    sizes = f"{fewest:,} to {most:,}" if fewest < most else f"{most:,}"
    return f"{line}, {sizes} {noun}s each" if most > 1 else line


def describe_fit(dataset: Dataset, options: FitOptions, threads: int) -> str:
    """Return what `fit --dry-run` prints."""
    at_once = fits_at_once(threads, options.members or 0, options.member)
    processes = 2e7 * min(threads, MOST_CHAINS)
    gigabytes = (expected_bytes(dataset, options.model, at_once) + processes) / 1e9
    lines = [*describe_dataset(dataset), f"Expected peak memory: about {gigabytes:.1f} GB"]
    return "\n".join(lines) + "\n"


def fits_at_once(threads: int, members: int, only_member: int | None) -> int:
    """The fit of all samples and the fold models run side by side, as far as there are threads."""
    fits = {None: 1 + (members or FOLDS), 1: 2}.get(only_member, 1)
    return min(threads, fits)


def expected_bytes(dataset: Dataset, kind: str, at_once: int) -> float:
    """The libraries, the data, and the working arrays of each fit that is under way.

    The constants follow the peaks that `benchmarks/memory.py` measures, with torch's CPU build.
    """
    genes, samples, cells = len(dataset.genes), len(dataset.size_factors), dataset.cells
    if cells is None:
        data = 50 * genes * samples
        pairs = 21 * samples**2 + 150 * len(dataset.regulators) * samples
        fit = 100 * genes * samples + (4000 * genes if kind == "paper" else pairs)
        fit += 0 if dataset.preparation.end_points else 18_000 * genes  # training's stored stages
    else:
        data = 14 * cells.matrix.nnz + (0 if cells.velocities is None else 8 * genes * samples)
        fit = 33 * min(genes * min(samples, 8000), 2**25)  # a bounded sample of them is dense
    return 3.8e8 + data + at_once * (2e7 + 2500 * genes + fit)
