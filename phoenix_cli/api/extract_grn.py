"""`extract-grn`: the model's network, best edges first."""

import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from phoenix_cli.analysis.network import (
    default_top,
    edge_tables,
    has_probabilities,
    pair_count,
    probable_pairs,
)
from phoenix_cli.api.gene_names import with_gene_names
from phoenix_cli.api.metrics import warn_if_unsupported
from phoenix_cli.core.device import device_name
from phoenix_cli.data.wording import count
from phoenix_cli.errors import InputError
from phoenix_cli.io.model_file import load_model
from phoenix_cli.io.network_writer import SIGNED_FORMATS, in_layout, network_format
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
    """Return the `top` edges, by default the probable ones, or with `all_pairs` every candidate.

    The network is read from arrays, so it is the same on any `device`.
    """
    device_name(device)
    name = network_format(format, None)
    table = pa.concat_tables(network_tables(model, top, all_pairs, name))
    plain = [pa.string() if pa.types.is_dictionary(kind) else kind for kind in table.schema.types]
    table = table.cast(pa.schema(zip(table.column_names, plain, strict=True)))
    return in_layout(table, name).to_pandas()


def network_tables(
    model: Model | Path | str, top: int | None, all_pairs: bool, format: str
) -> Iterator[pa.Table]:
    """Yield the rows of `extract_grn` in batches."""
    if top is not None and all_pairs:
        raise InputError("--top keeps the best edges, and --all every pair. Choose one.")
    if top is not None and top < 1:
        raise InputError(f"--top is {top}. Give 1 or more.")
    model = load_model(model)
    pairs = pair_count(model)
    listed = pairs if all_pairs else min(top or default_top(model), pairs)
    if not all_pairs and top is None and has_probabilities(model):
        logger.log(logging.INFO if listed else logging.WARNING, "%s", describe_network(model))
    elif listed < pairs:
        logger.info(
            "%s", f"The top {listed:,} of {pairs:,} candidate edges. --all lists every pair."
        )
    warn_if_unsupported(model, "network")
    named = with_gene_names(pd.DataFrame({"gene": model.names}), model)
    genes, names = pa.array(model.names), named.get("gene_name")
    for table in edge_tables(model, listed, signed=format in SIGNED_FORMATS):
        if names is not None:
            for end in ("source", "target"):
                positions = pc.index_in(table[end], genes)
                table = table.append_column(f"{end}_name", pa.array(names).take(positions))
        yield table


def describe_network(model: Model) -> str:
    """Say how many edges are probable, or why none is."""
    sources, targets = np.divmod(probable_pairs(model), len(model.genes))
    if not len(sources):
        reason = (
            "the data do not show that the wiring matters"
            if model.regulation_supported is False
            else "the data do not tell which regulator drives which gene"
        )
        return (
            f"The network is empty: no edge has a probability of 0.5, as {reason}. "
            "`extract-grn --top N` lists the best guesses."
        )
    new, prior, genes = len(sources), model.prior, len(model.genes)
    if prior is not None:
        edges = model.regulators[sources] * genes + targets
        new -= np.isin(edges, prior.sources * genes + prior.targets).sum()
    return (
        f"Edges with a probability of at least 0.5: {len(sources):,}, from "
        f"{count(len(np.unique(sources)), 'regulator')}"
        + f"; {new:,} of them are not in the prior" * (prior is not None)
        + "."
    )
