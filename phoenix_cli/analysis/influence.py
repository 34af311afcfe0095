"""The paper's influence score: how much redrawing a gene's start changes all other genes."""

import logging

import numpy as np
import pandas as pd
import torch

from phoenix_cli.analysis.perturbation import ROUNDING, Sampler, mean_changes
from phoenix_cli.analysis.pilot import choose_starts, choose_steps, pilot_genes
from phoenix_cli.analysis.strength import strengths
from phoenix_cli.errors import PhoenixError
from phoenix_cli.model import Model
from phoenix_cli.progress import Progress, no_progress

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
    starts: int | None,
    seed: int,
    device: torch.device,
    progress: Progress = no_progress,
) -> pd.DataFrame:
    """Score the genes at these positions, in their order.

    `times` are ascending, above 0 and in the user's unit. `states` are in x, genes x samples.
    All genes get the same starts, so that a lucky draw lifts them all and leaves their order alone.
    """
    field, scaling = model.field.to(device), model.scaling
    lowest, highest = scaling.to_state(np.stack([scaling.lowest, scaling.highest], axis=1)).T
    sampler = Sampler(lowest, highest, states, seed)
    pilot = pilot_genes(field, torch.tensor(model.regulators, device=device))
    schedule = choose_steps(field, sampler, pilot, times / scaling.time_unit)
    draws = sampler.draw(starts or choose_starts(field, sampler, pilot, schedule), device)
    logger.info(
        "Scoring %s of %s genes from %d starts, at times %s.",
        f"{len(genes):,}",
        f"{len(model.genes):,}",
        draws.starts.shape[1],
        ", ".join(f"{time:.4g}" for time in times),
    )
    positions = torch.tensor(genes, device=device)
    acts = (highest > lowest)[genes] & (strengths(field, positions) > 0).cpu().numpy()
    changes = np.zeros((len(genes), draws.starts.shape[1]))
    changes[acts] = mean_changes(field, draws, positions[acts], schedule, progress)
    if not np.isfinite(changes).all():
        raise PhoenixError("The forecasts overflowed. Give --states within the training range.")
    estimates = _weighted_means(changes / draws.distances[genes], draws.masses[genes])
    scores, errors = sampler.mean_masses()[genes] * estimates
    if not acts.any():
        logger.warning("None of these genes has any effect on another in this model.")
    elif scores.max() < ROUNDING:
        logger.warning(
            "By time %g the model has forgotten where these genes started: every score is at the "
            "level of rounding error, so their order means nothing. Give earlier --times.",
            times[0],
        )
    names = [model.genes[position] for position in genes]
    return pd.DataFrame({"gene": names, "influence": scores, "standard_error": errors})


def _weighted_means(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return each row's weighted mean and its standard error, as if draws were not stratified."""
    count = values.shape[1]
    shares = weights / weights.sum(axis=1, keepdims=True)
    means = (shares * values).sum(axis=1)
    variances = np.square(shares * (values - means[:, None])).sum(axis=1) * count / (count - 1)
    return np.stack([means, np.sqrt(variances)])
