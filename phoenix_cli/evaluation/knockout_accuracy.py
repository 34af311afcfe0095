"""Score predicted changes against measured ones, beside predictions that need no model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from phoenix_cli.evaluation.measures import correlation, mean_squared_error
from phoenix_cli.model import Model
from phoenix_cli.perturbation.manipulations import Manipulation
from phoenix_cli.validation.baselines import prior_changes


@dataclass(frozen=True)
class KnockoutAccuracy:
    overall: pd.DataFrame  # measure, model, no_change, others_mean, prior
    per_knockout: pd.DataFrame  # regulator, then the same columns


def score_knockouts(
    model: Model,
    names: Sequence[str],
    manipulations: Sequence[Manipulation],
    predicted: np.ndarray,
    measured: np.ndarray,
) -> KnockoutAccuracy:
    """Both are manipulations x genes, on the fitted scale. The perturbed genes are left out."""
    measured = measured.astype(np.float64)
    for row, manipulation in zip(measured, manipulations, strict=True):
        row[[p.regulator for p in manipulation.perturbations if p.regulator < len(row)]] = np.nan
    known, filled = ~np.isnan(measured), np.nan_to_num(measured)
    others = (filled.sum(axis=0) - filled) / np.maximum(known.sum(axis=0) - known, 1)
    predictions = {
        "model": predicted,
        "no_change": np.zeros_like(measured),
        "others_mean": others if len(measured) > 1 else None,
        "prior": _by_prior(model, manipulations, filled, known),
    }
    tables = []
    for name, measure in {"r": _correlation_or_zero, "mse": mean_squared_error}.items():
        columns = {
            method: np.nan if each is None else measure(each, measured)
            for method, each in predictions.items()
        }
        tables.append(pd.DataFrame({"regulator": names, "measure": name, **columns}))
    rows = pd.concat(tables).sort_index(kind="stable", ignore_index=True)
    overall = rows.groupby("measure", sort=False).mean(numeric_only=True).reset_index()
    return KnockoutAccuracy(overall, rows)


def _correlation_or_zero(predicted: np.ndarray, measured: np.ndarray) -> np.ndarray:
    return np.nan_to_num(correlation(predicted, measured))


def _by_prior(
    model: Model, manipulations: Sequence[Manipulation], measured: np.ndarray, known: np.ndarray
) -> np.ndarray | None:
    """Listed targets follow their regulator, by as much as they do in the other perturbations."""
    if (prior := model.prior) is None:
        return None
    genes = len(model.genes)
    pattern = np.stack([prior_changes(prior, each.perturbations, genes) for each in manipulations])
    matches, sizes = (pattern * measured).sum(axis=1), (pattern**2 * known).sum(axis=1)
    scales = (matches.sum() - matches) / np.maximum(sizes.sum() - sizes, 1e-12)
    # Never 0 or less, which would erase or reverse the prior's own direction.
    return pattern * np.maximum(scales, 1e-6)[:, None]
