"""`evaluate --expression`: a model against an experiment that it has not seen."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from phoenix_cli.analysis.forecast_accuracy import ForecastAccuracy, followed, score_forecasts
from phoenix_cli.analysis.manipulations import Mechanism
from phoenix_cli.api.arms import nearest_names, plain_arms
from phoenix_cli.api.model_inputs import load_course
from phoenix_cli.api.scenario import first_time
from phoenix_cli.core.device import choose_device
from phoenix_cli.data.aligning import Course
from phoenix_cli.data.binning import bin_cells
from phoenix_cli.data.experiment import Experiment
from phoenix_cli.data.options import SheetOptions, Source
from phoenix_cli.data.wording import count, examples
from phoenix_cli.design.arms import Arm, Grouping, group_samples
from phoenix_cli.errors import InputError
from phoenix_cli.io.model_file import load_model
from phoenix_cli.model import Model

logger = logging.getLogger(__name__)


def evaluate_forecast(
    model: Model | Path | str,
    expression: Source,
    samples: Source | None = None,
    *,
    device: str = "auto",
    **options: Any,
) -> ForecastAccuracy:
    """Score forecasts beside no change, each gene's training mean, and that mean at each time.

    `options` are fields of `SheetOptions`. Samples that the model was fitted on flatter it.
    """
    model = load_model(model)
    course = load_course(expression, samples, model, SheetOptions.of(options), model.unmeasured)
    grouping, values = course_in_model(model, course)
    logger.info(
        "Scoring %s in %s. Errors are of %s.",
        count(values.shape[1], "sample"),
        count(len(grouping.arms), "arm"),
        model.preparation.transform.describe(),
    )
    scores = score_forecasts(model, followed(values, grouping), choose_device(device))
    if model.preparation.end_points:  # there is no earlier state that could have stayed
        scores.overall["no_change"] = scores.per_gene["no_change"] = np.nan
    return scores


def course_in_model(model: Model, course: Course) -> tuple[Grouping, np.ndarray]:
    """Return the samples that can be forecast, in the model's arms and on its clock."""
    experiment, values = _samples(course)
    if len(experiment.input_names) != len(model.preparation.inputs):
        raise InputError(
            f"The inputs are {examples(experiment.input_names)}, but the model's are "
            f"{examples(model.preparation.inputs)}. Name one column for each of those."
        )
    rows = _forecastable(model, experiment, course.unmeasured)
    experiment, unit = experiment.take(rows), model.scaling.time_unit
    grouping, began = group_samples(experiment, unit), experiment.times.min()
    delay = max(began - first_time(model), 0) / unit if np.isfinite(began) else 0
    arms = tuple(_in_model(model, experiment, arm) for arm in grouping.arms)
    return replace(grouping, arms=arms, times=grouping.times + delay), values[:, rows]


def _samples(course: Course) -> tuple[Experiment, np.ndarray]:
    """Cells are scored as the means of bins, since no cell is measured twice."""
    if course.cells is None:
        assert course.values is not None
        return course.experiment, course.values
    bins, members = bin_cells(course.experiment, None)
    sizes = members.getnnz(axis=1)
    means = ((members @ course.cells.matrix).toarray().T / sizes).astype(np.float32)
    return bins, course.cells.transform.apply(means, members @ course.size_factors / sizes)


def _forecastable(model: Model, experiment: Experiment, unmeasured: tuple[str, ...]) -> np.ndarray:
    """Return the samples whose perturbations, if any, are of the model's activities."""
    known = set(model.regulators.tolist()) if Mechanism(model).has_activities else set()
    lacking = [{each.regulator for each in some} - known for some in experiment.perturbations]
    rows = np.flatnonzero([not lacking[number] for number in experiment.perturbation])
    if len(rows) < len(experiment.samples):
        names = model.genes + unmeasured
        genes = examples(sorted(names[position] for position in set().union(*lacking)))
        if not len(rows):
            raise InputError(f"All samples perturb what has no activity in this model: {genes}.")
        logger.warning("Samples that perturb %s are left out: it has no activity here.", genes)
    return rows


def _in_model(model: Model, experiment: Experiment, arm: Arm) -> Arm:
    """A new condition is fine where inputs and perturbations tell the model's own apart."""
    name = experiment.conditions[arm.condition].name
    for spell in (str, str.casefold):
        if alike := [a for a in model.arms if spell(model.conditions[a.condition]) == spell(name)]:
            # The sheet need not repeat what a fitted mutant's name already says.
            implied = {each.perturbations for each in alike}
            perturbations = arm.perturbations or (implied.pop() if len(implied) == 1 else ())
            return Arm(alike[0].condition, perturbations, arm.schedule)
    if model.dynamics.course.own_effect:
        found = (
            f"The model has no condition '{name}'." if name else "The samples have no condition."
        )
        raise InputError(f"{found} {nearest_names(name or '?', sorted(model.conditions))}")
    return replace(arm, condition=plain_arms(model)[0].condition)
