"""`predict`: forecast expression from given starts."""

import logging
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from phoenix_cli.analysis.forecast import Scenario, forecast_blocks
from phoenix_cli.api.gene_names import with_gene_names
from phoenix_cli.api.metrics import warn_if_unproven
from phoenix_cli.api.model_inputs import find_genes, load_states, model_times
from phoenix_cli.core.device import choose_device
from phoenix_cli.data.options import GeneList, MatrixOptions, Source
from phoenix_cli.data.values.transform import LOGGED
from phoenix_cli.errors import InputError
from phoenix_cli.io.model_file import load_model
from phoenix_cli.model import Model
from phoenix_cli.progress import Progress, no_progress

logger = logging.getLogger(__name__)


def predict(
    model: Model | Path | str,
    initial: Source,
    times: str | Iterable[float | str],
    *,
    knockout: GeneList = (),
    hold: Mapping[str, float] | None = None,
    device: str = "auto",
    **options: Any,
) -> pd.DataFrame:
    """Forecast each sample of `initial` at `times` after it, on the training input's scale.

    Genes in `knockout` are held at no expression, and those in `hold` at their values.
    `options` are fields of `MatrixOptions`.
    """
    held = list((hold or {}).items())
    reading = MatrixOptions(**options)
    tables = forecast_tables(model, initial, times, knockout, held, reading, device)
    return pa.concat_tables(tables).to_pandas()


def forecast_tables(
    model: Model | Path | str,
    initial: Source,
    times: str | Iterable[float | str],
    knockout: GeneList,
    hold: Sequence[tuple[str, float]],
    options: MatrixOptions,
    device: str,
    progress: Progress = no_progress,
) -> Iterator[pa.Table]:
    """Yield the rows of `predict` for a few starts at a time."""
    model = load_model(model)
    grid = sorted(set(model_times(times, model)))
    if not all(0 <= time < math.inf for time in grid):
        raise InputError("Times count from each start: give finite ones, none of them negative.")
    states = load_states(initial, model, options)
    held_genes, held_values = _held(model, knockout, hold, states.size_factors)
    scenario = Scenario(states.values, states.size_factors, held_genes, held_values)
    warn_if_unproven(model, "do not rely on its forecasts or knock-outs")
    samples = pa.array(states.samples, pa.string())
    for block, columns in forecast_blocks(model, scenario, grid, choose_device(device)):
        progress("Forecasting", min(block.stop, len(samples)), len(samples))
        yield _long_table(model, samples[block], grid, columns)


def _held(
    model: Model, knockout: GeneList, hold: Sequence[tuple[str, float]], size_factors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the held genes' positions, and their transformed values in each start."""
    transform = model.preparation.transform
    levels: dict[int, np.ndarray] = {}
    for gene in find_genes(knockout, model) if knockout else ():
        level = transform.zero
        if level is None:
            level = model.scaling.lowest[gene]
            logger.info(
                "These values have no true zero, so %s is held at its lowest observed value, %.4g.",
                model.genes[gene],
                level,
            )
        levels[gene] = np.full(len(size_factors), level)
    for name, value in hold:
        gene = find_genes([name], model)[0]
        if gene in levels:
            raise InputError(f"{name} is held or knocked out twice. Give each gene one value.")
        if not abs(value) < 1e30 or (value < 0 and transform.scale in LOGGED):
            raise InputError(
                f"{name} cannot be held at {value:g}: the data are {transform.describe()}."
            )
        levels[gene] = transform.apply(np.full(len(size_factors), value, np.float32), size_factors)
    values = np.array(list(levels.values()), dtype=np.float32).reshape(-1, len(size_factors))
    return np.array(list(levels), dtype=np.int64), values


def _long_table(
    model: Model, samples: pa.Array, times: list[float], columns: dict[str, np.ndarray]
) -> pa.Table:
    sample, time, gene = np.indices((len(samples), len(times), len(model.genes))).reshape(3, -1)
    table = {
        "sample": samples.take(sample),
        "time": np.array(times)[time],
        "gene": pa.array(model.genes).take(gene),
        **{name: values.T.astype(np.float32).ravel() for name, values in columns.items()},
    }
    named = with_gene_names(pd.DataFrame({"gene": model.genes}), model)
    if "gene_name" in named:
        table["gene_name"] = pa.array(named["gene_name"]).take(gene)
    return pa.table(table)
