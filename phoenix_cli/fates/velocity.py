"""The cells that a user gives: their groups, their velocities, and arrows on an embedding."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from phoenix_cli.dataset.alignment import AnnotatedCells
from phoenix_cli.errors import InputError
from phoenix_cli.experiment.arms import Arm
from phoenix_cli.genes.names import column_key
from phoenix_cli.model import Model
from phoenix_cli.ode.forecaster import Forecaster, Intervention
from phoenix_cli.perturbation.origins import batch_width, forecasters
from phoenix_cli.tensors.linear_algebra import principal_components
from phoenix_cli.wording import examples

MOST_GROUPS = 100
GROUP_WORDS = ("celltype", "fate", "annotation", "lineage", "cluster", "leiden", "louvain", "state")
CPU = torch.device("cpu")
DRAWN_CELLS = 5000
CHART_CELLS, CHART_GENES, CHART_COMPONENTS, ARROW_NEIGHBOURS = 2000, 1000, 20, 50
MOMENT = 0.05  # in lifetimes of a typical gene: a velocity is the mean over this long
SHIFT_LIFETIMES = 2.0
EMBEDDINGS = {"umap": "UMAP", "tsne": "t-SNE", "draw_graph_fa": "FA", "phate": "PHATE"}
PCA = "X_pca"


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
    fitted = model.preparation.times
    for name in obs.columns:
        if "time" in (key := column_key(name)) or key.startswith(("day", "hour", "stage", "age")):
            text = obs[name].astype(str).str.extract(r"(-?\d+\.?\d*(?:e-?\d+)?)", expand=False)
            times = pd.to_numeric(text).to_numpy(float)
            if len(fitted) > 1 and np.isin(times, fitted).mean() > 0.5:
                return times
    return None


def motion(fit: Forecaster, values: Tensor, arms: Sequence[Arm]) -> tuple[Tensor, Tensor]:
    """Return x as the model reads it in these cells, and dx/dt there."""
    moment, start = MOMENT / float(fit.field.rate.median().clamp(min=1e-3)), fit.read(values, arms)
    if fit.field.landscape is not None:  # a cell's offsets stand in for noise, which has no drift
        start = replace(start, offsets=None)
    # At time 0 a forecast repeats its start, noise and all.
    before, after = fit.follow(start, moment * np.array([1e-3, 1])).expression
    return before, (after - before) / (moment * (1 - 1e-3))


class Chart:
    """Carries a move in expression over to an embedding, by the places of the nearest cells."""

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
            arrows.append(
                (along @ points[near])[:, 0]
                / around.square().sum(1).amax(1, keepdim=True).clamp(min=1e-12)
            )
        return torch.cat(arrows).cpu().numpy()


def embeddings(cells: AnnotatedCells) -> dict[str, np.ndarray]:
    """Return the first two columns of each `obsm` entry that can be drawn, the usual ones first."""
    found = {
        name: np.asarray(points)[:, :2].astype(np.float32)
        for name, points in cells.obsm.items()
        if isinstance(points, np.ndarray | pd.DataFrame)
        and np.ndim(points) == 2
        and points.shape[1] >= 2
        and np.asarray(points).dtype.kind in "fi"
        and (name.startswith("X_") or points.shape[1] <= 3)
        and "velocity" not in name
        and np.isfinite(np.asarray(points)[:, :2]).all(1).mean() > 0.5
    }
    usual = [name for key in EMBEDDINGS for name in found if key in name.casefold()]
    return {name: found[name] for name in dict.fromkeys([*usual, *found])}


def arrow_table(
    model: Model,
    cells: AnnotatedCells,
    arm: Arm | Sequence[Arm],
    device: torch.device,
    embedding: str | None = None,
    intervention: Intervention | None = None,
) -> pd.DataFrame:
    """Return `x`, `y`, `dx`, `dy` and any `time` and `group`, for a few thousand of the cells.

    `arm` is all cells' or each one's. An arrow is a velocity or, with an `intervention`, leads from
    where the cell would go to where it then goes.
    """
    name, drawable = choose_embedding(cells, embedding), embeddings(cells)
    rows, chart = np.sort(some_cells(cells, DRAWN_CELLS)), Chart(model, cells, device)
    fit, parts = forecasters(model, device, members=False)[0], []
    for block in np.array_split(rows, -(-len(rows) // batch_width(fit))):
        values = states_on(model, cells, block, device)
        arms = [arm] * len(block) if isinstance(arm, Arm) else [arm[row] for row in block]
        if intervention is None:
            changes = motion(fit, values, arms)[1] / model.scaling.time_unit
        else:
            changes = _shift(fit, values, arms, intervention)
        parts.append((chart.components(values), chart.moves(changes)))
    components, moves = (torch.cat(part) for part in zip(*parts, strict=True))
    if name is None:
        points, arrows = (each[:, :2].cpu().numpy() for each in (components, moves))
    else:
        points, arrows = drawable[name][rows], chart.arrows(components, moves, drawable[name])
    table = pd.DataFrame(np.hstack([points, arrows]), columns=["x", "y", "dx", "dy"])
    if (times := sampling_times(model, cells.obs)) is not None:
        table["time"] = times[rows]
    if (groups := likely_groups(cells.obs)) is not None:
        codes, names = group_codes(cells.obs, groups)
        table["group"] = np.array([*names, "none"], object)[codes[rows]]
    table = table.dropna(subset=["x", "y"], ignore_index=True)
    key = (name or PCA).removeprefix("X_")
    table.attrs["embedding"] = EMBEDDINGS.get(key, "PC" if key == "pca" else key)
    return table


def choose_embedding(cells: AnnotatedCells, wanted: str | None) -> str | None:
    """Return a key of `obsm`, or None for principal components."""
    held = list(embeddings(cells))
    if wanted is None:
        return next(iter(held), None)
    key = wanted.casefold().removeprefix("x_")
    found = [name for name in held if name.casefold().removeprefix("x_") == key]
    if not found and key != "pca":
        choices = examples(dict.fromkeys([*held, "pca"]), 12)
        raise InputError(f"The cells have no embedding '{wanted}'. Choose from {choices}.")
    return next(iter(found), None)


def _shift(fit: Forecaster, values: Tensor, arms: list[Arm], intervention: Intervention) -> Tensor:
    start, count = fit.read(values, arms), len(arms)
    duration = SHIFT_LIFETIMES / float(fit.field.rate.median().clamp(min=1e-3))
    both = [Intervention()] * count + [intervention] * count
    path = fit.follow(start.take(np.tile(np.arange(count), 2)), np.array([duration]), both)
    return path.expression[0, :, count:] - path.expression[0, :, :count]
