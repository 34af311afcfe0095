"""Given cells' velocities and their shifts under a perturbation, as arrows on an embedding."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from phoenix_cli.dataset.alignment import AnnotatedCells
from phoenix_cli.errors import InputError
from phoenix_cli.experiment.arms import Arm
from phoenix_cli.fates import given_cells
from phoenix_cli.genes.names import column_key
from phoenix_cli.model import Model
from phoenix_cli.ode.forecaster import Forecaster, Intervention
from phoenix_cli.perturbation.origins import batch_width, forecasters
from phoenix_cli.wording import examples

GROUP_WORDS = ("celltype", "fate", "annotation", "lineage", "cluster", "leiden", "louvain", "state")
DRAWN_CELLS = 5000
MOMENT = 0.05  # in lifetimes of a typical gene: a velocity is the mean over this long
SHIFT_LIFETIMES = 2.0  # after which a perturbed cell is compared with its unperturbed self
EMBEDDINGS = {"umap": "UMAP", "tsne": "t-SNE", "draw_graph_fa": "FA", "phate": "PHATE"}
PCA = "X_pca"


def motion(fit: Forecaster, values: Tensor, arms: Sequence[Arm]) -> tuple[Tensor, Tensor]:
    """Return x as the model reads it in these cells, and dx/dt there."""
    moment, start = MOMENT / float(fit.field.rate.median().clamp(min=1e-3)), fit.read(values, arms)
    if fit.field.landscape is not None:  # a cell's offsets stand in for noise, which has no drift
        start = replace(start, offsets=None)
    # At time 0 a forecast repeats its start, noise and all.
    before, after = fit.follow(start, moment * np.array([1e-3, 1])).expression
    return before, (after - before) / (moment * (1 - 1e-3))


def _shift(fit: Forecaster, values: Tensor, arms: list[Arm], intervention: Intervention) -> Tensor:
    start, count = fit.read(values, arms), len(arms)
    duration = SHIFT_LIFETIMES / float(fit.field.rate.median().clamp(min=1e-3))
    both = [Intervention()] * count + [intervention] * count
    path = fit.follow(start.take(np.tile(np.arange(count), 2)), np.array([duration]), both)
    return path.expression[0, :, count:] - path.expression[0, :, :count]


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


def likely_groups(obs: pd.DataFrame) -> str | None:
    """Return the column that is named most like one of cell types."""
    usable = [name for name in obs.columns if 1 < obs[name].nunique() <= given_cells.MOST_GROUPS]
    return next((name for word in GROUP_WORDS for name in usable if word in column_key(name)), None)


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
    rows = np.sort(given_cells.some_cells(cells, DRAWN_CELLS))
    chart = given_cells.Chart(model, cells, device)
    fit, parts = forecasters(model, device, members=False)[0], []
    for block in np.array_split(rows, -(-len(rows) // batch_width(fit))):
        values = given_cells.states_on(model, cells, block, device)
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
    if (times := given_cells.sampling_times(model, cells.obs)) is not None:
        table["time"] = times[rows]
    if (groups := likely_groups(cells.obs)) is not None:
        codes, names = given_cells.group_codes(cells.obs, groups)
        table["group"] = np.array([*names, "none"], object)[codes[rows]]
    table = table.dropna(subset=["x", "y"], ignore_index=True)
    key = (name or PCA).removeprefix("X_")
    table.attrs["embedding"] = EMBEDDINGS.get(key, "PC" if key == "pca" else key)
    return table
