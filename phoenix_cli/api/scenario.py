"""The starts, times and perturbations that `predict`, `perturb` and `influence` are asked for."""

import logging
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from phoenix_cli.analysis.fits import Origins, settles
from phoenix_cli.analysis.manipulations import Manipulation, Mechanism
from phoenix_cli.analysis.shards import time_text
from phoenix_cli.api.arms import nearest_names, perturbation_label
from phoenix_cli.api.gene_names import with_gene_names
from phoenix_cli.api.model_inputs import find_perturbations, model_times
from phoenix_cli.data.aligning import States
from phoenix_cli.data.experiment import Mode, Perturbation
from phoenix_cli.data.experiment.times import STEADY, parse_times
from phoenix_cli.data.options import GeneList
from phoenix_cli.data.wording import count, examples
from phoenix_cli.design.arms import Arm
from phoenix_cli.dynamics.forecaster import DISTANT, Forecaster
from phoenix_cli.errors import InputError
from phoenix_cli.io.gene_reader import read_gene_list
from phoenix_cli.model import Model

logger = logging.getLogger(__name__)

Times = str | float | Iterable[float | str]

RANGE_MARGIN = 0.25  # in x: one pooled standard deviation
WEAK_COUPLING = 0.1


def first_time(model: Model) -> float:
    """Return the time in the training sheet from which the model counts."""
    times = (time for series in model.preparation.design for time in series.times[:1])
    return min((time for time in times if np.isfinite(time)), default=0.0)


def read_times(model: Model, times: Times | None) -> np.ndarray:
    """Return ascending times in the user's unit: by default the last in training."""
    if times is None:
        return np.array([np.inf if model.dynamics.course.steady else model.time_span])
    listed = [times] if isinstance(times, int | float) else times
    if not isinstance(listed, str):
        listed = [STEADY if time == np.inf else time for time in listed]
    if model.preparation.end_points and np.isfinite(parse_times(listed, "h")).any():
        raise InputError(
            "This model was fitted on end points, which say nothing of how fast genes change. "
            "Leave out --times, or give steady: that stands for the time of its samples."
        )
    grid = np.unique(model_times(listed, model))
    if grid[0] < 0:
        raise InputError(f"--times has {grid[0]:g}, which is negative. Count from the start.")
    return grid


def time_column(times: np.ndarray) -> pa.Array:
    """Numbers or, beside a steady state, text as in a sample sheet."""
    if np.isfinite(times).all():
        return pa.array(times, pa.float64())
    return pa.array([time_text(time) for time in times])


def gene_columns(model: Model) -> dict[str, pa.Array]:
    """Return `gene` and, if the model knows other names, `gene_name`."""
    table = with_gene_names(pd.DataFrame({"gene": model.genes}), model)
    return {str(name): pa.array(column, pa.string()) for name, column in table.items()}


def fitted_start(model: Model, arm: Arm) -> Origins:
    if model.dynamics.starts is None:
        raise InputError(
            "This model holds no fitted start. Give samples to start from with --initial, or fit "
            "it again."
        )
    if model.preparation.replication == "cells":
        logger.info(
            "The fitted start is one average cell, which takes one branch. For all of them, give "
            "cells with --initial."
        )
    return Origins([arm])


def given_starts(model: Model, arm: Arm, states: States) -> Origins:
    return Origins([arm] * len(states.samples), model.scaling.to_state(states.values))


def read_perturbations(
    model: Model, genes: GeneList, mode: Mode = "ko"
) -> list[tuple[Perturbation, ...]]:
    """Read names such as `A`, `A+B` and `A:oe`, of genes or unmeasured regulators."""
    found, texts = [], read_gene_list(genes, "list of genes")
    for text, perturbations in zip(
        texts, find_perturbations(texts, model, model.unmeasured, mode), strict=True
    ):
        if not perturbations:
            raise InputError(
                f"'{text}' names no gene. {nearest_names(text, model.regulator_names)}"
            )
        found.append(perturbations)
    return list(dict.fromkeys(found))


def check_regulators(model: Model, manipulations: Sequence[Manipulation]) -> None:
    mechanism = Mechanism(model)
    for each in (each for some in manipulations for each in some.perturbations):
        if not mechanism.acts(each.regulator):
            name = model.genes[each.regulator]
            raise InputError(
                f"{name} is no regulator in this model, so perturbing it changes no other gene. "
                f"{nearest_names(name, model.regulator_names)} To add it, fit with --regulators."
            )


def manipulation_label(model: Model, manipulation: Manipulation) -> str:
    """Such as `A+B`. Modes are named only where they differ."""
    if "+" in manipulation.mode:
        return perturbation_label(model, manipulation.perturbations)
    genes, others = model.genes, model.unmeasured
    places = (each.regulator for each in manipulation.perturbations)
    return "+".join(genes[n] if n < len(genes) else others[n - len(genes)] for n in places)


def note_manipulations(model: Model, manipulations: Sequence[Manipulation]) -> None:
    """Say where a manipulation does less than its name suggests."""
    mechanism, names, activity = Mechanism(model), model.names, model.dynamics.field.activity
    perturbations = sorted({each for some in manipulations for each in some.perturbations})
    held = [gene for some in manipulations for gene, _ in some.held]
    touched = [*(each.regulator for each in perturbations), *held]
    if idle := [names[position] for position in touched if not mechanism.acts(position)]:
        logger.warning("No regulator in this model, so no other gene follows: %s.", examples(idle))
    if activity is not None and not mechanism.through_mrna:
        seen = model.regulators[np.abs(activity.mrna + activity.lagged) >= WEAK_COUPLING]
        if apart := [names[gene] for gene in held if mechanism.acts(gene) and gene not in seen]:
            logger.warning(
                "The activity of %s hardly follows its mRNA, so holding that does little. "
                "--knockout acts on the activity.",
                examples(apart),
            )
    removed = [each.regulator for each in perturbations if each.mode == "ko"]
    if model.preparation.transform.zero is None and min(removed, default=np.inf) < len(model.genes):
        logger.info(
            "These values have no true zero, so a knocked-out gene is at its lowest observed value."
        )


def note_extrapolation(
    model: Model,
    fit: Forecaster,
    origins: Origins,
    times: np.ndarray,
    held: Sequence[tuple[int, float]] = (),
) -> None:
    scaling, last = model.scaling, model.time_span
    if origins.states is None and (first := first_time(model)):
        logger.info("Times count from the experiment's first, which is %g in its sheet.", first)
    if origins.states is not None and model.preparation.end_points:
        logger.warning("This model was fitted on end points, so a start hardly affects the result.")
    steady = times / scaling.time_unit > DISTANT
    if late := [time for time in times[np.isfinite(times)] if time > last * 1.001]:
        logger.warning(
            "Time %g is beyond the longest training series (%g), so the forecast extrapolates.",
            late[-1],
            last,
        )
    elif steady.any() and not model.dynamics.course.steady:
        logger.warning("No steady state was measured, so the forecast extrapolates.")
    if steady.any() and not settles(fit, origins.at_most(1)):
        logger.warning(
            "This model comes to no rest, as a cycle would not. Its steady state is only one late "
            "moment%s.",
            ": give finite --times" * (not model.preparation.end_points),
        )

    lowest, highest = scaling.to_state(np.column_stack([scaling.lowest, scaling.highest])).T
    excess = np.zeros(len(lowest))
    if origins.states is not None:
        excess = np.maximum(lowest - origins.states.min(1), origins.states.max(1) - highest)
    for gene, level in held:
        excess[gene] = max(lowest[gene] - level, level - highest[gene])
    if len(outside := np.flatnonzero(excess > RANGE_MARGIN)):
        logger.warning(
            "The forecast extrapolates: it starts far outside the training range for %s (%s).",
            count(len(outside), "gene"),
            examples(model.genes[gene] for gene in outside[np.argsort(-excess[outside])]),
        )
