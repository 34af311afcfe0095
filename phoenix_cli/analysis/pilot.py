"""Find the solver steps and the starts that influence scores need, on a few regulators.

Nothing here depends on which genes are scored, so every shard of a run makes the same choices.
"""

import logging
import math

import numpy as np
from torch import Tensor

from phoenix_cli.analysis.perturbation import ROUNDING, Sampler, Schedule, mean_changes
from phoenix_cli.analysis.strength import strengths
from phoenix_cli.core.field import Field

CANDIDATES = 512
PILOT_GENES = 16
PILOT_STARTS = 6
# Steps are even in time ** this power: more at first, while fast genes forget their starts.
STEP_GRADING = 2 / 3
STEP_TOLERANCE = 0.05
MOST_STEPS = 2_048
# Noise of this share of the spread between genes leaves a rank correlation of about 0.99.
NOISE_SHARE = 0.15
FEWEST_STARTS, MOST_STARTS = 4, 200  # the paper draws 200
# Small models get more starts than their ranking needs, up to this many gene updates in all.
CHEAP_WORK = 2e8

logger = logging.getLogger(__name__)


def pilot_genes(field: Field, regulators: Tensor) -> Tensor:
    """Pick regulators from strong to weak."""
    candidates = regulators[:: math.ceil(len(regulators) / CANDIDATES)]
    strength, order = strengths(field, candidates).sort(descending=True, stable=True)
    active = candidates[order[: max(1, int((strength > 0).sum()))]]
    return active[
        np.linspace(0, len(active) - 1, min(len(active), PILOT_GENES), dtype=int).tolist()
    ]


def choose_steps(field: Field, sampler: Sampler, pilot: Tensor, times: np.ndarray) -> Schedule:
    """Return the fewest steps whose scores stay put when the steps are doubled."""
    draws = sampler.draw(1, pilot.device)
    durations = np.diff(times, prepend=0.0).tolist()
    shares = np.diff((times / times[-1]) ** STEP_GRADING, prepend=0.0)
    tried: list[tuple[Schedule, np.ndarray]] = []
    counts = np.ceil(5 * shares)
    while True:
        schedule = list(zip(durations, np.ceil(counts).astype(int).tolist(), strict=True))
        scores = mean_changes(field, draws, pilot, schedule)
        tried.append((schedule, scores))
        if len(tried) > 2:
            coarse_schedule, coarse_scores = tried[-3]
            gaps = (coarse_scores - scores) / (scores + 10 * ROUNDING)
            if np.sqrt(np.mean(gaps**2)) <= STEP_TOLERANCE:
                return coarse_schedule
            if counts.sum() > MOST_STEPS:
                logger.warning(
                    "The scores still depend on the solver's step after %d steps, so they are "
                    "rough. Give earlier --times.",
                    counts.sum(),
                )
                return schedule
        counts = counts * 1.414


def choose_starts(field: Field, sampler: Sampler, pilot: Tensor, schedule: Schedule) -> int:
    """Return how many starts make the noise in a score small beside the spread between genes."""
    cheap = CHEAP_WORK / (len(field.rate) ** 2 * sum(steps for _, steps in schedule))
    draws = sampler.draw(PILOT_STARTS, pilot.device)
    changes = mean_changes(field, draws, pilot, schedule)
    slopes = (changes / draws.distances[pilot.cpu().numpy()])[changes.mean(axis=1) > ROUNDING]
    needed = 0.0
    if len(slopes) > 1:
        means = slopes.mean(axis=1)
        # What a start does to all genes alike cannot reorder them.
        relative = slopes / means[:, None]
        noise = (relative / relative.mean(axis=0).clip(min=1e-9)).var(axis=1, ddof=1).mean()
        lower, upper = np.quantile(np.log(means), [0.25, 0.75])
        spread = min(np.log(means).std(), (upper - lower) / 1.35)
        needed = noise / (NOISE_SHARE * max(spread, 1e-3)) ** 2
    return int(np.clip(round(max(needed, cheap)), FEWEST_STARTS, MOST_STARTS))
