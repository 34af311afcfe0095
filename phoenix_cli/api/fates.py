"""`perturb` on single cells: the shares of their fates, and how a perturbation shifts them."""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from phoenix_cli.analysis import flow
from phoenix_cli.analysis.fates import (
    Fates,
    follow_fates,
    group_codes,
    likely_groups,
    share_table,
    with_interval,
)
from phoenix_cli.api.arms import nearest_names
from phoenix_cli.api.model_inputs import load_starts
from phoenix_cli.data.aligning import AnnotatedCells
from phoenix_cli.data.options import MatrixOptions, Source
from phoenix_cli.design.arms import Arm
from phoenix_cli.dynamics.forecaster import Intervention
from phoenix_cli.errors import InputError
from phoenix_cli.model import Model
from phoenix_cli.progress import Progress, no_progress

if TYPE_CHECKING:
    import torch

logger = logging.getLogger(__name__)

LEAST_LACKING = 0.05  # a group that nearly all cells reach anyway leaves little progress to make


def group_shares(
    model: Model,
    arm: Arm,
    interventions: Sequence[Intervention],
    labels: Sequence[str],
    initial: Source | None,
    column: str,
    times: Sequence[float] | np.ndarray | None,
    options: MatrixOptions,
    device: "torch.device",
    progress: Progress = no_progress,
) -> pd.DataFrame:
    """Follow the earliest cells for the last of `times`, or to the end of the fitted course."""
    cells = _cells(model, initial, options)
    return share_table(
        _follow(model, cells, column, arm, interventions, times, device, progress), labels
    )


def group_progress(
    model: Model,
    arm: Arm,
    interventions: Sequence[Intervention],
    labels: Sequence[str],
    initial: Source | None,
    goal: str,
    times: Sequence[float] | np.ndarray | None,
    options: MatrixOptions,
    device: "torch.device",
    progress: Progress = no_progress,
) -> pd.DataFrame:
    """Score each intervention by the share of the other cells that it brings to COLUMN=VALUE.

    Rows are in the order of `labels`.
    """
    cells = _cells(model, initial, options)
    column, _, value = (part.strip() for part in goal.partition("="))
    groups = group_codes(cells.obs, column)[1]
    alike = [name for name in groups if name.casefold() == value.casefold()]
    if not alike:
        raise InputError(f"No cell has {column}={value}. {nearest_names(value, groups)}")
    fates = _follow(model, cells, column, arm, interventions, times, device, progress)
    shares = fates.shares[:, :, groups.index(value if value in alike else alike[0])]
    lacking = max(1 - shares[:, 0].mean(), LEAST_LACKING)
    found = with_interval((shares[:, 1:] - shares[:, :1]) / lacking)
    columns = {
        name: np.minimum(each, 1).round(4) + 0.0
        for name, each in zip(("progress", "lower", "upper"), found, strict=True)
    }
    return pd.DataFrame({"regulator": list(labels)} | columns)


def shift_table(
    model: Model,
    arm: Arm,
    intervention: Intervention,
    initial: Source | None,
    options: MatrixOptions,
    device: "torch.device",
) -> pd.DataFrame:
    """Return the table that the figure "shift" draws."""
    cells = _cells(model, initial, options)
    return flow.shift_table(model, cells, arm, intervention, device, likely_groups(cells.obs))


def _cells(model: Model, initial: Source | None, options: MatrixOptions) -> AnnotatedCells:
    if initial is None:
        raise InputError("Groups are those of given cells. Give an h5ad file with --initial.")
    return load_starts(initial, model, options)


def _follow(
    model: Model,
    cells: AnnotatedCells,
    column: str,
    arm: Arm,
    interventions: Sequence[Intervention],
    times: Sequence[float] | np.ndarray | None,
    device: "torch.device",
    progress: Progress,
) -> Fates:
    duration = None if times is None else float(times[-1])
    fates = follow_fates(model, cells, column, arm, interventions, duration, device, progress)
    shares = zip(fates.groups, fates.shares[:, 0].mean(0), strict=True)
    logger.info(
        "Followed %d of the earliest cells for %.3g %s. Unperturbed, they end as %s.",
        fates.starts,
        fates.duration,
        model.preparation.time_unit or "units of time",
        ", ".join(f"{group} {share:.0%}" for group, share in shares if share >= 0.005),
    )
    return fates
