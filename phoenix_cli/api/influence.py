"""`phoenix influence`: rank genes by how much their starting value changes all others."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from phoenix_cli.analysis.influence import default_times, score_influence
from phoenix_cli.analysis.shards import label_shard, rank_genes
from phoenix_cli.api.gene_names import with_gene_names
from phoenix_cli.api.metrics import warn_if_unproven
from phoenix_cli.api.model_inputs import find_genes, load_states, model_times
from phoenix_cli.core.device import choose_device
from phoenix_cli.data.options import GeneList, MatrixOptions, Source
from phoenix_cli.errors import InputError
from phoenix_cli.io.model_file import fingerprint, load_model
from phoenix_cli.model import Model
from phoenix_cli.progress import Progress, no_progress

MOST_STARTS = 1_000


def influence(
    model: Model | Path | str,
    *,
    genes: GeneList | None = None,
    states: Source | None = None,
    times: str | Sequence[float | str] | None = None,
    starts: int | None = None,
    shard: tuple[int, int] | None = None,
    seed: int = 0,
    device: str = "auto",
    progress: Progress = no_progress,
    **options: Any,
) -> pd.DataFrame:
    """Score `genes` (default: the candidate regulators; or "all"), largest first.

    Starts are uniform over each gene's observed range, or the samples of `states`, which is read
    with `options`, the fields of `MatrixOptions`.
    `shard=(I, N)` scores the I-th of N parts, for `merge`.
    """
    if starts is not None and not 2 <= starts <= MOST_STARTS:
        raise InputError(f"--starts is {starts}. Give a number from 2 to {MOST_STARTS:,}.")
    model, reading = load_model(model), MatrixOptions(**options)
    positions = _positions(model, genes)
    scored_times = (
        default_times(model) if times is None else _checked_times(model_times(times, model))
    )
    given = None if states is None else _states(model, states, reading)
    mine = positions if shard is None else _shard_of(positions, *shard)
    warn_if_unproven(model, "do not rely on its influence scores")
    table = score_influence(
        model,
        mine,
        scored_times,
        states=given,
        starts=starts,
        seed=seed,
        device=choose_device(device),
        progress=progress,
    )
    table = with_gene_names(rank_genes(table), model)
    if shard is None:
        return table
    run = fingerprint([model, positions, given, scored_times, starts, seed])
    return label_shard(table, *shard, run[:16])


def _positions(model: Model, genes: GeneList | None) -> np.ndarray:
    if genes is None:
        return model.regulators
    if isinstance(genes, str) and genes.strip().lower() == "all":
        return np.arange(len(model.genes))
    return np.unique(find_genes(genes, model))


def _checked_times(times: Sequence[float]) -> np.ndarray:
    """Sort the times. Time 0 is left out, as in the paper: nothing has changed by then."""
    values = np.unique(np.asarray(times, dtype=float))
    if not (np.isfinite(values).all() and (values >= 0).all() and values.any()):
        raise InputError(
            f"--times is {', '.join(map(str, times))}. Give times since the start, above 0."
        )
    return values[values > 0]


def _states(model: Model, states: Source, options: MatrixOptions) -> np.ndarray:
    """Return the states in x, in an order that does not depend on the file's."""
    read = load_states(states, model, options)
    return model.scaling.to_state(read.values[:, np.argsort(read.samples)])


def _shard_of(positions: np.ndarray, number: int, count: int) -> np.ndarray:
    if not 1 <= number <= count <= len(positions):
        raise InputError(
            f"--shard is {number}/{count}, but there are {len(positions):,} genes to score. "
            f"Give I/N with I from 1 to N, and N at most {len(positions)}."
        )
    return positions[number - 1 :: count]
