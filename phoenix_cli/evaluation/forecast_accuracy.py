"""Score a model's forecasts of an experiment, beside forecasts that need no regulation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from phoenix_cli.errors import InputError
from phoenix_cli.evaluation.measures import correlation, mean_squared_error
from phoenix_cli.experiment.arms import Arm, Grouping, number_rows
from phoenix_cli.model import Model
from phoenix_cli.ode.forecaster import Forecaster, forecast_samples


@dataclass(frozen=True)
class ForecastAccuracy:
    overall: pd.DataFrame  # measure, model, no_change, gene_mean, time_mean
    per_gene: pd.DataFrame  # gene, then the same columns


@dataclass(frozen=True)
class Followed:
    """Samples, with unpaired replicates averaged, and which of them comes before each."""

    values: np.ndarray  # genes x samples, transformed
    arms: Sequence[Arm]  # in the model's terms
    times: np.ndarray  # since the training experiment began, in model time
    previous: np.ndarray  # -1 for none
    from_fitted_start: np.ndarray  # an end point, which has no earlier sample to start from


def followed(values: np.ndarray, grouping: Grouping) -> Followed:
    """Unpaired samples follow their arm's latest earlier ones, or else an unperturbed start."""
    alone = ~grouping.followed
    units = number_rows(alone, np.where(alone, grouping.groups, np.arange(len(alone))))
    firsts = np.unique(units, return_index=True)[1]
    times, arm, shared = grouping.times[firsts], grouping.arm[firsts], grouping.shared[firsts]
    previous = np.append(units, -1)[grouping.previous[firsts]]
    plain = ~grouping.perturbed[firsts]
    conditions = np.array([each.condition for each in grouping.arms])[arm]
    for unit in np.flatnonzero(previous < 0):
        earlier = alone[firsts] & (times < times[unit])
        start = plain & (times == times.min()) & (shared | (conditions == conditions[unit]))
        for found in (earlier & (arm == arm[unit]), earlier & start):
            if found.any() and previous[unit] < 0:
                previous[unit] = np.flatnonzero(found)[times[found].argmax()]
    means = pd.DataFrame(values.T).groupby(units).mean().to_numpy().T
    ends = (previous < 0) & alone[firsts] & ((times > times.min()) | np.isinf(times))
    return Followed(means, [grouping.arms[n] for n in arm], times, previous, ends)


def score_forecasts(model: Model, series: Followed, device: torch.device) -> ForecastAccuracy:
    """Forecast each sample from the one before it (step) and from its series' first (whole)."""
    scaling, fit = model.scaling, Forecaster(model.dynamics, model.arms, model.regulators, device)
    has_start = model.dynamics.starts is not None
    later = np.flatnonzero((series.previous >= 0) | (series.from_fitted_start & has_start))
    if not len(later):
        raise InputError("No sample has an earlier one of its series, so none can be forecast.")
    roots = series.previous[later]
    while (further := (roots >= 0) & (series.previous[roots] >= 0)).any():
        roots = np.where(further, series.previous[roots], roots)
    observed, arms = series.values[:, later], [series.arms[sample] for sample in later.tolist()]
    means = scaling.means[:, None]
    starts = np.where(np.isnan(series.values), means, series.values)
    states = torch.tensor(scaling.to_state(starts), dtype=torch.float32, device=device)
    fitted = scaling.from_state(fit.fitted(arms).given.cpu().numpy()) if has_start else means
    usual = _time_means(model, arms, series.times[later])

    rows, gene_tables = [], []
    for horizon, origins in {"step": series.previous[later], "whole": roots}.items():
        waits = series.times[later] - np.where(origins < 0, 0, series.times[origins])
        solved = forecast_samples(fit, states, arms, origins, waits)
        forecasts = {
            "model": scaling.from_state(solved.cpu().numpy()),
            "no_change": np.where(origins < 0, fitted, starts[:, origins]),
            "gene_mean": np.broadcast_to(means, observed.shape),
            "time_mean": usual,
        }
        for name, measure in {"mse": mean_squared_error, "r2": _squared_correlation}.items():
            label = f"{horizon}_{name}"
            pooled = {by: measure(each.ravel(), observed.ravel()) for by, each in forecasts.items()}
            by_gene = {by: measure(each, observed) for by, each in forecasts.items()}
            rows.append({"measure": label, **pooled})
            gene_tables.append(pd.DataFrame({"gene": model.genes, "measure": label, **by_gene}))
    overall = pd.DataFrame(rows)
    per_gene = pd.concat(gene_tables).sort_index(kind="stable", ignore_index=True)
    if model.preparation.end_points:  # there is no earlier state that could have stayed
        overall["no_change"] = per_gene["no_change"] = np.nan
    return ForecastAccuracy(overall, per_gene)


def _time_means(model: Model, arms: Sequence[Arm], times: np.ndarray) -> np.ndarray:
    """Return the training replicates' mean, straight between their times.

    It is all NaN unless every sample has one, since it would otherwise be scored on fewer samples.
    """
    profiles, result = model.profiles, np.full((len(model.genes), len(arms)), np.nan, np.float32)
    if profiles is None or profiles.genes is None or not set(arms) <= set(model.arms):
        return result
    means = profiles.genes.means
    for arm in set(arms):
        groups = profiles.groups_of(model.arms.index(arm))
        groups = groups[~np.isnan(means[:, groups]).all(axis=0)]
        if not len(groups):
            return np.full_like(result, np.nan)
        columns = np.array([each == arm for each in arms])
        grid, wanted = (np.nan_to_num(t, posinf=1e12) for t in (profiles.times[groups], times))
        places = np.interp(wanted[columns], grid, np.arange(len(groups)))
        below, above = (means[:, groups[end(places).astype(int)]] for end in (np.floor, np.ceil))
        result[:, columns] = below + (places % 1) * (above - below)
    return result


def _squared_correlation(forecast: np.ndarray, observed: np.ndarray) -> np.ndarray:
    return correlation(forecast, observed) ** 2
