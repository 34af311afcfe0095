"""Readable names beside gene IDs in a result."""

import pandas as pd

from phoenix_cli.model import Model


def with_gene_names(table: pd.DataFrame, model: Model, column: str = "gene") -> pd.DataFrame:
    """Add `gene_name` for `gene`, or the like, if the model knows other names for its genes."""
    if not (names := model.preparation.readable_names):
        return table
    return table.assign(**{f"{column}_name": table[column].astype(str).map(names).fillna("")})
