"""Influence: how much knocking a gene out changes all other genes."""

import logging
from collections.abc import Sequence

import numpy as np

from phoenix_cli.analysis.fits import Origins
from phoenix_cli.analysis.manipulations import Manipulation
from phoenix_cli.analysis.screen import screen
from phoenix_cli.data.experiment import Perturbation
from phoenix_cli.dynamics.forecaster import Forecaster
from phoenix_cli.intervals import member_variance
from phoenix_cli.model import Model
from phoenix_cli.progress import Progress, no_progress

logger = logging.getLogger(__name__)


def knockout_scores(
    model: Model,
    fits: Sequence[Forecaster],
    genes: np.ndarray,
    times: np.ndarray,
    origins: Origins,
    progress: Progress = no_progress,
) -> np.ndarray:
    """Return the mean absolute changes in x, and their jackknife standard errors."""
    knockouts = [Manipulation((Perturbation(gene, "ko"),)) for gene in genes.tolist()]
    estimates = np.empty((len(fits), len(genes)))
    for block in screen(model, fits, origins, knockouts, times, absolute=True, progress=progress):
        block.estimates[:, :, *block.own] = 0
        estimates[:, block.numbers] = block.estimates.mean(axis=(1, 2), dtype=np.float64)
    members = len(fits) - 1
    errors = np.sqrt((members - 1 if members > 1 else np.nan) * member_variance(estimates))
    # A fit's random draws move single regulators' scores, which a mean over the fits steadies.
    scores = (estimates[0] + estimates[1:].mean(axis=0)) / 2 if members else estimates[0]
    return np.stack([scores, errors])
