"""`perturb` on single cells: the shares of their fates, and how a perturbation shifts them."""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from phoenix_cli.analysis import flow
from phoenix_cli.analysis.fate_screen import FateScreen
from phoenix_cli.analysis.fates import FateQuestion, Fates
from phoenix_cli.analysis.given_cells import likely_groups
from phoenix_cli.analysis.manipulations import Manipulation
from phoenix_cli.api.arms import nearest_names
from phoenix_cli.api.cell_arms import arms_of_cells
from phoenix_cli.api.model_inputs import load_starts
from phoenix_cli.data.aligning import AnnotatedCells
from phoenix_cli.data.options import MatrixOptions, Source
from phoenix_cli.data.wording import examples
from phoenix_cli.design.arms import Arm
from phoenix_cli.dynamics.forecaster import Intervention
from phoenix_cli.errors import InputError
from phoenix_cli.model import Model
from phoenix_cli.progress import Progress

if TYPE_CHECKING:
    import torch

logger = logging.getLogger(__name__)

Groups = str | Sequence[str]
"""Their names, or those with commas."""

TERMINAL_NEEDS_GROUPS = "--terminal names groups of cells. Give their column with --groups."
LEAST_LACKING = 0.05  # a group that nearly all cells reach anyway leaves little progress to make
LARGE_GROUP, FEW_OF_ITS_SIZE = 0.05, 0.2  # of the cells; and of that, the share that reach it


def map_fates(
    model: Model,
    cells: AnnotatedCells,
    column: str,
    arm: Arm,
    terminal: Groups | None,
    duration: float | None,
    device: "torch.device",
) -> Fates:
    """Say where the cells end, and which large groups they hardly reach."""
    try:
        arms = arms_of_cells(model, cells.obs, None, None)
    except InputError:  # then they are all taken to be of this arm
        arms = []
    names = terminal.split(",") if isinstance(terminal, str) else terminal or ()
    fates = Fates(model, cells, FateQuestion(column, arm, names, duration, arms), device)
    groups = np.array(fates.groups)
    ends = [f"{g} {x:.0%}" for g, x in zip(groups, fates.shares, strict=True) if x >= 0.005]
    how = "Counting the given cells"
    if fates.following is not None:
        unit = model.preparation.time_unit or "units of time"
        how = f"Following the earliest cells for {fates.duration:.3g} {unit}"
    hint = " --terminal names the only groups in which cells may end." * (not names)
    logger.info("%s", f"{how}, the unperturbed end as {', '.join(ends)}.{hint}")
    sizes = fates.members.mean(0)
    missed = (sizes > LARGE_GROUP) & (fates.shares @ fates.visits < FEW_OF_ITS_SIZE * sizes)
    if missed.any():
        logger.warning(
            "Hardly any cells reach or pass %s, though many of the given cells are there. Check "
            "the root, the arm and --terminal; the changes for such a group mean little.",
            examples(groups[missed], 8),
        )
    return fates


def group_shares(
    fates: Fates, manipulations: Sequence[Manipulation], progress: Progress
) -> pd.DataFrame:
    table = FateScreen(fates).table(manipulations, progress)
    if unmeasured := table["regulator"][~table["measured"]].nunique():
        logger.info(
            "%d of these rest on their targets alone, as their own gene was not measured: see the "
            "column measured.",
            unmeasured,
        )
    return table


def group_progress(
    fates: Fates, goal: str, manipulations: Sequence[Manipulation], progress: Progress
) -> pd.DataFrame:
    """Score each manipulation, in order, by the share of the other cells that it brings there."""
    alike = [name for name in fates.groups if name.casefold() == goal.casefold()]
    if not alike:
        column = fates.question.column
        raise InputError(f"No cell has {column}={goal}. {nearest_names(goal, fates.groups)}")
    goal = goal if goal in alike else alike[0]
    table = group_shares(fates, manipulations, progress)
    table = table[table["group"] == goal].rename(columns={"change": "progress"})
    lacking = max(1 - fates.shares[fates.groups.index(goal)], LEAST_LACKING)
    scores = (table[["progress", "lower", "upper"]] / lacking).round(6)
    return scores.assign(measured=table["measured"])


def shift_table(
    model: Model,
    arm: Arm,
    intervention: Intervention,
    initial: Source,
    options: MatrixOptions,
    device: "torch.device",
) -> pd.DataFrame:
    """Return the table that the figure "shift" draws."""
    cells = load_starts(initial, model, options)
    return flow.shift_table(model, cells, arm, intervention, device, likely_groups(cells.obs))
