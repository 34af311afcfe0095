"""The part of an experiment that --condition names."""

from dataclasses import replace
from typing import Any

import numpy as np

from phoenix_cli.errors import InputError
from phoenix_cli.experiment.table import Experiment
from phoenix_cli.wording import examples


def select_condition(
    label: str, experiment: Experiment, wanted: str | None
) -> tuple[Experiment, np.ndarray, str | None]:
    """The part that --condition names, its rows in the whole, and its name.

    That is a condition; else a lineage; else the conditions with that level of a factor; else a
    trajectory of cells, as a sheet may call its lineages.
    """
    if wanted is None:
        name = experiment.conditions[0].name if len(experiment.conditions) == 1 else None
        return experiment, np.arange(len(experiment.samples)), name or None
    name, marks, serves = _named_part(label, experiment, wanted)
    experiment = replace(experiment, serves=serves)
    order = experiment.order()
    rows = order[marks[order]]
    return _without_unused(experiment.take(rows), name), rows, name


def check_two_times(label: str, experiment: Experiment, name: str | None, why: str) -> None:
    times = np.unique(experiment.times)
    if len(times) == 1 and np.isfinite(times[0]):
        part = f" for {name}" if name else ""
        raise InputError(f"{label} has one time point{part}, {times[0]:g}. {why}")


def has_part(experiment: Experiment, name: str | None) -> bool:
    """Whether `select_condition` would find this condition, level or lineage."""
    levels = (n for each in experiment.conditions for n in (each.name, *each.factors.values()))
    return bool(name) and name in (*levels, *experiment.lineage_names, *experiment.trajectory_names)


def _named_part(
    label: str, experiment: Experiment, wanted: str
) -> tuple[str, np.ndarray, np.ndarray]:
    """The name's own spelling, a mask of its samples, and the conditions that they then serve."""
    serves, conditions = experiment.serves, experiment.conditions

    def spelt(names: Any) -> str | None:
        return next((n for n in names if n and n.casefold() == wanted.strip().casefold()), None)

    for names_of in (lambda each: [each.name], lambda each: each.factors.values()):
        found = [spelt(names_of(condition)) for condition in conditions]
        if name := next(filter(None, found), None):
            serves = serves & np.array([each is not None for each in found])
            return name, serves.any(axis=1), serves
    if name := spelt(experiment.lineage_names):
        return name, experiment.lineages[:, experiment.lineage_names.index(name)], serves
    if name := spelt(experiment.trajectory_names):
        return name, experiment.trajectory == experiment.trajectory_names.index(name), serves
    choices = sorted({*(each.name for each in conditions), *experiment.lineage_names} - {""})
    if not choices:
        raise InputError(
            f"{label} has no conditions, so --condition {wanted} selects nothing. "
            "Name the column that holds them with --condition-column."
        )
    raise InputError(f"{label} has no condition '{wanted}'. Choose from {examples(choices, 20)}.")


def _without_unused(experiment: Experiment, name: str) -> Experiment:
    """Renumber all labels, so that none is without a sample."""
    changes: dict[str, Any] = {}
    for column in ("trajectory", "replicate", "batch"):
        used, numbers = np.unique(np.r_[-1, getattr(experiment, column)], return_inverse=True)
        names = getattr(experiment, f"{column}_names")
        changes |= {column: numbers[1:] - 1, f"{column}_names": tuple(names[n] for n in used[1:])}
    sets, numbers = np.unique(np.r_[0, experiment.perturbation], return_inverse=True)
    served = np.flatnonzero(experiment.serves.any(axis=0))
    lineages = np.flatnonzero(experiment.lineages.any(axis=0))
    if name in experiment.lineage_names:
        lineages = np.array([experiment.lineage_names.index(name)])
    return replace(
        experiment,
        conditions=tuple(experiment.conditions[n] for n in served),
        serves=experiment.serves[:, served],
        perturbations=tuple(experiment.perturbations[n] for n in sets),
        perturbation=numbers[1:],
        lineage_names=tuple(experiment.lineage_names[n] for n in lineages),
        lineages=experiment.lineages[:, lineages],
        **changes,
    )
