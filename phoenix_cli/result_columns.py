"""Columns that many results share: genes with their readable names, and times as in the sheet."""

import numpy as np
import pandas as pd
import pyarrow as pa

from phoenix_cli.experiment.times import STEADY
from phoenix_cli.model import Model


def with_gene_names(table: pd.DataFrame, model: Model, column: str = "gene") -> pd.DataFrame:
    """Add `gene_name` for `gene`, or the like, if the model knows other names for its genes."""
    if not (names := model.preparation.readable_names):
        return table
    return table.assign(**{f"{column}_name": table[column].astype(str).map(names).fillna("")})


def gene_columns(model: Model) -> dict[str, pa.Array]:
    """Return `gene` and, if the model knows other names, `gene_name`."""
    table = with_gene_names(pd.DataFrame({"gene": model.genes}), model)
    return {str(name): pa.array(column, pa.string()) for name, column in table.items()}


def time_column(times: np.ndarray) -> pa.Array:
    """Numbers or, beside a steady state, text as in a sample sheet."""
    if np.isfinite(times).all():
        return pa.array(times, pa.float64())
    return pa.array([time_text(time) for time in times])


def time_text(time: float) -> str:
    return STEADY if np.isinf(time) else f"{time:.12g}"


def sheet_times(model: Model, times: np.ndarray) -> np.ndarray:
    """Return the model's times as the sample sheet had them."""
    known = model.preparation.times
    known, scaled = known[np.isfinite(known)], times * model.scaling.time_unit
    if not len(known):
        return scaled
    scaled = scaled + known[0]
    nearest = known[np.interp(scaled, known, np.arange(len(known))).round().astype(int)]
    return np.where(np.isclose(nearest - known[0], scaled - known[0], rtol=1e-5), nearest, scaled)


def with_steady_named(table: pd.DataFrame, column: str) -> pd.DataFrame:
    """Beside a steady state, times become text, as in a sample sheet."""
    if column not in table or not np.isinf(table[column]).any():
        return table
    return table.assign(**{column: table[column].map(time_text)})


def to_arrow(table: pd.DataFrame) -> pa.Table:
    return pa.Table.from_pandas(table, preserve_index=False)
