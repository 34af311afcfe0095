"""`influence`: rank genes by how much they change all others."""

import logging
from typing import Any

import numpy as np
import pandas as pd

from phoenix_cli.api.model_inputs import find_model_genes, load_states, read_times
from phoenix_cli.arms.choice import choose_arm, plain_arms
from phoenix_cli.errors import InputError
from phoenix_cli.io.model_file import ModelSource, fingerprint, load_model
from phoenix_cli.model import Model
from phoenix_cli.options.commands import MOST_STARTS, InfluenceOptions, Times
from phoenix_cli.options.declaration import GeneList, with_keywords
from phoenix_cli.perturbation.influence import influence_scores
from phoenix_cli.progress import Progress, no_progress
from phoenix_cli.report.answers import warn_if_unsupported
from phoenix_cli.result_columns import time_text, with_gene_names
from phoenix_cli.shards import label_shard, rank, shard_of
from phoenix_cli.tensors.device import choose_device

logger = logging.getLogger(__name__)

STEPS = 5  # the default times, evenly across the training span


@with_keywords(InfluenceOptions)
def influence(
    model: ModelSource, *, progress: Progress = no_progress, **keywords: Any
) -> pd.DataFrame:
    """Score `genes` (default: the candidate regulators; or "all"), largest first.

    A gene is knocked out in every unperturbed arm, or in the one that is named, from its fitted
    start or from the samples of `states`. The paper's model redraws the gene's start instead.
    `shard=(I, N)` scores the I-th of N parts, for `merge`.
    """
    model, options = load_model(model), InfluenceOptions.of(keywords)
    starts, seed, shard = options.starts, options.seed, options.shard
    named = options.condition or options.inputs
    arms = [choose_arm(model, options.condition, options.inputs)] if named else plain_arms(model)
    positions, grid = _positions(model, options.genes), _times(model, options.times)
    given = None
    if options.states is not None:
        states = load_states(options.states, model, options, MOST_STARTS, seed)
        given = model.scaling.to_state(states.values)
    mine = positions[shard_of(len(positions), shard)]
    warn_if_unsupported(model, "network")
    logger.info("Scoring %s genes, at times %s.", f"{len(mine):,}", ", ".join(map(time_text, grid)))

    device = choose_device(options.device)
    scores = influence_scores(model, mine, grid, arms, given, starts, seed, device, progress)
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
    return np.unique(find_model_genes(genes, model))


def _times(model: Model, times: Times | None) -> np.ndarray:
    """Time 0 is left out, as in the paper: nothing has changed by then."""
    if times is None:
        last = model.time_span
        return last * np.arange(1, STEPS + 1) / STEPS if last else np.array([np.inf])
    grid = read_times(model, times)
    if not grid.any():
        raise InputError("--times is 0. Give times since the start, above 0.")
    return grid[grid > 0]
