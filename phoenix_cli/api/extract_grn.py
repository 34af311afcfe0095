"""`extract-grn`: the model's network, best edges first."""

import logging
from collections.abc import Iterator
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from phoenix_cli import network
from phoenix_cli.io.model_file import ModelSource, load_model
from phoenix_cli.io.network_writer import SIGNED_FORMATS, in_layout, network_format
from phoenix_cli.model import Model
from phoenix_cli.options.commands import ExtractOptions
from phoenix_cli.options.declaration import with_keywords
from phoenix_cli.report.answers import warn_if_unsupported
from phoenix_cli.result_columns import with_gene_names

logger = logging.getLogger(__name__)


@with_keywords(ExtractOptions)
def extract_grn(model: ModelSource, **keywords: Any) -> pd.DataFrame:
    """Return the `top` edges, by default the probable ones, or with `all_pairs` every candidate.

    The network is read from arrays, so it is the same on any `device`.
    """
    options = ExtractOptions.of(keywords)
    name = network_format(options.format, None)
    table = pa.concat_tables(network_tables(load_model(model), options, name))
    plain = [pa.string() if pa.types.is_dictionary(kind) else kind for kind in table.schema.types]
    table = table.cast(pa.schema(zip(table.column_names, plain, strict=True)))
    return in_layout(table, name).to_pandas()


def network_tables(model: Model, options: ExtractOptions, format: str) -> Iterator[pa.Table]:
    """Yield the rows of `extract_grn` in batches."""
    top, all_pairs, pairs = options.top, options.all_pairs, network.pair_count(model)
    listed = pairs if all_pairs else min(top or network.default_top(model), pairs)
    if not all_pairs and top is None and network.has_probabilities(model):
        level = logging.INFO if listed else logging.WARNING
        logger.log(level, "%s", network.describe_network(model))
    elif listed < pairs:
        share = f"{listed:,} of {pairs:,}"
        logger.info("The top %s candidate edges. --all lists every pair.", share)
    warn_if_unsupported(model, "network")
    named = with_gene_names(pd.DataFrame({"gene": model.names}), model)
    genes, names = pa.array(model.names), named.get("gene_name")
    for table in network.edge_tables(model, listed, signed=format in SIGNED_FORMATS):
        if names is not None:
            for end in ("source", "target"):
                positions = pc.index_in(table[end], genes)
                table = table.append_column(f"{end}_name", pa.array(names).take(positions))
        yield table
