"""Which samples train, which are held out, and which each member leaves out."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch

from phoenix_cli.core.series import Series
from phoenix_cli.core.timecourse import TimeCourse
from phoenix_cli.data.values.scaling import CENTRE
from phoenix_cli.errors import InputError
from phoenix_cli.fitting.plain import PlainDataset

HELD_OUT_SHARE = 0.2
LONGEST_BLOCK = 9
SERIES_ARE = {"trajectories": "trajectories", "unpaired": "replicates", "cells": "shares of cells"}

Chains = list[np.ndarray]
"""Runs of sample positions, each in time order."""


@dataclass(frozen=True)
class Split:
    training: Chains
    held_out: Chains
    description: str


def chains(course: TimeCourse, kept: np.ndarray | None = None) -> Chains:
    """Link the kept samples (a mask; all by default) into series of two or more."""
    samples = np.arange(len(course.times)) if kept is None else np.flatnonzero(kept)
    if course.replication == "trajectories":
        runs = np.split(samples, np.flatnonzero(np.diff(course.series[samples])) + 1)
    else:
        # Any replicate may follow any other. Cycling through each time's replicates uses them all.
        times = course.times[samples]
        replicates = [samples[times == time] for time in np.unique(times)]
        ranks = range(max(map(len, replicates), default=0))
        runs = [np.array([group[rank % len(group)] for group in replicates]) for rank in ranks]
    return [run for run in runs if len(run) > 1]


def hold_out(course: TimeCourse, generator: np.random.Generator) -> Split | None:
    """Set aside whole series, or else blocks of time. None if there is too little for either."""
    labels, runs = _usable_series(course), chains(course)
    by_time = _hold_out_times(course, runs)
    if len(labels) < 2:
        return by_time
    by_series = _hold_out_series(course, labels, generator)
    training, held_out = (sum(map(len, part)) for part in (by_series.training, by_series.held_out))
    # Two long trajectories may be different lineages, and either is half of all there is.
    two_long = (
        len(labels) == 2 and course.replication == "trajectories" and training > LONGEST_BLOCK
    )
    return (by_time or by_series) if two_long or held_out > 1.5 * training else by_series


def _hold_out_series(
    course: TimeCourse, labels: np.ndarray, generator: np.random.Generator
) -> Split:
    # One of the longer series goes first, so that a stub is never the whole test.
    lengths = np.bincount(course.series)[labels]
    order = generator.permutation(len(labels))
    first = order[np.argmax(lengths[order] >= np.median(lengths))]
    order = np.r_[first, order[order != first]]
    count = max(1, round(HELD_OUT_SHARE * len(labels)))
    held = np.isin(course.series, labels[order[:count]])
    description = f"{count} of {len(labels)} {SERIES_ARE[course.replication]}"
    return Split(chains(course, ~held), chains(course, held), description)


def _hold_out_times(course: TimeCourse, runs: Chains) -> Split | None:
    """Space the blocks evenly along the longest series, and take the same spans from any other."""
    times = course.times[max(runs, key=len)]
    if len(times) < 4:
        return None
    wanted = max(2, round(HELD_OUT_SHARE * len(times)))
    count = math.ceil(wanted / LONGEST_BLOCK)
    length = round(wanted / count)
    firsts = [(2 * block + 1) * len(times) // (2 * count) - length // 2 for block in range(count)]
    blocks = [(times[n] <= course.times) & (course.times <= times[n + length - 1]) for n in firsts]
    held_out = [chain for block in blocks for chain in chains(course, block)]
    description = f"{count * length} of {len(times)} times, in {count} block{'s' * (count > 1)}"
    return Split(chains(course, ~np.any(blocks, 0)), held_out, description)


def member_groups(
    course: TimeCourse, members: int
) -> tuple[np.ndarray, Literal["replicates", "cells", "times"]]:
    """Return the member (from 1) that leaves out each sample, and what the groups are made of."""
    labels = _usable_series(course)
    if len(labels) > 1:
        if members > len(labels):
            raise InputError(
                f"--members {members} needs a replicate or trajectory for each member to leave "
                f"out, but the data has {len(labels)}. Use --members {len(labels)} or fewer."
            )
        groups = np.searchsorted(labels, course.series) % max(members, 1) + 1
        return groups, "cells" if course.replication == "cells" else "replicates"
    times, ranks = np.unique(course.times, return_inverse=True)
    if members and (members > len(times) or len(times) - math.ceil(len(times) / members) < 2):
        raise InputError(
            f"--members {members} would leave out blocks of the only series, but its {len(times)} "
            "times are too few for that. Fit without members, or with another number."
        )
    return ranks * members // len(times) + 1, "times"


def _usable_series(course: TimeCourse) -> np.ndarray:
    return np.flatnonzero(np.bincount(course.series) > 1)


def to_series(dataset: PlainDataset, runs: Chains, device: torch.device) -> Series:
    """Scale the chains' samples. Gaps are filled from the same samples only, so nothing leaks."""
    course, samples = dataset.course, np.concatenate(runs)
    states = dataset.scaling.to_state(course.values[:, samples]).astype(np.float32)
    times = course.times[samples] / dataset.scaling.time_unit
    remaining = np.concatenate([np.arange(len(run))[::-1] for run in runs])
    durations = np.where(remaining > 0, np.roll(times, -1) - times, 0.0)
    # Rounded, so that the same times in another unit give the very same fit.
    mantissas, exponents = np.frexp(durations)
    durations = np.ldexp(np.round(mantissas * 4096) / 4096, exponents)
    missing = np.isnan(states)
    observed = None
    if missing.any():
        states = _filled(states, [len(run) for run in runs])
        observed = torch.from_numpy(~missing).float().contiguous().to(device)
    return Series(torch.from_numpy(states).contiguous().to(device), observed, durations, remaining)


def _filled(states: np.ndarray, lengths: list[int]) -> np.ndarray:
    """Carry each gene's last value forward in its series; before any, use the gene's mean.

    Interpolating would hand a forecast's start the very value that it is to predict.
    """
    import pandas as pd

    samples = pd.DataFrame(states.T)
    carried = samples.groupby(np.repeat(np.arange(len(lengths)), lengths)).ffill()
    return carried.fillna(samples.mean()).fillna(CENTRE).to_numpy(np.float32).T.copy()
