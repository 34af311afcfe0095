"""`extract-grn`: the model's network, best edges first."""

import logging
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from phoenix_cli.analysis.network import default_top, edge_tables, pair_count
from phoenix_cli.api.gene_names import with_gene_names
from phoenix_cli.api.metrics import warn_if_unproven
from phoenix_cli.core.device import choose_device
from phoenix_cli.errors import InputError
from phoenix_cli.io.model_file import load_model
from phoenix_cli.io.network_writer import in_layout, network_format
from phoenix_cli.model import Model

logger = logging.getLogger(__name__)


def extract_grn(
    model: Model | Path | str,
    *,
    top: int | None = None,
    all_pairs: bool = False,
    format: str = "phoenix",
    device: str = "auto",
) -> pd.DataFrame:
    """Return the `top` edges, a default number of them, or with `all_pairs` every candidate."""
    name = network_format(format, None)
    table = pa.concat_tables(network_tables(model, top, all_pairs, device))
    plain = [pa.string() if pa.types.is_dictionary(kind) else kind for kind in table.schema.types]
    table = table.cast(pa.schema(zip(table.column_names, plain, strict=True)))
    return in_layout(table, name).to_pandas()


def network_tables(
    model: Model | Path | str, top: int | None, all_pairs: bool, device: str
) -> Iterator[pa.Table]:
    """Yield the rows of `extract_grn` in batches."""
    if top is not None and all_pairs:
        raise InputError("--top keeps the best edges, and --all every pair. Choose one.")
    if top is not None and top < 1:
        raise InputError(f"--top is {top}. Give 1 or more.")
    model = load_model(model)
    pairs = pair_count(model)
    top = pairs if all_pairs else min(top or default_top(model), pairs)
    if top < pairs:
        logger.info("%s", f"The top {top:,} of {pairs:,} candidate edges. --all lists every pair.")
    warn_if_unproven(model, "its dynamics say little about an edge")
    named = with_gene_names(pd.DataFrame({"gene": model.genes}), model)
    genes, names = pa.array(model.genes), named.get("gene_name")
    for table in edge_tables(model, None if top == pairs else top, choose_device(device)):
        if names is not None:
            for end in ("source", "target"):
                positions = pc.index_in(table[end], genes)
                table = table.append_column(f"{end}_name", pa.array(names).take(positions))
        yield table
