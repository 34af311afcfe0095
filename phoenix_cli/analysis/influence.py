"""The paper's influence score: how much redrawing a gene's start changes all other genes."""

import logging

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from phoenix_cli.analysis.perturbation import Sampler, Schedule, mean_changes, plan_steps
from phoenix_cli.analysis.strength import strengths
from phoenix_cli.core.field import Field
from phoenix_cli.errors import PhoenixError
from phoenix_cli.model import Model
from phoenix_cli.progress import Progress, no_progress

STARTS_PER_ROUND = 8
MOST_STARTS = 200  # the paper's number
ROUNDING = 1e-7  # float32 cannot tell a smaller change in x from none
PILOT_CANDIDATES = 512
PILOT_GENES = 12
STEP_TOLERANCE = 0.03
MOST_STEPS = 2_048

logger = logging.getLogger(__name__)


def default_times(model: Model) -> np.ndarray:
    """Return five even steps across the training span, in the user's unit."""
    return model.time_span * np.arange(1, 6) / 5


@torch.inference_mode()
def score_influence(
    model: Model,
    genes: np.ndarray,
    times: np.ndarray,
    *,
    states: np.ndarray | None,
    precision: float,
    seed: int,
    device: torch.device,
    progress: Progress = no_progress,
) -> pd.DataFrame:
    """Score the genes at these positions, in their order.

    `times` are ascending, above 0 and in the user's unit. `states` are in x, genes x starts.
    """
    field, scaling = model.field.to(device), model.scaling
    lowest, highest = scaling.to_state(np.stack([scaling.lowest, scaling.highest], axis=1)).T
    sampler = Sampler(lowest, highest, states, seed)
    pilot = _pilot_genes(field, torch.tensor(model.regulators, device=device))
    schedule = _choose_steps(field, sampler, pilot, times / scaling.time_unit)
    table = _estimate(field, sampler, genes, schedule, precision, progress)
    if table["starts"].any() and table["influence"].max() < ROUNDING:
        logger.warning(
            "By time %g the model has forgotten where these genes started: every score is at the "
            "level of rounding error, so their order means nothing. Give earlier --times.",
            times[0],
        )
    table.insert(0, "gene", [model.genes[position] for position in genes])
    return table


def _estimate(
    field: Field,
    sampler: Sampler,
    genes: np.ndarray,
    schedule: Schedule,
    precision: float,
    progress: Progress,
) -> pd.DataFrame:
    """Give each gene rounds of starts until its standard error is within `precision`."""
    device = field.rate.device
    positions = torch.tensor(genes, device=device)
    slopes = np.zeros((len(genes), MOST_STARTS))
    masses = np.zeros_like(slopes)
    means, errors = np.zeros((2, len(genes)))
    counts = np.zeros(len(genes), dtype=np.int64)
    scales = sampler.mean_masses()[genes]
    varies = (sampler.highest > sampler.lowest)[genes]
    rows = np.flatnonzero(varies & (strengths(field, positions) > 0).cpu().numpy())
    for number, first in enumerate(range(0, MOST_STARTS, STARTS_PER_ROUND)):
        if not len(rows):
            break
        draws = sampler.draw(number, STARTS_PER_ROUND, device)
        blocks = []
        for block in mean_changes(field, draws, positions[rows], schedule):
            blocks.append(block)
            stage = "Refining scores" if number else "Scoring genes"
            done = len(genes) - len(rows) + (0 if number else sum(map(len, blocks)))
            progress(stage, done, len(genes))
        last = counts[rows] = first + STARTS_PER_ROUND
        slopes[rows, first:last] = np.concatenate(blocks) / draws.distances[genes[rows]]
        masses[rows, first:last] = draws.masses[genes[rows]]
        estimates = _weighted_means(slopes[rows, :last], masses[rows, :last])
        means[rows], errors[rows] = scales[rows] * estimates
        rows = rows[errors[rows] > np.maximum(precision * means[rows], ROUNDING / 10)]
    if not np.isfinite(means).all():
        raise PhoenixError("The forecasts overflowed. Give --states within the training range.")
    return pd.DataFrame({"influence": means, "standard_error": errors, "starts": counts})


def _weighted_means(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return each row's weighted mean and its standard error, as if draws were not stratified."""
    count = values.shape[1]
    shares = weights / weights.sum(axis=1, keepdims=True)
    means = (shares * values).sum(axis=1)
    variances = np.square(shares * (values - means[:, None])).sum(axis=1) * count / (count - 1)
    return np.stack([means, np.sqrt(variances)])


def _pilot_genes(field: Field, regulators: Tensor) -> Tensor:
    """Pick regulators from strong to weak. Every shard of a run picks the same ones."""
    candidates = regulators[:: -(-len(regulators) // PILOT_CANDIDATES)]
    strength, order = strengths(field, candidates).sort(descending=True, stable=True)
    active = candidates[order[: max(1, int((strength > 0).sum()))]]
    return active[:: -(-len(active) // PILOT_GENES)]


def _choose_steps(field: Field, sampler: Sampler, pilot: Tensor, times: np.ndarray) -> Schedule:
    """Return the fewest steps whose pilot scores stay put when the steps are doubled."""
    draws = sampler.draw(0, 1, pilot.device)
    tried: list[tuple[Schedule, np.ndarray]] = []
    steps = 8.0
    while steps <= MOST_STEPS:
        schedule = plan_steps(times, steps)
        scores = np.concatenate(list(mean_changes(field, draws, pilot, schedule)))
        tried.append((schedule, scores))
        if len(tried) > 2:
            coarse_schedule, coarse_scores = tried[-3]
            gaps = (coarse_scores - scores) / (scores + 10 * ROUNDING)
            if np.sqrt(np.mean(gaps**2)) <= STEP_TOLERANCE:
                return coarse_schedule
        steps *= 2**0.5
    logger.warning(
        "The scores still depend on the solver's step after %d steps, so they are rough. "
        "Give earlier --times.",
        sum(map(len, schedule)),
    )
    return schedule
