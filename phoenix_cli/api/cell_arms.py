"""Find each cell's arm of a model in the cells' own `obs`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import get_args

import numpy as np
import pandas as pd

from phoenix_cli.api.arms import Inputs, choose_arm
from phoenix_cli.data.experiment import Mode, Perturbation
from phoenix_cli.data.experiment.doses import read_doses
from phoenix_cli.data.experiment.labels import MOST_LEVELS
from phoenix_cli.data.experiment.perturbations import parse_perturbation
from phoenix_cli.data.genes.names import NameIndex, column_key
from phoenix_cli.design.arms import Arm
from phoenix_cli.errors import InputError
from phoenix_cli.model import Model

CELLS = "The cells' obs"


def arms_of_cells(
    model: Model, obs: pd.DataFrame, condition: str | None, inputs: Inputs | None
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
    for number, perturbations, *given in distinct.tolist():
        known = {
            name: dose for name, dose in zip(doses.columns, given, strict=True) if np.isfinite(dose)
        }
        alike = [
            arm
            for arm in model.arms
            if number in (-1, arm.condition) and arm.perturbations == sets[int(perturbations)]
        ]
        if len(alike) != 1:
            name = None if number < 0 else model.conditions[int(number)] or None
            alike = [
                replace(choose_arm(model, name, known), perturbations=sets[int(perturbations)])
            ]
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
    known, mode = (
        NameIndex(model.names, model.preparation.aliases),
        model.preparation.perturbation_mode,
    )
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
