"""Put the samples of another experiment, or the cells of a file, in a model's arms."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import get_args

import numpy as np
import pandas as pd

from phoenix_cli.arms.choice import choose_arm, plain_arms
from phoenix_cli.dataset.alignment import AlignedData
from phoenix_cli.errors import InputError
from phoenix_cli.experiment.arms import Arm, Grouping, group_samples
from phoenix_cli.experiment.doses import read_doses
from phoenix_cli.experiment.labels import MOST_LEVELS
from phoenix_cli.experiment.perturbations import parse_perturbation
from phoenix_cli.experiment.pseudobulk import bin_cells
from phoenix_cli.experiment.table import Experiment, Perturbation
from phoenix_cli.genes.names import NameIndex, column_key
from phoenix_cli.model import Model
from phoenix_cli.options.commands import InputValues
from phoenix_cli.options.input_files import Mode
from phoenix_cli.wording import examples, nearest_names

logger = logging.getLogger(__name__)

CELLS = "The cells' obs"  # in messages


def samples_in_model(model: Model, data: AlignedData) -> tuple[Grouping, np.ndarray]:
    """Return the samples that can be forecast, in the model's arms and on its clock."""
    experiment, values = _samples(data)
    if len(experiment.input_names) != len(model.preparation.inputs):
        raise InputError(
            f"The inputs are {examples(experiment.input_names)}, but the model's are "
            f"{examples(model.preparation.inputs)}. Name one column for each of those."
        )
    rows = _forecastable(model, experiment, data.unmeasured)
    experiment, unit = experiment.take(rows), model.scaling.time_unit
    grouping, began = group_samples(experiment, unit), experiment.times.min()
    delay = max(began - model.preparation.first_time, 0) / unit if np.isfinite(began) else 0
    arms = tuple(_in_model(model, experiment, arm) for arm in grouping.arms)
    return replace(grouping, arms=arms, times=grouping.times + delay), values[:, rows]


def _samples(data: AlignedData) -> tuple[Experiment, np.ndarray]:
    """Cells are scored as the means of bins, since no cell is measured twice."""
    if data.cells is None:
        assert data.values is not None
        return data.experiment, data.values
    bins, members = bin_cells(data.experiment, None)
    sizes = members.getnnz(axis=1)
    means = ((members @ data.cells.matrix).toarray().T / sizes).astype(np.float32)
    return bins, data.cells.transform.apply(means, members @ data.size_factors / sizes)


def _forecastable(model: Model, experiment: Experiment, unmeasured: tuple[str, ...]) -> np.ndarray:
    """Return the samples whose perturbations, if any, are of the model's activities."""
    known = set(model.regulators.tolist()) if model.dynamics.field.activity else set()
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
    if model.dynamics.time_basis.own_effect:
        lack = f"The model has no condition '{name}'" if name else "The samples have no condition"
        raise InputError(f"{lack}. {nearest_names(name or '?', sorted(model.conditions))}")
    return replace(arm, condition=plain_arms(model)[0].condition)


def arms_of_cells(
    model: Model, obs: pd.DataFrame, condition: str | None, inputs: InputValues | None
) -> list[Arm]:
    """`condition` and `inputs` put all cells in one arm. Without them, `obs` must say."""
    if condition is not None or inputs or len(model.arms) == 1:
        return [choose_arm(model, condition, inputs)] * len(obs)
    conditions = _best_column(_with_factors(model, obs), _finder(model.conditions))
    sets = [*dict.fromkeys([(), *(arm.perturbations for arm in model.arms)])]
    perturbed = _perturbations(model, obs, sets)
    preparation, blank_is_0 = model.preparation, pd.Series(True, obs.index)
    doses = pd.DataFrame(np.inf, obs.index, preparation.inputs)
    for given_as in doses.columns.intersection(obs.columns):
        doses[given_as] = read_doses(CELLS, obs, given_as, blank_is_0, preparation.input_units)[0]
    table = np.column_stack([conditions, perturbed, doses])
    distinct, kinds = np.unique(table, axis=0, return_inverse=True)
    arms = []
    for number, place, *given in distinct.tolist():
        perturbations = sets[int(place)]
        alike = [arm for arm in model.arms if number in (-1, arm.condition)]
        alike = [arm for arm in alike if arm.perturbations == perturbations]
        if len(alike) != 1:
            name = None if number < 0 else model.conditions[int(number)] or None
            named = zip(preparation.inputs, given, strict=True)
            known = {column: dose for column, dose in named if np.isfinite(dose)}
            alike = [replace(choose_arm(model, name, known), perturbations=perturbations)]
        arms.append(alike[0])
    return [arms[kind] for kind in kinds.ravel()]


def _with_factors(model: Model, obs: pd.DataFrame) -> pd.DataFrame:
    factors = model.preparation.factors
    if len(factors) < 2 or not set(factors) <= set(obs):
        return obs
    return obs.assign(**{"+".join(factors): obs[factors].astype(str).sum(axis=1)})


def _perturbations(
    model: Model, obs: pd.DataFrame, sets: list[tuple[Perturbation, ...]]
) -> np.ndarray:
    """Return each cell's place among the `sets`, and 0 where the model has no such set."""
    if len(sets) == 1:
        return np.zeros(len(obs), np.int64)
    known = NameIndex(model.names, model.preparation.aliases)
    mode = model.preparation.perturbation_mode
    numbers = {
        tuple(sorted((model.names[each.regulator], each.mode) for each in some)): number
        for number, some in enumerate(sets)
    }
    # A label without a mode, in a column that does not say it, is the one that was fitted.
    modes = [mode] if mode else get_args(Mode)

    def number_of(label: str) -> int:
        try:
            found = (numbers.get(parse_perturbation(label, known, how)) for how in modes)
            return next((number for number in found if number), -1)
        except InputError:  # another column's labels
            return -1

    return _best_column(obs, number_of).clip(min=0)


def _finder(names: Sequence[str]) -> Callable[[str], int]:
    """Find a name as it is spelt, or else whatever its case and punctuation."""
    numbers = {column_key(name): n for n, name in enumerate(names)}
    exact = {name: n for n, name in enumerate(names)}
    return lambda label: exact.get(label, numbers.get(column_key(label), -1))


def _best_column(obs: pd.DataFrame, number_of: Callable[[str], int]) -> np.ndarray:
    """Return each cell's number by the column in which most cells have one, and -1 for the rest."""
    best = np.full(len(obs), -1)
    for name in obs:
        codes, values = obs[name].factorize()
        if len(values) <= MOST_LEVELS:
            found = np.array([*(number_of(str(value)) for value in values), -1])[codes]
            best = found if (found >= 0).sum() > (best >= 0).sum() else best
    return best
