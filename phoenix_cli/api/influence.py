"""`influence`: rank genes by how much they change all others."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from phoenix_cli.analysis.fits import Origins, forecasters
from phoenix_cli.analysis.influence import knockout_scores
from phoenix_cli.analysis.manipulations import Mechanism
from phoenix_cli.analysis.redrawing import redrawing_scores
from phoenix_cli.analysis.shards import label_shard, rank, shard_of, time_text
from phoenix_cli.api import scenario
from phoenix_cli.api.arms import Inputs, choose_arm, plain_arms
from phoenix_cli.api.gene_names import with_gene_names
from phoenix_cli.api.metrics import warn_if_unsupported
from phoenix_cli.api.model_inputs import find_genes, load_states
from phoenix_cli.core.device import choose_device
from phoenix_cli.data.options import GeneList, MatrixOptions, Source
from phoenix_cli.errors import InputError
from phoenix_cli.io.model_file import fingerprint, load_model
from phoenix_cli.model import Model
from phoenix_cli.progress import Progress, no_progress

logger = logging.getLogger(__name__)

USUAL_STARTS, MOST_STARTS = 8, 1_000
STEPS = 5


def influence(
    model: Model | Path | str,
    *,
    genes: GeneList | None = None,
    states: Source | None = None,
    times: scenario.Times | None = None,
    starts: int | None = None,
    condition: str | None = None,
    inputs: Inputs | None = None,
    shard: tuple[int, int] | None = None,
    seed: int = 0,
    device: str = "auto",
    progress: Progress = no_progress,
    **options: Any,
) -> pd.DataFrame:
    """Score `genes` (default: the candidate regulators; or "all"), largest first.

    A gene is knocked out in every unperturbed arm, or in the one that is named, from its fitted
    start or from the samples of `states`. The paper's model redraws the gene's start instead.
    `options` are fields of `MatrixOptions`. `shard=(I, N)` scores the I-th of N parts, for `merge`.
    """
    if starts is not None and not 2 <= starts <= MOST_STARTS:
        raise InputError(f"--starts is {starts}. Give a number from 2 to {MOST_STARTS:,}.")
    inputs = options.pop("input", inputs)
    model, reading = load_model(model), MatrixOptions(**options)
    arms = [choose_arm(model, condition, inputs)] if condition or inputs else plain_arms(model)
    positions, grid = _positions(model, genes), _times(model, times)
    given = None if states is None else _states(model, states, reading, seed)
    mine = positions[shard_of(len(positions), shard)]
    warn_if_unsupported(model, "network")
    logger.info("Scoring %s genes, at times %s.", f"{len(mine):,}", ", ".join(map(time_text, grid)))

    # A model with no fitted start is the paper's or of format 1, and keeps the paper's score.
    redraws = model.settings.kind == "paper" or model.dynamics.starts is None
    fits = forecasters(model, choose_device(device), members=not redraws)
    scores = np.zeros((2, len(mine)))
    if not (acts := np.array(list(map(Mechanism(model).acts, mine.tolist())))).any():
        logger.warning("None of these genes has any effect on another in this model.")
    elif redraws:
        scores[:, acts] = redrawing_scores(
            model,
            fits[0],
            mine[acts],
            grid,
            states=given,
            starts=starts,
            seed=seed,
            progress=progress,
        )
    else:
        origins = Origins(arms)
        if given is not None:
            origins = Origins(arms * given.shape[1], given.repeat(len(arms), axis=1))
        origins = origins.at_most(starts or USUAL_STARTS, seed)
        scores[:, acts] = knockout_scores(model, fits, mine[acts], grid, origins, progress)

    names = np.array(model.names, dtype=object)[mine]
    table = pd.DataFrame({"gene": names, "influence": scores[0], "standard_error": scores[1]})
    table = with_gene_names(rank(table), model)
    if shard is None:
        return table
    run = fingerprint([model, positions, given, grid, starts, seed, repr(arms)])
    return label_shard(table, *shard, run)


def _positions(model: Model, genes: GeneList | None) -> np.ndarray:
    if genes is None:
        return model.regulators
    if isinstance(genes, str) and genes.strip().lower() == "all":
        return np.union1d(np.arange(len(model.genes)), model.regulators)
    return np.unique(find_genes(genes, model, model.unmeasured))


def _times(model: Model, times: scenario.Times | None) -> np.ndarray:
    """Time 0 is left out, as in the paper: nothing has changed by then."""
    if times is None:
        last = model.time_span
        return last * np.arange(1, STEPS + 1) / STEPS if last else np.array([np.inf])
    grid = scenario.read_times(model, times)
    if not grid.any():
        raise InputError("--times is 0. Give times since the start, above 0.")
    return grid[grid > 0]


def _states(model: Model, states: Source, options: MatrixOptions, seed: int) -> np.ndarray:
    return model.scaling.to_state(load_states(states, model, options, MOST_STARTS, seed).values)
