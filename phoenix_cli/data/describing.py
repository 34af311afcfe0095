"""A dataset in words, for the summary and for `fit --dry-run`."""

from phoenix_cli.data.dataset import Dataset, Series
from phoenix_cli.data.wording import count, examples

SERIES_SHOWN = 6


def describe_dataset(dataset: Dataset) -> list[str]:
    """The design as read, the scale, the prior's overlap, and all that was dropped or merged."""
    course, preparation, prior = dataset.course, dataset.preparation, dataset.prior
    design, noun = preparation.design, "cell" if preparation.bins else "sample"
    kind = {
        "trajectories": f"in {count(len(design), 'trajectory', 'trajectories')}",
        "unpaired": "as unpaired replicates",
        "cells": f"in {count(len(design[0].times), 'bin')}",
    }[course.replication]
    total = (
        sum(sum(series.counts) for series in design) if preparation.bins else len(course.samples)
    )
    lines = [f"Design: {count(len(course.genes), 'gene')}; {count(total, noun)} {kind}"]
    lines += [_series_line(series, preparation.time_unit, noun) for series in design[:SERIES_SHOWN]]
    if len(design) > SERIES_SHOWN:
        lines.append(f"  and {len(design) - SERIES_SHOWN:,} more")
    if len(preparation.conditions) > 1:
        lines.append(
            f"Condition: {preparation.condition}; genes and scaling come from all of "
            f"{examples(preparation.conditions, 8)}"
        )
    lines.append(f"Scale: {preparation.transform.describe()}; --scale overrides this")
    if prior is not None:
        signs = "unsigned" if preparation.prior_unsigned else "signed"
        sources = count(len(set(prior.sources.tolist())), "source")
        lines.append(f"Prior: {count(len(prior.sources), 'edge')} from {sources}, {signs}")
    lines.append(f"Candidate regulators: {len(dataset.regulators):,}")
    return lines + preparation.notes


def _series_line(series: Series, unit: str | None, noun: str) -> str:
    times = [f"{time:.6g}" if noun == "sample" else f"{time:.3g}" for time in series.times]
    shown = ", ".join(times if len(times) <= 12 else [*times[:4], "...", times[-1]])
    line = f"  {series.label + ': ' if series.label else ''}{count(len(times), 'time')} ({shown}"
    line += f" {unit})" if unit else ")"
    fewest, most = min(series.counts), max(series.counts)
    if most > 1:
        line += f", {f'{fewest:,} to ' * (fewest < most)}{most:,} {noun}s each"
    return line
