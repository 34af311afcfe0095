"""Set a field's held-out forecasts beside those that need no regulation."""

import numpy as np
import torch
from scipy.special import stdtrit
from torch import Tensor

from phoenix_cli.core.parameters import Parameters
from phoenix_cli.core.series import Series, roll_out
from phoenix_cli.model import Validation

# 5% shared between the two kinds of field that the same samples chose between.
SIGNIFICANCE = 0.025
LEAST_GAIN = 0.02


@torch.no_grad()
def step_misses(parameters: Parameters, series: Series) -> Tensor:
    """Return observed minus the one-interval forecast, genes x intervals."""
    field, fineness = parameters.field(), 4 * parameters.fineness
    forecasts = (
        next(roll_out(field, series, starts, 1, fineness)) for starts in series.start_blocks()
    )
    return torch.cat([series.misses(*forecast) for forecast in forecasts], 1)


def observed_share(series: Series) -> Tensor:
    """Return, per gene, the share of the forecast samples in which it was observed."""
    ends = series.starts + 1
    return series.masked(torch.ones_like(series.at(ends)), ends).mean(1)


def gene_errors(misses: Tensor, series: Series) -> np.ndarray:
    """Return each gene's one-interval mean squared error; the average for an unobserved one."""
    errors = misses.square().mean(1) / observed_share(series)
    return errors.nan_to_num(float(errors.nanmean().nan_to_num())).cpu().numpy()


def validate(
    misses: Tensor,
    decay: Parameters,
    held_out: Series,
    *,
    spread: float,
    description: str,
) -> Validation:
    """`misses` are the model's, from `step_misses`. `decay` comes from the training samples."""
    starts = held_out.starts
    baselines = [
        held_out.misses(held_out.at(starts), starts + 1),
        held_out.misses(decay.values["level"][:, None], starts + 1),
        step_misses(decay, held_out),
    ]
    to_input_scale = spread**2 / max(float(observed_share(held_out).mean()), 1e-9)
    mse, no_change, gene_mean, decay_mse = (
        float(each.square().mean()) * to_input_scale for each in (misses, *baselines)
    )
    beats = all(clearly_better(misses, baseline) for baseline in baselines)
    return Validation(mse, no_change, gene_mean, decay_mse, beats, description, len(starts))


def clearly_better(misses: Tensor, baseline: Tensor) -> bool:
    """Test the gain in squared error against what chance gives, one-sided.

    Chance enters through how the noise happens to line up with the gap between the two forecasts.
    Setting each interval's gap against every interval's misses measures that, and since genes that
    move together line up together, they do not count as independent evidence.
    """
    intervals, total = misses.shape[1], float(baseline.square().sum())
    gain = total - float(misses.square().sum())
    if gain <= LEAST_GAIN * total:
        return False
    alignments = (baseline - misses).T @ misses
    standard_error = 2 * float(alignments.norm()) / intervals**0.5
    return bool(gain > stdtrit(intervals, 1 - SIGNIFICANCE) * standard_error)
