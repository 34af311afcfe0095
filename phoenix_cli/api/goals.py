"""`perturb --toward`: tell what kind of goal is meant, and read it."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
import pandas as pd

from phoenix_cli.api.inputs import gene_pairs
from phoenix_cli.arms.choice import choose_arm, find_arm
from phoenix_cli.arms.names import arm_labels
from phoenix_cli.dataset.alignment import on_model_genes
from phoenix_cli.errors import InputError
from phoenix_cli.genes.names import NameIndex, add_aliases
from phoenix_cli.io.gene_reader import holds_p_values, names_a_file, read_scores
from phoenix_cli.io.source import label_of
from phoenix_cli.model import Model
from phoenix_cli.ode.forecaster import Forecaster
from phoenix_cli.options.commands import PerturbOptions
from phoenix_cli.options.declaration import Source
from phoenix_cli.perturbation.origins import Origins
from phoenix_cli.perturbation.screen import Goal
from phoenix_cli.wording import log_notes

NO_DISTANCE = 1e-3  # in x


def goal_kind(model: Model, toward: Source) -> Literal["table", "arm", "doses", "group"]:
    """An arm's name comes before a file's, and an input's before COLUMN=VALUE of the cells."""
    if not isinstance(toward, str):
        return "table"
    arms = {name.casefold() for name in (*arm_labels(model), *model.conditions)}
    if toward.strip().casefold() in arms:
        return "arm"
    if names_a_file(toward):
        return "table"
    if "=" not in toward:
        return "arm"
    inputs = {name.casefold() for name in model.preparation.inputs}
    return "doses" if toward.partition("=")[0].strip().casefold() in inputs else "group"


def read_goal(
    model: Model,
    options: PerturbOptions,
    fits: Sequence[Forecaster],
    origins: Origins,
    times: np.ndarray,
) -> Goal:
    """The goal is an arm at the same time, or a table of changes on the fitted scale."""
    toward, kind = options.toward, goal_kind(model, options.toward)
    if kind == "table":
        goal = _of_table(model, toward, options.gene_map)
    elif kind == "arm":
        if model.dynamics.starts is None:
            raise InputError(
                "This model holds no fitted arms. Give --toward a table of gene changes."
            )
        arm = model.arms[find_arm(model, str(toward), "--toward")]
        goal = Goal.of_arm(model, arm, fits, origins, times)
    elif model.preparation.inputs:  # a name that is none of them is refused as a slip
        goal = Goal.of_arm(model, choose_arm(model, inputs=toward), fits, origins, times)
    else:
        raise InputError(f"--toward {toward} names a group of cells. Give those with --initial.")
    if not np.nanmax(np.abs(goal.changes[0])) > NO_DISTANCE:
        raise InputError(f"--toward {goal.name} asks for no change. Give another goal.")
    return goal


def _of_table(model: Model, toward: Source, gene_map: Source | None) -> Goal:
    source = pd.Series(toward, name="change") if isinstance(toward, Mapping) else toward
    label = label_of(source, "table of changes")
    scores = read_scores(source, None, NameIndex(model.genes, model.preparation.aliases))
    if holds_p_values(scores.values, scores.column):
        raise InputError(f"{label} holds p-values. Give each gene's change, with its sign.")
    log_notes([*scores.notes, f"The changes are read from the column {scores.column}"])
    aliases = add_aliases(scores.genes, scores.aliases, gene_pairs(gene_map))
    changes = on_model_genes(label, NameIndex(scores.genes, aliases), scores.values, model)
    return Goal(label, changes[None] / model.scaling.spread)
