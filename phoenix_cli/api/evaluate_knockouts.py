"""`evaluate --knockouts`: a model against measured changes."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from phoenix_cli.api.inputs import gene_pairs, index_of
from phoenix_cli.api.model_inputs import find_perturbations, read_times
from phoenix_cli.arms.choice import choose_arm
from phoenix_cli.dataset.alignment import on_model_genes
from phoenix_cli.errors import InputError
from phoenix_cli.evaluation.knockout_accuracy import KnockoutAccuracy, score_knockouts
from phoenix_cli.io.expression_reader import Clues, open_expression
from phoenix_cli.io.model_file import ModelSource, load_model
from phoenix_cli.model import Model
from phoenix_cli.options.commands import KnockoutScoreOptions
from phoenix_cli.options.declaration import Source, with_keywords
from phoenix_cli.perturbation.manipulations import Manipulation, Mechanism
from phoenix_cli.perturbation.origins import fitted_start, forecasters, note_extrapolation
from phoenix_cli.perturbation.screen import screen
from phoenix_cli.result_columns import time_text
from phoenix_cli.tensors.device import choose_device
from phoenix_cli.wording import count, examples

logger = logging.getLogger(__name__)


@with_keywords(KnockoutScoreOptions)
def evaluate_knockouts(model: ModelSource, knockouts: Source, **keywords: Any) -> KnockoutAccuracy:
    """Score predicted changes beside no change, the mean of the others and the prior alone.

    `knockouts` has genes in rows, a column for each perturbation (`A`, `A+B`, `A:oe`), and changes
    on the fitted scale.
    """
    model, options = load_model(model), KnockoutScoreOptions.of(keywords)
    arm = choose_arm(model, options.condition, options.inputs)
    grid, origins = read_times(model, options.times), fitted_start(model, arm)
    if len(grid) > 1:
        raise InputError("The table's changes are of one time. Give --times that one.")
    columns, measured = _load_changes(knockouts, model, options)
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
    fits = forecasters(model, choose_device(options.device), members=False)
    note_extrapolation(model, fits[0], origins, grid)
    blocks = screen(model, fits, origins, manipulations, grid)
    predicted = model.scaling.spread * np.hstack([block.estimates[0, 0] for block in blocks])
    return score_knockouts(model, names, manipulations, predicted.T, measured[:, list(found)].T)


def _load_changes(
    source: Source, model: Model, options: KnockoutScoreOptions
) -> tuple[list[str], np.ndarray]:
    """Return the columns' names, and the model's genes x columns, NaN where absent."""
    # Both axes hold genes' names, so nothing could tell which is which.
    options = replace(options, genes_in=options.genes_in or "rows")
    with open_expression(source, options, Clues([], model.genes)) as read:
        values = read.merged(read.values(np.arange(len(read.samples))), add=False)
        index = index_of(read, gene_pairs(options.gene_map))
        return list(read.samples), on_model_genes(read.label, index, values, model)


def _predictable(model: Model, columns: list[str], measured: np.ndarray) -> dict[int, Manipulation]:
    """Return, by their place, the columns that hold changes and name regulators only."""
    mechanism, found = Mechanism(model), {}
    for number in np.flatnonzero(~np.isnan(measured).all(axis=0)).tolist():
        try:
            (perturbations,) = find_perturbations([columns[number]], model)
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
        which = f"{len(others)} of {len(columns)} ({examples(others)})"
        logger.warning(
            "Columns that are empty or name no regulator of the model, left out: %s", which
        )
    return found
