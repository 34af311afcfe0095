"""`evaluate --knockouts`: a model against measured changes."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from phoenix_cli.analysis.fits import forecasters
from phoenix_cli.analysis.knockout_accuracy import KnockoutAccuracy, score_knockouts
from phoenix_cli.analysis.manipulations import Manipulation, Mechanism
from phoenix_cli.analysis.screen import screen
from phoenix_cli.analysis.shards import time_text
from phoenix_cli.api import scenario
from phoenix_cli.api.arms import Inputs, choose_arm
from phoenix_cli.api.model_inputs import find_perturbations, load_change_matrix
from phoenix_cli.core.device import choose_device
from phoenix_cli.data.options import MatrixOptions, Source
from phoenix_cli.data.wording import count, examples
from phoenix_cli.errors import InputError
from phoenix_cli.io.model_file import load_model
from phoenix_cli.model import Model

logger = logging.getLogger(__name__)


def evaluate_knockouts(
    model: Model | Path | str,
    knockouts: Source,
    *,
    condition: str | None = None,
    inputs: Inputs | None = None,
    times: scenario.Times | None = None,
    device: str = "auto",
    **options: Any,
) -> KnockoutAccuracy:
    """Score predicted changes beside no change, the mean of the others and the prior alone.

    `knockouts` has genes in rows, a column for each perturbation (`A`, `A+B`, `A:oe`), and changes
    on the fitted scale. `options` are fields of `MatrixOptions`.
    """
    model = load_model(model)
    arm = choose_arm(model, condition, options.pop("input", inputs))
    grid, origins = scenario.read_times(model, times), scenario.fitted_start(model, arm)
    if len(grid) > 1:
        raise InputError("The table's changes are of one time. Give --times that one.")
    columns, measured = load_change_matrix(knockouts, model, MatrixOptions(**options))
    found = _predictable(model, columns, measured)
    names, manipulations = [columns[number] for number in found], list(found.values())

    fitted = {each.perturbations for each in model.arms}
    if seen := [columns[n] for n, each in found.items() if each.perturbations in fitted]:
        logger.warning("The fit has seen %s, which flatters it.", examples(seen))
    logger.info(
        "Scoring %s at time %s. Changes are of %s.",
        count(len(found), "perturbation"),
        time_text(grid[0]),
        model.preparation.transform.describe(),
    )
    fits = forecasters(model, choose_device(device), members=False)
    scenario.note_extrapolation(model, fits[0], origins, grid)
    blocks = screen(model, fits, origins, manipulations, grid)
    predicted = model.scaling.spread * np.hstack([block.estimates[0, 0] for block in blocks])
    return score_knockouts(model, names, manipulations, predicted.T, measured[:, list(found)].T)


def _predictable(model: Model, columns: list[str], measured: np.ndarray) -> dict[int, Manipulation]:
    """Return, by their place, the columns that hold changes and name regulators only."""
    mechanism, found = Mechanism(model), {}
    for number in np.flatnonzero(~np.isnan(measured).all(axis=0)).tolist():
        try:
            (perturbations,) = find_perturbations([columns[number]], model, model.unmeasured)
        except InputError:
            continue
        if perturbations and all(mechanism.acts(each.regulator) for each in perturbations):
            found[number] = Manipulation(perturbations)
    others = [name for number, name in enumerate(columns) if number not in found]
    if not found:
        raise InputError(
            f"No column of the table ({examples(others)}) names a regulator of the model "
            f"({examples(model.regulator_names)}). Give genes in rows, and a column of changes for "
            "each perturbation, named as A, A+B or A:oe."
        )
    if others:
        logger.warning(
            "Columns that are empty or name no regulator of the model, left out: %d of %d (%s)",
            len(others),
            len(columns),
            examples(others),
        )
    return found
