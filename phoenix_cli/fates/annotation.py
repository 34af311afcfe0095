"""Each cell's velocity and regulator activities, and what scVelo and CellRank need beside them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from scipy.spatial import cKDTree

from phoenix_cli.activities.table import SampleReader
from phoenix_cli.dataset.alignment import AnnotatedCells
from phoenix_cli.errors import InputError
from phoenix_cli.experiment.arms import Arm
from phoenix_cli.expression.sparse_cells import count_slopes
from phoenix_cli.fates.fate_map import TERMINAL_NEEDS_GROUPS, FateMap, has_direction, map_fates
from phoenix_cli.fates.given_cells import Chart, states_on
from phoenix_cli.fates.velocity import PCA, embeddings, likely_groups, motion
from phoenix_cli.model import Model
from phoenix_cli.perturbation.origins import batch_width, forecasters
from phoenix_cli.progress import Progress

VELOCITY, ACTIVITY = "phoenix_velocity", "phoenix_activity"
PSEUDOTIME_KEY, FATES = "phoenix_pseudotime", "phoenix_fates"
GRAPH_NEIGHBOURS, NEIGHBOUR_AXES = 30, 10
NEIGHBOUR_SLACK = 2.0  # a neighbour may be this much farther, which keeps the search near linear


class Annotation:
    """Read `velocities` to its end before anything else."""

    def __init__(
        self, model: Model, cells: AnnotatedCells, arms: Sequence[Arm], device: torch.device
    ) -> None:
        self.model, self.cells, self.arms, self.device = model, cells, arms, device
        self.chart, count = Chart(model, cells, device), len(cells.samples)
        self.activities = np.empty((count, len(model.regulators)), np.float32)
        self.components = torch.empty(count, self.chart.axes.shape[1], device=device)
        self.moves = torch.empty_like(self.components)
        self.pseudotimes = None if model.dynamics.field.landscape is None else np.empty(count)

    def velocities(self, progress: Progress) -> Iterator[np.ndarray]:
        """Yield cells x the model's genes, in normalised counts per unit of the user's time."""
        model, scaling, count = self.model, self.model.scaling, len(self.arms)
        fit = forecasters(model, self.device, members=False)[0]
        read = SampleReader(model, self.device)
        for first in range(0, count, length := batch_width(fit)):
            rows = slice(first, min(first + length, count))
            values = states_on(model, self.cells, rows, self.device)
            states, speeds = motion(fit, values, self.arms[rows])
            self.activities[rows] = read(scaling.from_state(values.cpu().numpy())).T
            if self.pseudotimes is not None and fit.field.landscape is not None:
                ages = fit.field.landscape.read(values)[2].cpu().numpy()
                self.pseudotimes[rows] = model.preparation.first_time + ages * scaling.time_unit
            self.components[rows] = self.chart.components(values)
            self.moves[rows] = self.chart.moves(speeds) / scaling.time_unit
            slopes = count_slopes(states.cpu().numpy(), scaling, model.preparation.transform)
            yield np.ascontiguousarray((speeds.cpu().numpy() * slopes).T, np.float32)
            progress("Annotating", rows.stop, count)

    def obsm(self, names: pd.Index, fates: FateMap | None) -> dict[str, Any]:
        """Activities, fates, arrows on each embedding, and components if there are none."""
        found: dict[str, Any] = {}
        found[ACTIVITY] = _frame(self.activities, names, self.model.regulator_names)
        if fates is not None:
            probabilities = fates.probabilities(self.components.cpu().numpy())
            found[FATES] = _frame(probabilities, names, list(compress(fates.groups, fates.may_end)))
        for name, points in embeddings(self.cells).items():
            arrows = self.chart.arrows(self.components, self.moves, points)
            found[f"{VELOCITY}_{name.removeprefix('X_')}"] = arrows
        if PCA not in self.cells.obsm:
            found[PCA] = self.components.cpu().numpy()
            found[f"{VELOCITY}_pca"] = self.moves.cpu().numpy()
        return found

    def neighbours(self) -> dict[str, Any]:
        """Return a graph of nearest cells as scanpy keeps it, by each element's place."""
        points = self.components[:, :NEIGHBOUR_AXES].cpu().numpy()
        size, count = len(points), min(GRAPH_NEIGHBOURS, len(points))
        slack = NEIGHBOUR_SLACK * (size > 10_000)
        lengths, near = cKDTree(points).query(points, range(1, count + 1), eps=slack)
        lengths = lengths[:, 1:].astype(np.float32) + 1e-9  # the nearest is the cell itself
        places = near[:, 1:].ravel(), np.arange(size + 1) * (count - 1)
        distances, weights = (
            sparse.csr_matrix((values.ravel(), *places), (size, size)).sorted_indices()
            for values in (lengths, np.exp(-np.square(lengths / lengths[:, -1:])))
        )
        settings = {"n_neighbors": count, "method": "gauss", "metric": "euclidean"}
        keys = {"connectivities_key": "connectivities", "distances_key": "distances"}
        return {
            "obsp/distances": distances,
            "obsp/connectivities": weights.maximum(weights.T),
            "uns/neighbors": keys | {"params": settings},
        }


def _frame(values: np.ndarray, cells: pd.Index, columns: Sequence[str]) -> pd.DataFrame:
    """In HDF5 a slash would begin a group, which anndata refuses."""
    return pd.DataFrame(values, cells, [name.replace("/", "|") for name in columns])


def commonest_fates(
    annotation: Annotation, groups: str | None, terminal: str | Sequence[str] | None
) -> FateMap | None:
    """Of the commonest arm, an unperturbed one if possible. Unasked, only where they exist."""
    model, cells = annotation.model, annotation.cells
    column = groups or likely_groups(cells.obs)
    if terminal is not None and column is None:
        raise InputError(TERMINAL_NEEDS_GROUPS)
    if column is None or not (groups or terminal or has_direction(model, cells)):
        return None
    sizes = Counter(annotation.arms)
    arm = max(sizes, key=lambda each: (not each.perturbations, sizes[each]))
    return map_fates(model, cells, column, arm, terminal, None, annotation.device, annotation.chart)
