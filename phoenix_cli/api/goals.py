"""Read the goal of `perturb --toward`."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from phoenix_cli.analysis.fits import Origins
from phoenix_cli.analysis.toward import Goal
from phoenix_cli.api.arms import arm_label, arm_labels, choose_arm, find_arm
from phoenix_cli.api.model_inputs import load_gene_changes
from phoenix_cli.data.options import MatrixOptions, Source
from phoenix_cli.design.arms import Arm
from phoenix_cli.dynamics.forecaster import Forecaster
from phoenix_cli.errors import InputError
from phoenix_cli.io.gene_reader import names_a_file
from phoenix_cli.model import Model

logger = logging.getLogger(__name__)

NO_DISTANCE = 1e-3  # in x


def read_goal(
    model: Model,
    toward: Source,
    options: MatrixOptions,
    fits: Sequence[Forecaster],
    origins: Origins,
    times: np.ndarray,
) -> Goal:
    """The goal is an arm at the same time, or a table of changes on the fitted scale."""
    if (arm := _arm(model, toward)) is None:
        source = pd.Series(toward, name="change") if isinstance(toward, Mapping) else toward
        name, changes = load_gene_changes(source, model, options)
        goal = Goal(name, changes[None] / model.scaling.spread)
    else:
        grid = times / model.scaling.time_unit
        there, here = (
            np.stack([_mean(fit, each, grid) for fit in fits]) for each in (Origins([arm]), origins)
        )
        goal = Goal(arm_label(model, arm), there - here)
    if not np.nanmax(np.abs(goal.changes[0])) > NO_DISTANCE:
        raise InputError(f"--toward {goal.name} asks for no change. Give another goal.")
    return goal


def is_group(model: Model, toward: Source) -> bool:
    """Whether the goal is COLUMN=VALUE, and so no arm, dose or file."""
    if not isinstance(toward, str) or "=" not in toward or _is_arm(model, toward):
        return False
    inputs = {name.casefold() for name in model.preparation.inputs}
    return not names_a_file(toward) and toward.partition("=")[0].strip().casefold() not in inputs


def _is_arm(model: Model, toward: str) -> bool:
    names = (*arm_labels(model), *model.conditions)
    return toward.strip().casefold() in {name.casefold() for name in names}


def _arm(model: Model, toward: Source) -> Arm | None:
    if not isinstance(toward, str):
        return None
    if not _is_arm(model, toward):
        if names_a_file(toward):
            return None
        if is_group(model, toward) and not model.preparation.inputs:
            raise InputError(
                f"--toward {toward} names a group of cells. Give those with --initial."
            )
        if "=" in toward:
            return choose_arm(model, inputs=toward)
    if model.dynamics.starts is None:
        raise InputError("This model holds no fitted arms. Give --toward a table of gene changes.")
    return model.arms[find_arm(model, toward, "--toward")]


def _mean(fit: Forecaster, origins: Origins, grid: np.ndarray) -> np.ndarray:
    return fit.follow(origins.start(fit), grid).expression[0].mean(1).cpu().numpy()
