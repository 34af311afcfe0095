"""Set a field's held-out forecasts beside those that need no regulation."""

import numpy as np
import torch
from scipy.special import stdtr
from torch import Tensor

from phoenix_cli.core.parameters import Parameters
from phoenix_cli.core.series import Series, roll_out
from phoenix_cli.model import Validation

# 5% shared between the two kinds of field that the same samples chose between.
SIGNIFICANCE = 0.025
LEAST_GAIN = 0.02


@torch.no_grad()
def step_errors(parameters: Parameters, series: Series) -> Tensor:
    """Return the squared one-interval errors, genes x intervals, 0 where nothing was observed."""
    forecasts, samples = next(
        roll_out(parameters.field(), series, series.starts, 1, 4 * parameters.fineness)
    )
    return series.misses(forecasts, samples).square()


def observed_share(series: Series) -> Tensor:
    """Return, per gene, the share of the forecast samples in which it was observed."""
    ends = series.starts + 1
    return series.masked(torch.ones_like(series.at(ends)), ends).mean(1)


def gene_errors(parameters: Parameters, series: Series) -> np.ndarray:
    """Return each gene's one-interval mean squared error; the average where it was never observed."""
    errors = step_errors(parameters, series).mean(1) / observed_share(series)
    return errors.nan_to_num(float(errors.nanmean().nan_to_num())).cpu().numpy()


def validate(
    fitted: Parameters,
    decay: Parameters,
    held_out: Series,
    *,
    spread: float,
    description: str,
) -> Validation:
    """`decay` comes from the training samples."""
    starts = held_out.starts
    errors = [
        step_errors(fitted, held_out),
        held_out.misses(held_out.at(starts), starts + 1).square(),
        held_out.misses(decay.values["level"][:, None], starts + 1).square(),
        step_errors(decay, held_out),
    ]
    per_interval = torch.stack([error.mean(0) for error in errors]).double().cpu().numpy()
    means = per_interval.mean(1) * spread**2 / max(float(observed_share(held_out).mean()), 1e-9)
    beats = all(_clearly_lower(per_interval[0], other) for other in per_interval[1:])
    mse, no_change, gene_mean, decay_mse = means.tolist()
    return Validation(mse, no_change, gene_mean, decay_mse, beats, description, len(starts))


def _clearly_lower(errors: np.ndarray, baseline: np.ndarray) -> bool:
    """Run a one-sided paired t-test over intervals.

    Genes move together, so they are not counted as independent evidence.
    """
    if len(errors) < 2 or errors.mean() >= (1 - LEAST_GAIN) * baseline.mean():
        return False
    gains = np.log((baseline + 1e-12) / (errors + 1e-12))
    t_value = gains.mean() / (gains.std(ddof=1) / np.sqrt(len(gains)) + 1e-12)
    return bool(stdtr(len(gains) - 1, -t_value) < SIGNIFICANCE)
