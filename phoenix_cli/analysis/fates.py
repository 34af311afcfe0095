"""Where the earliest cells end up, among groups of cells, with and without perturbations."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from phoenix_cli.analysis.fits import batch_width, forecasters
from phoenix_cli.core.solver import EqualSteps
from phoenix_cli.data.aligning import AnnotatedCells
from phoenix_cli.data.genes.names import column_key
from phoenix_cli.data.wording import examples
from phoenix_cli.design.arms import Arm
from phoenix_cli.dynamics.forecaster import Forecaster, Intervention, Start
from phoenix_cli.errors import InputError
from phoenix_cli.model import Model
from phoenix_cli.progress import Progress, no_progress

STARTS = 256  # shared among the fits
REFERENCE_CELLS, EARLIEST_SHARE = 6000, 0.1
MOST_GROUPS = 100
GROWTH_STEPS = 3
LEAST_CELLS = 0.5  # of the given ones, for a metacell to stand for their groups
GROUP_WORDS = ("celltype", "fate", "annotation", "lineage", "cluster", "leiden", "louvain", "state")
CPU = torch.device("cpu")


@dataclass(frozen=True)
class Fates:
    groups: list[str]
    shares: np.ndarray  # fits x (unperturbed, then each intervention) x groups
    starts: int
    duration: float  # in the user's unit


def fate_shares(
    model: Model,
    cells: AnnotatedCells,
    column: str,
    arm: Arm,
    interventions: Sequence[Intervention],
    labels: Sequence[str],
    duration: float | None = None,
    device: torch.device = CPU,
    progress: Progress = no_progress,
) -> pd.DataFrame:
    """Return `regulator`, `group`, `share`, `change`, and the change's `lower` and `upper` ends."""
    fates = follow_fates(model, cells, column, arm, interventions, duration, device, progress)
    return share_table(fates, labels)


def share_table(fates: Fates, labels: Sequence[str]) -> pd.DataFrame:
    shares, plain = fates.shares[:, 1:], fates.shares[:, :1]
    change, lower, upper = with_interval(shares - plain)
    usual = plain.mean(0)
    columns = {
        "share": shares.mean(0),
        "change": change,
        "lower": np.maximum(lower, -usual),
        "upper": np.minimum(upper, 1 - usual),
    }
    return pd.DataFrame(
        {"regulator": np.repeat(labels, len(fates.groups)), "group": fates.groups * len(labels)}
        | {name: values.ravel().round(4) + 0.0 for name, values in columns.items()}
    )


def with_interval(estimates: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean over the fits, and how far they disagree: two standard deviations each way.

    A fate turns on a few edges, so one fit is often all or nothing, and their mean is steadier.
    """
    mean = estimates.mean(0)
    width = 2 * estimates.std(0, ddof=1) if len(estimates) > 1 else np.full_like(mean, np.nan)
    return mean, mean - width, mean + width


def follow_fates(
    model: Model,
    cells: AnnotatedCells,
    column: str,
    arm: Arm,
    interventions: Sequence[Intervention],
    duration: float | None,
    device: torch.device,
    progress: Progress = no_progress,
) -> Fates:
    """By default cells are followed to the last fitted time. Shares are after growth."""
    if model.dynamics.field.landscape is None:
        raise InputError(
            "Fates need a model that was fitted on single cells, without --bins. This one has "
            "only the mean course of its samples."
        )
    codes, groups = group_codes(cells.obs, column)
    fits, known = forecasters(model, device), some_cells(cells, REFERENCE_CELLS, codes >= 0)
    reference = states_on(model, cells, known, device)
    members = torch.nn.functional.one_hot(torch.from_numpy(codes[known])).to(reference)
    members = torch.nn.functional.pad(members, (0, len(groups) - members.shape[1]))
    earliest, elapsed = _earliest(model, cells, fits[0])
    duration = max(model.time_span - elapsed, 0) if duration is None else duration
    every, each = [Intervention(), *interventions], max(STARTS // len(fits), STARTS // 4)
    shares = np.zeros((len(fits), len(every), len(groups)))
    for number, fit in enumerate(fits):
        rows = np.unique(np.resize(np.roll(earliest, -number * each), each))
        start = fit.read(states_on(model, cells, rows, device), [arm] * len(rows))
        sorter, length = _Sorter(fit, reference, members), max(1, batch_width(fit) // len(rows))
        for first in range(0, len(every), length):
            batch = every[first : first + length]
            ends = sorter.follow(start, batch, duration / model.scaling.time_unit)
            shares[number, first : first + length] = ends.cpu().numpy()
            progress(
                "Following cells", number * len(every) + first + len(batch), shares[..., 0].size
            )
    return Fates(groups, shares, min(len(earliest), each * len(fits)), duration)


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


def _earliest(model: Model, cells: AnnotatedCells, fit: Forecaster) -> tuple[np.ndarray, float]:
    """Return the cells of the first time, and how long after the fit's first time that is.

    Without times, they are the cells that the model takes for the youngest.
    """
    if (times := sampling_times(model, cells.obs)) is not None:
        first = min(series.times[0] for series in model.preparation.design)
        earliest = np.nanmin(times)
        return some_cells(cells, 2 * STARTS, times == earliest), float(earliest - first)
    assert fit.field.landscape is not None
    rows = some_cells(cells, REFERENCE_CELLS)
    ages = fit.field.landscape.read(states_on(model, cells, rows, fit.device))[2].cpu().numpy()
    young = ages <= np.quantile(ages, EARLIEST_SHARE)
    return rows[young], float(ages[young].mean() * model.scaling.time_unit)


class _Sorter:
    """A forecast cell belongs to the groups of the given cells in its nearest metacells."""

    def __init__(self, fit: Forecaster, reference: Tensor, members: Tensor) -> None:
        assert fit.field.landscape is not None
        self.fit, self.landscape = fit, fit.field.landscape
        metacells, projection = self.landscape.metacells, self.landscape.projection
        counts = metacells.memberships(projection @ reference) @ members
        used = counts.sum(1) >= min(LEAST_CELLS, counts.sum(1).max())
        self.groups = counts[used] / counts[used].sum(1, keepdim=True)
        self.places = (projection @ metacells.states)[:, used].T

    def follow(self, start: Start, interventions: list[Intervention], duration: float) -> Tensor:
        """Return interventions x groups."""
        count, landscape = len(start.arms), self.landscape
        steady = not np.isfinite(duration)
        times = np.array([duration]) if steady else np.linspace(0, duration, GROWTH_STEPS + 1)[1:]
        path = self.fit.follow(
            start.take(np.tile(np.arange(count), len(interventions))),
            times,
            [each for each in interventions for _ in range(count)],
            keep_states=True,
            solver=EqualSteps(),
        )
        places = landscape.projection @ path.states[:, : self.fit.genes]
        regions = map(landscape.regions, places, path.activities)
        growth = torch.stack([landscape.growth @ each for each in regions])
        grown = (growth.sum(0) - growth[-1] / 2) * (0 if steady else duration / GROWTH_STEPS)
        nearness = self.places @ places[-1] - self.places.square().sum(1, keepdim=True) / 2
        groups = (nearness.softmax(0).T @ self.groups).unflatten(0, (-1, count))
        return (grown.view(-1, 1, count).softmax(2) @ groups)[:, 0]
