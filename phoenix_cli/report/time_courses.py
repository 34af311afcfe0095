"""Every gene's data and fitted course in every arm, from the samples that a report draws."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
import torch

from phoenix_cli.arms.choice import arm_label
from phoenix_cli.arms.controls import evident_pairs
from phoenix_cli.arms.names import arm_labels
from phoenix_cli.arms.of_samples import samples_in_model
from phoenix_cli.dataset.alignment import AlignedData
from phoenix_cli.experiment.arms import Arm, Grouping
from phoenix_cli.experiment.table import Experiment
from phoenix_cli.expression.transform import CENTRE
from phoenix_cli.model import Model
from phoenix_cli.ode.forecaster import Forecaster, forecast_samples
from phoenix_cli.perturbation.origins import Origins
from phoenix_cli.report.answers import scores_cells
from phoenix_cli.result_columns import sheet_times
from phoenix_cli.tensors.device import evenly_spaced

EXPRESSION_VALUES = 3_600_000  # that the page has room for
POINTS_PER_LINE = 30
MOST_CULTURES = 6
DRAWN_STARTS = 48
FIRST_SHARE = 0.02  # of a pseudotime, which has no first time that many cells share

Dots = Literal["samples", "means", "cells", "none"]


@dataclass(frozen=True)
class ExpressionCourses:
    """Every gene's data and fit, on the fitted scale. A track is an arm or, at times, a culture."""

    tracks: list[str]
    dots: Dots
    points: pd.DataFrame  # track (-1: none of them), time, name; of samples, also batch
    measured: np.ndarray  # genes x points
    fit: pd.DataFrame  # track, time, sampled
    fitted: np.ndarray  # genes x rows of `fit`
    cultures: int  # if the tracks are cultures, how many there are in all


@dataclass(frozen=True)
class DrawnSamples:
    data: AlignedData
    grouping: Grouping
    values: np.ndarray  # genes x samples, transformed; of cells, the means of bins

    @classmethod
    def of(cls, model: Model, data: AlignedData) -> "DrawnSamples | None":
        """Cells that only their velocities order have no course to draw."""
        if np.isnan(data.experiment.times).any():
            return None
        return cls(data, *samples_in_model(model, data))

    @property
    def labels(self) -> pd.DataFrame:
        """Each column's `name` and `batch`, as far as it is one of the experiment's samples."""
        experiment, count = self.data.experiment, self.values.shape[1]
        if self.data.cells is None and len(experiment.samples) == count:
            return pd.DataFrame({"name": experiment.samples, "batch": experiment.batch})
        return pd.DataFrame({"name": ["Sample"] * count})

    def earliest(self, model: Model, arm: Arm) -> Origins:
        """Some of an arm's first samples or cells; or of all, if it has none at the first time."""
        cells, experiment = self.data.cells, self.data.experiment
        if cells is None:
            times, arms = self.grouping.times, [self.grouping.arms[n] for n in self.grouping.arm]
        else:
            times, arms = experiment.times, arms_of(model, experiment, model.arms[0])
        rows = np.flatnonzero(times <= np.quantile(times, FIRST_SHARE, method="lower"))
        rows = np.array([row for row in rows if arms[row] == arm] or rows)
        rows = evenly_spaced(rows, DRAWN_STARTS)
        values = self.values[:, rows] if cells is None else cells.values(rows)
        return Origins([arm] * len(rows), _states_of(model, values))


@dataclass(frozen=True)
class _Track:
    name: str
    arm: Arm
    times: np.ndarray  # at which it was sampled, in the model's time
    origin: int = -1  # the sample that its forecast starts from, or -1 for the fitted start


def ordered_arms(model: Model, others: Iterable[Arm] = ()) -> dict[Arm, str]:
    """Name the arms in the page's order: controls, the other unperturbed, mutants, new ones."""
    named = dict(zip(model.arms, arm_labels(model), strict=True))
    controls = {model.arms[n] for _, n in evident_pairs(model) if n is not None}
    ordered = sorted(
        named, key=lambda a: (bool(a.perturbations), a not in controls, a.schedule, named[a])
    )
    new = {arm: arm_label(model, arm) for arm in others if arm not in named}
    return {arm: named[arm] for arm in ordered} | new


def gather_courses(
    model: Model, fit: Forecaster, samples: DrawnSamples | None
) -> ExpressionCourses:
    arms = ordered_arms(model, samples.grouping.arms if samples else ())
    dots: Dots
    cultures = 0
    if samples is None:
        points, measured = _stored_means(model, list(arms))
        dots = "none" if points.empty else "cells" if scores_cells(model) else "means"
    else:
        grouping, dots = samples.grouping, "samples" if samples.data.cells is None else "cells"
        track = np.array([list(arms).index(arm) for arm in grouping.arms])[grouping.arm]
        points = samples.labels.assign(track=track, time=grouping.times)
        measured = samples.values
    tracks = [
        _Track(name, arm, np.union1d(_sampled(model, arm), points["time"][points["track"] == n]))
        for n, (arm, name) in enumerate(arms.items())
    ]
    if samples is not None and dots == "samples" and _start_apart(samples):
        tracks, track, cultures = _cultures(samples, arms)
        points = points[["time", "name"]].assign(track=track)
    elif (samples and dots == "cells") or measured.size > EXPRESSION_VALUES * 2 // 3:
        points, measured = _group_means(points, measured)
        dots = "cells" if dots == "cells" else "means"
    grid = _grid(tracks, EXPRESSION_VALUES // len(model.genes) - len(points))
    fitted = _forecasts(model, fit, samples, tracks, grid)
    grid = grid[: fitted.shape[1]]
    grid = grid.assign(time=sheet_times(model, grid["time"].to_numpy(float)))
    points = points.assign(time=sheet_times(model, points["time"].to_numpy(float)))
    names = [each.name for each in tracks]
    return ExpressionCourses(names, dots, points, measured, grid, fitted, cultures)


def starts_from_data(model: Model) -> bool:
    """One fitted start follows one branch only, so cells are forecast from many."""
    return scores_cells(model) or model.dynamics.starts is None


def _sampled(model: Model, arm: Arm) -> np.ndarray:
    if arm not in model.arms:
        return np.zeros(0)
    if model.profiles is not None:
        return model.profiles.times[model.profiles.groups_of(model.arms.index(arm))]
    return np.array([0.0, model.time_span / model.scaling.time_unit])


def _stored_means(model: Model, arms: list[Arm]) -> tuple[pd.DataFrame, np.ndarray]:
    """The model holds no single sample, so a time without replicates gets no dot."""
    profiles, rows = model.profiles, []
    means = np.zeros((len(model.genes), 0), np.float32)
    if profiles is not None:
        known = np.zeros(len(profiles.times), bool)
        if profiles.populations is not None:
            means, known = profiles.populations, ~known
        elif profiles.genes is not None:
            means, known = profiles.genes.means, profiles.sizes > 1
        rows = [
            (track, profiles.times[group], "Mean", group)
            for track, arm in enumerate(arms)
            for group in profiles.groups_of(model.arms.index(arm))
            if known[group]
        ]
    points = pd.DataFrame(rows, columns=["track", "time", "name", "group"])
    points = points.astype({"track": int, "time": float})
    return points.drop(columns="group"), means[:, points["group"].to_numpy(int)]


def _group_means(points: pd.DataFrame, values: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
    means = pd.DataFrame(values.T).groupby([points["track"], points["time"]]).mean()
    return means.index.to_frame(index=False).assign(name="Mean"), means.to_numpy().T


def _start_apart(samples: DrawnSamples) -> bool:
    """Whether cultures start so far apart that no one course describes them.

    Noise alone also parts them, but a gene's deviation then says little about its next one.
    """
    grouping = samples.grouping
    seconds = np.flatnonzero((grouping.previous >= 0) & (grouping.previous == grouping.roots))
    if len(set(grouping.roots[seconds])) <= MOST_CULTURES:
        return False
    values = pd.DataFrame(samples.values.T)
    deviations = np.nan_to_num(values - values.groupby(grouping.groups).transform("mean"))
    lasting = np.mean(deviations[seconds] * deviations[grouping.previous[seconds]])
    return bool(lasting > values.var().mean() / 4)


def _cultures(samples: DrawnSamples, arms: dict[Arm, str]) -> tuple[list[_Track], np.ndarray, int]:
    """Return a few cultures as tracks, from each arm in turn; each sample's track; their total."""
    grouping, names = samples.grouping, samples.labels["name"]
    series = pd.DataFrame({"series": grouping.series, "arm": grouping.arm, "root": grouping.roots})
    series = series[grouping.previous >= 0].drop_duplicates("series")
    turns = np.argsort(series.groupby("arm").cumcount().to_numpy(), kind="stable")
    tracks: list[_Track] = []
    numbers = np.full(len(names), -1)
    for number, arm, root in series.to_numpy()[turns[:MOST_CULTURES]]:
        rows = np.union1d(np.flatnonzero(grouping.series == number), root)
        numbers[rows] = len(tracks)
        start = f"from {names[root]}"
        name = f"{arms[grouping.arms[arm]]}, {start}" if len(arms) > 1 else start
        tracks.append(_Track(name, grouping.arms[arm], np.unique(grouping.times[rows]), root))
    return tracks, numbers, len(series)


def _grid(tracks: list[_Track], room: int) -> pd.DataFrame:
    """Return the sampled times and, as far as there is `room`, times between them."""
    finest = max(1, room // max(1, sum(len(each.times) for each in tracks)))
    parts = []
    for number, track in enumerate(tracks):
        finite = track.times[np.isfinite(track.times)]
        steps = max(len(finite) - 1, 0)
        pieces = min(finest, -(-POINTS_PER_LINE // max(steps, 1)))
        places = np.linspace(0, steps, min(steps * pieces, 2 * POINTS_PER_LINE) + 1)
        line = np.interp(places, np.arange(len(finite)), finite) if len(finite) else finite
        times = np.append(line, track.times[len(finite) :])
        sampled = np.isin(times, track.times)
        parts.append(pd.DataFrame({"track": number, "time": times, "sampled": sampled}))
    return pd.concat(parts, ignore_index=True)


def _forecasts(
    model: Model,
    fit: Forecaster,
    samples: DrawnSamples | None,
    tracks: list[_Track],
    grid: pd.DataFrame,
) -> np.ndarray:
    """Return transformed values as genes x rows of `grid`, or none if there is no start."""
    origins = np.array([each.origin for each in tracks])[grid["track"]]
    if origins.max() < 0 and starts_from_data(model):
        if samples is None:
            return np.zeros((len(model.genes), 0), np.float32)
        paths = [
            _mean_path(model, fit, samples, track.arm, grid["time"][grid["track"] == number])
            for number, track in enumerate(tracks)
        ]
        return np.hstack(paths)
    states = np.zeros((len(model.genes), 0))
    waits = grid["time"].to_numpy(float)
    if samples is not None and origins.max() >= 0:
        states, waits = _states_of(model, samples.values), waits - samples.grouping.times[origins]
    values = torch.tensor(states, dtype=torch.float32, device=fit.device)
    arms = [tracks[number].arm for number in grid["track"]]
    forecasts = forecast_samples(fit, values, arms, origins, waits)
    return model.scaling.from_state(forecasts.cpu().numpy())


def _mean_path(
    model: Model, fit: Forecaster, samples: DrawnSamples, arm: Arm, times: pd.Series
) -> np.ndarray:
    """Average forecasts from the earliest samples on the user's scale, as bins of cells are."""
    transform, waits = model.preparation.transform, times.to_numpy() - samples.grouping.times.min()
    start = samples.earliest(model, arm).start(fit)
    path = fit.follow(start, waits.clip(min=0)).expression
    means = [transform.invert(model.scaling.from_state(x.cpu().numpy())).mean(axis=1) for x in path]
    return transform.apply(np.column_stack(means))


def _states_of(model: Model, values: np.ndarray) -> np.ndarray:
    """Return x, with the gene's mean where a value is missing."""
    return np.nan_to_num(model.scaling.to_state(values), nan=CENTRE)


def arms_of(model: Model, experiment: Experiment, otherwise: Arm) -> list[Arm]:
    """Return each cell's arm in the model, by its condition, perturbations and last doses."""
    known = {
        (model.conditions[arm.condition], arm.perturbations, arm.schedule[-1][1]): arm
        for arm in model.arms
    }
    _, firsts, kinds = np.unique(experiment.arm, return_index=True, return_inverse=True)
    keys = [
        (
            experiment.conditions[experiment.serves[row].argmax()].name,
            experiment.perturbations[experiment.perturbation[row]],
            tuple(experiment.inputs[row].tolist()),
        )
        for row in firsts
    ]
    arms = [known.get(key, otherwise) for key in keys]
    return [arms[kind] for kind in kinds]
