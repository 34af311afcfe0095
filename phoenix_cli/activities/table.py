"""Regulators' activities: by arm and time as the fit found them, or read from given samples.

They are reported in the unit of the fitted values. Only their differences mean anything.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from phoenix_cli.errors import InputError
from phoenix_cli.experiment.arms import Grouping
from phoenix_cli.expression.sparse_cells import Cells
from phoenix_cli.model import Model
from phoenix_cli.ode.terms import saturated
from phoenix_cli.profiles import SIGN_SOURCES
from phoenix_cli.result_columns import sheet_times

if TYPE_CHECKING:
    import torch


def activity_table(model: Model, labels: Sequence[str]) -> pd.DataFrame:
    """Return a row for each regulator, arm and sampled time. `labels` name the model's arms."""
    profiles, spread = model.profiles, np.float32(model.scaling.spread)
    assert profiles is not None
    arms = sorted(range(len(labels)), key=labels.__getitem__)
    by_arm = [profiles.groups_of(arm) for arm in arms]
    groups = np.concatenate(by_arm)
    conditions = np.array(labels, object)[arms].repeat(list(map(len, by_arm)))
    return long_table(
        model,
        {"condition": conditions, "time": sheet_times(model, profiles.times[groups])},
        activity=spread * profiles.activities[:, groups],
        se=spread * profiles.errors[:, groups],
    ).assign(mrna=np.float32("nan") if profiles.mrna is None else profiles.mrna[:, groups].ravel())


def long_table(model: Model, keys: dict[str, np.ndarray], **values: np.ndarray) -> pd.DataFrame:
    """Lay out arrays of regulators x columns, with the `keys` that name each column."""
    count, width = values["activity"].shape
    return pd.DataFrame(
        {"regulator": np.array(model.regulator_names, object).repeat(width)}
        | {name: np.tile(key, count) for name, key in keys.items()}
        | {name: array.ravel() for name, array in values.items()}
        | {"sign_from": sign_names(model).repeat(width)}
    )


def sign_names(model: Model) -> np.ndarray:
    """Say what fixes each activity's sign. Without profiles, the activity is the mRNA."""
    names = np.array(SIGN_SOURCES, object)
    if model.profiles is None:
        return names[np.where(model.regulators < len(model.genes), 0, -1)]
    return names[model.profiles.sign_sources]


def refuse_member(model: Model) -> None:
    """Activities are summarised by the fit of all samples, which only member 1's job makes."""
    if model.has_activities and model.profiles is None:
        raise InputError(
            "This is one member of a model, and keeps no activities. "
            "Join the members with `phoenix merge` first."
        )


class SampleReader:
    """Reads activities from transformed values, genes x samples."""

    def __init__(self, model: Model, device: "torch.device") -> None:
        from phoenix_cli.activities.readout import ActivityReader

        refuse_member(model)
        self.model, self.device, field = model, device, model.dynamics.field
        self.reader = ActivityReader(field, model.readout, device) if model.readout else None

    def __call__(self, values: np.ndarray, grouping: Grouping | None = None) -> np.ndarray:
        import torch

        model = self.model
        states = np.ascontiguousarray(model.scaling.to_state(values), np.float32)
        if self.reader is None:
            measured = model.regulators < len(model.genes)
            own = saturated(states[model.regulators * measured])
            activities = np.where(measured[:, None], own, np.nan)
        else:
            given = torch.from_numpy(states).to(self.device)
            activities = self.reader(given, grouping).cpu().numpy()
        return (model.scaling.spread * activities).astype(np.float32)

    def blocks(self, cells: Cells) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield runs of cells or samples, and their activities as regulators x cells."""
        return ((rows, self(values)) for rows, values in cells.blocks())
