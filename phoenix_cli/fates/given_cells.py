"""The cells that a user gives: their groups, times and states, and their principal components."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from phoenix_cli.dataset.alignment import AnnotatedCells
from phoenix_cli.errors import InputError
from phoenix_cli.expression.transform import CENTRE
from phoenix_cli.genes.names import column_key
from phoenix_cli.model import Model
from phoenix_cli.tensors.linear_algebra import principal_components
from phoenix_cli.wording import examples

MOST_GROUPS = 100
CHART_CELLS, CHART_GENES, CHART_COMPONENTS, ARROW_NEIGHBOURS = 2000, 1000, 20, 50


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


def some_cells(cells: AnnotatedCells, most: int, among: np.ndarray | None = None) -> np.ndarray:
    """Draw cells in a random order that does not depend on the file's."""
    order = np.argsort(np.array(cells.samples, object), kind="stable")
    order = order if among is None else order[among[order]]
    return np.random.default_rng(0).permutation(order)[:most]


def states_on(
    model: Model, cells: AnnotatedCells, rows: np.ndarray | slice, device: torch.device
) -> Tensor:
    """Return these cells' x, with a gene's mean where it is missing."""
    states = np.ascontiguousarray(model.scaling.to_state(cells.cells.values(rows)), np.float32)
    return torch.from_numpy(states).to(device).nan_to_num_(CENTRE)


def sampling_times(model: Model, obs: pd.DataFrame) -> np.ndarray | None:
    """Return the column that holds the fit's sampling times, if there is one."""
    fitted = model.preparation.times
    for name in obs.columns:
        if "time" in (key := column_key(name)) or key.startswith(("day", "hour", "stage", "age")):
            text = obs[name].astype(str).str.extract(r"(-?\d+\.?\d*(?:e-?\d+)?)", expand=False)
            times = pd.to_numeric(text).to_numpy(float)
            if len(fitted) > 1 and np.isin(times, fitted).mean() > 0.5:
                return times
    return None


class Chart:
    """The cells' principal axes, by which a move in expression is carried over to an embedding."""

    def __init__(self, model: Model, cells: AnnotatedCells, device: torch.device) -> None:
        self.rows = some_cells(cells, CHART_CELLS)
        values = states_on(model, cells, self.rows, device)
        self.genes = values.var(1, correction=0).topk(min(CHART_GENES, len(values))).indices
        self.centre = values[self.genes].mean(1, keepdim=True)
        self.axes = principal_components(values[self.genes] - self.centre, CHART_COMPONENTS)[0]
        self.axes = torch.nn.functional.pad(self.axes, (0, max(0, 2 - self.axes.shape[1])))
        self.reference = self.components(values)

    def components(self, values: Tensor) -> Tensor:
        """Return cells x principal components."""
        return (values[self.genes] - self.centre).T @ self.axes

    def moves(self, changes: Tensor) -> Tensor:
        return changes[self.genes].T @ self.axes

    def arrows(self, components: Tensor, moves: Tensor, embedding: np.ndarray) -> np.ndarray:
        """Return cells x 2: how the embedding changes along each move, among nearby cells."""
        placed = np.isfinite(embedding[self.rows]).all(1)
        reference, points = self.reference[placed], moves.new_tensor(embedding[self.rows][placed])
        count, arrows = min(ARROW_NEIGHBOURS, len(reference)), []
        for own, move in zip(components.split(1024), moves.split(1024), strict=True):
            near = torch.cdist(own, reference).topk(count, largest=False).indices
            around = reference[near] - reference[near].mean(1, keepdim=True)
            along = (around @ move[:, :, None]).mT
            scale = around.square().sum(1).amax(1, keepdim=True).clamp(min=1e-12)
            arrows.append((along @ points[near])[:, 0] / scale)
        return torch.cat(arrows).cpu().numpy()
