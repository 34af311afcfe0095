"""Find each cell's arm of a model in the cells' own `obs`."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from phoenix_cli.api.arms import Inputs, choose_arm, perturbation_label
from phoenix_cli.data.experiment import Perturbation
from phoenix_cli.data.genes.names import column_key
from phoenix_cli.design.arms import Arm
from phoenix_cli.model import Model


def arms_of_cells(
    model: Model, obs: pd.DataFrame, condition: str | None, inputs: Inputs | None
) -> list[Arm]:
    """`condition` and `inputs` put all cells in one arm. Without them, `obs` must say."""
    if condition is not None or inputs or len(model.arms) == 1:
        return [choose_arm(model, condition, inputs)] * len(obs)
    named = {column_key(name): number for number, name in enumerate(model.conditions)}
    conditions = _best_column(_with_factors(model, obs), named)
    sets = [*dict.fromkeys([(), *(arm.perturbations for arm in model.arms)])]
    perturbed = _best_column(
        obs, {key: n for n, each in enumerate(sets) for key in _spellings(model, each)}
    )
    doses = obs.reindex(columns=model.preparation.inputs).apply(pd.to_numeric, errors="coerce")
    table = np.column_stack([conditions, perturbed.clip(min=0), doses.fillna(np.inf)])
    distinct, kinds = np.unique(table, axis=0, return_inverse=True)
    arms = []
    for number, perturbations, *given in distinct.tolist():
        known = {name: dose for name, dose in zip(doses, given, strict=True) if np.isfinite(dose)}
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


def _spellings(model: Model, perturbations: tuple[Perturbation, ...]) -> list[str]:
    bare = "+".join(model.names[each.regulator] for each in perturbations)
    return [column_key(each) for each in (bare, perturbation_label(model, perturbations)) if each]


def _best_column(obs: pd.DataFrame, numbers: Mapping[str, int]) -> np.ndarray:
    """Return each cell's number by the column in which most cells have one, and -1 for the rest."""
    best = np.full(len(obs), -1)
    for name in obs:
        codes, values = obs[name].factorize()
        found = np.array([*(numbers.get(column_key(str(value)), -1) for value in values), -1])[
            codes
        ]
        best = found if (found >= 0).sum() > (best >= 0).sum() else best
    return best
