"""Score a model's forecasts of a time course, beside forecasts that need no model."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from phoenix_cli.analysis.correlation import correlation
from phoenix_cli.analysis.forecast import follow
from phoenix_cli.core.timecourse import TimeCourse
from phoenix_cli.model import Model


@dataclass(frozen=True)
class ForecastAccuracy:
    overall: pd.DataFrame  # measure, model, no_change, gene_mean
    per_gene: pd.DataFrame  # gene, then the same columns


def score_forecasts(model: Model, course: TimeCourse, device: torch.device) -> ForecastAccuracy:
    """Forecast each sample from the one before it (step) and from its series' first (whole)."""
    values, times, series = _followed(course)
    later = np.flatnonzero(np.diff(series) == 0) + 1
    origins = {"step": later - 1, "whole": series.searchsorted(series[later])}
    observed = values[:, later]
    means = model.scaling.means[:, None]
    starts = np.where(np.isnan(values), means, values)

    overall: dict[str, dict[str, float]] = defaultdict(dict)
    per_gene: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
    for horizon, origin in origins.items():
        forecasts = {
            "model": _forecast(model, starts, origin, times[later] - times[origin], device),
            "no_change": starts[:, origin],
            "gene_mean": np.broadcast_to(means, observed.shape),
        }
        for method, forecast in forecasts.items():
            for name, measure in {"mse": _mean_squared_error, "r2": _squared_correlation}.items():
                pooled = measure(forecast.ravel(), observed.ravel())
                overall[f"{horizon}_{name}"][method] = float(pooled)
                per_gene[f"{horizon}_{name}"][method] = measure(forecast, observed)
    gene_tables = [
        pd.DataFrame({"gene": model.genes, "measure": measure, **columns})
        for measure, columns in per_gene.items()
    ]
    return ForecastAccuracy(
        pd.DataFrame([{"measure": measure, **columns} for measure, columns in overall.items()]),
        pd.concat(gene_tables).sort_index(kind="stable").reset_index(drop=True),
    )


def _followed(course: TimeCourse) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return values, times and series. Replicates that do not follow each other are averaged."""
    if course.replication == "trajectories":
        return course.values, course.times, course.series
    means = pd.DataFrame(course.values.T).groupby(course.times).mean()
    return means.to_numpy().T, means.index.to_numpy(), np.zeros(len(means), dtype=np.int64)


def _forecast(
    model: Model, starts: np.ndarray, origins: np.ndarray, waits: np.ndarray, device: torch.device
) -> np.ndarray:
    """Follow column `origins[k]` for `waits[k]`. Starts with the same waits are solved together."""
    batches: dict[tuple[float, ...], list[np.ndarray]] = defaultdict(list)
    for columns in np.split(np.arange(len(origins)), np.flatnonzero(np.diff(origins)) + 1):
        batches[tuple(waits[columns])].append(columns)
    field = model.field.to(device)
    forecasts = np.empty((len(starts), len(origins)), dtype=np.float32)
    for times, batch in batches.items():
        columns = np.array(batch)  # starts x times
        solved = follow(field, model.scaling, starts[:, origins[columns[:, 0]]], times)
        forecasts[:, columns.ravel()] = solved
    return forecasts


def _mean_squared_error(forecast: np.ndarray, observed: np.ndarray) -> np.ndarray:
    known = (~np.isnan(observed)).sum(-1)
    squares = np.nansum((forecast - observed) ** 2, axis=-1, dtype=np.float64)
    return squares / np.where(known, known, np.nan)


def _squared_correlation(forecast: np.ndarray, observed: np.ndarray) -> np.ndarray:
    return correlation(forecast, observed) ** 2
