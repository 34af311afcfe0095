"""Experiments with one time or none, whose samples are taken as steady states."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from phoenix_cli.data.experiment import headers
from phoenix_cli.data.experiment.labels import labels_of
from phoenix_cli.data.experiment.sample_names import times_in
from phoenix_cli.data.experiment.table import Experiment
from phoenix_cli.data.experiment.times import parse_time
from phoenix_cli.data.wording import examples
from phoenix_cli.errors import InputError

_IF_NOT = "If the samples are end points, say so with --time-column none."


def has_one_time(times: np.ndarray | pd.Series) -> bool:
    """Cells that have only velocities have no time at all, which is NaN."""
    return pd.Series(times).nunique() == 1


def as_end_points(experiment: Experiment) -> Experiment:
    """One time says nothing about rates, so it counts as a steady state."""
    if not has_one_time(experiment.times):
        return experiment
    return replace(
        experiment,
        times=np.full(len(experiment.times), np.inf),
        time_unit=None,
        trajectory_names=(),
        trajectory=np.full(len(experiment.times), -1),
    )


def no_times(label: str, columns: Iterable[object], otherwise: str) -> InputError:
    return InputError(
        f"{label} has no column of times or pseudotimes. It has {examples(columns, 30)}. Name "
        "one with --time-column, or add one called time. Samples without times can be ordered "
        f"with --order-from COLUMN=VALUE, and cells fitted with --velocity-layer. {otherwise}"
    )


def check_no_hidden_times(label: str, table: pd.DataFrame, samples: np.ndarray) -> None:
    """Ask before a time course is taken for end points, only because its times were not found."""
    for name in table.columns:
        if headers.kind_of(name) not in (None, "arm", "state"):
            continue
        labels = sorted(set(labels_of(table[name])) - {""})
        if len(labels) > 1 and 2 * sum(map(_is_marked_time, labels)) > len(labels):
            raise InputError(
                f"{label} has no column called time, but {name} seems to hold times "
                f"({examples(labels)}). Use them with --time-column '{name}'. {_IF_NOT}"
            )
        _check_names(label, labels, f"the labels of {name}")
    _check_names(label, list(samples), "the samples' names")


def _is_marked_time(label: str) -> bool:
    """Such as 2h, D3 or T0. A bare number may be anything."""
    time = parse_time(label)
    return time is not None and bool(time.unit or label[0].isalpha())


def _check_names(label: str, names: list[str], what: str) -> None:
    times = times_in(names)
    if 2 * len(times) > len(names) and len({parse_time(time) for time in times.values()}) > 1:
        raise InputError(
            f"{label} has no column of times, but {what} seem to hold some ({examples(times)}). "
            f"Add a column called time. {_IF_NOT}"
        )
