"""The cells that a user gives to a command: their groups, their times and their states."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from phoenix_cli.data.aligning import AnnotatedCells
from phoenix_cli.data.genes.names import column_key
from phoenix_cli.data.wording import examples
from phoenix_cli.errors import InputError
from phoenix_cli.model import Model

MOST_GROUPS = 100
GROUP_WORDS = ("celltype", "fate", "annotation", "lineage", "cluster", "leiden", "louvain", "state")
CPU = torch.device("cpu")


def group_codes(obs: pd.DataFrame, column: str) -> tuple[np.ndarray, list[str]]:
    """Return each cell's group, -1 if it has none, and the groups' names."""
    alike = [name for name in obs.columns if column_key(name) == column_key(column)]
    if column not in obs and not alike:
        held = f"Choose from {examples(obs, 20)}" if len(obs.columns) else "Give an h5ad file"
        raise InputError(f"The cells have no obs column '{column}'. {held}.")
    codes, groups = obs[column if column in obs else alike[0]].factorize(sort=True)
    if not 1 <= len(groups) <= MOST_GROUPS:
        raise InputError(
            f"The column '{column}' has {len(groups):,} values, and groups of cells need 1 to "
            f"{MOST_GROUPS}. Give a column of cell types or clusters."
        )
    return codes.astype(np.int64), [str(group) for group in groups]


def likely_groups(obs: pd.DataFrame) -> str | None:
    """Return the column that is named most like one of cell types."""
    usable = [name for name in obs.columns if 1 < obs[name].nunique() <= MOST_GROUPS]
    return next((name for word in GROUP_WORDS for name in usable if word in column_key(name)), None)


def some_cells(cells: AnnotatedCells, most: int, among: np.ndarray | None = None) -> np.ndarray:
    """Draw cells in a random order that does not depend on the file's."""
    order = np.argsort(np.array(cells.samples, object), kind="stable")
    order = order if among is None else order[among[order]]
    return np.random.default_rng(0).permutation(order)[:most]


def states_on(
    model: Model, cells: AnnotatedCells, rows: np.ndarray | slice, device: torch.device
) -> Tensor:
    """Return these cells' x, with a gene's mean where it is missing."""
    states = model.scaling.to_state(cells.cells.values(rows))
    return torch.from_numpy(np.ascontiguousarray(states, np.float32)).to(device).nan_to_num_(0.5)


def sampling_times(model: Model, obs: pd.DataFrame) -> np.ndarray | None:
    """Return the column that holds the fit's sampling times, if there is one."""
    fitted = np.unique([time for series in model.preparation.design for time in series.times])
    for name in obs.columns:
        if "time" in (key := column_key(name)) or key.startswith(("day", "hour", "stage", "age")):
            text = obs[name].astype(str).str.extract(r"(-?\d+\.?\d*(?:e-?\d+)?)", expand=False)
            times = pd.to_numeric(text).to_numpy(float)
            if len(fitted) > 1 and np.isin(times, fitted).mean() > 0.5:
                return times
    return None
