"""The regulatory network as a table of edges."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import torch

from phoenix_cli.model import Model
from phoenix_cli.scoring.evidence import BY_DYNAMICS, BY_PRIOR, BY_REGULON, Scorer
from phoenix_cli.scoring.ranking import ranked_edges, top_slice

TABLE_ROWS = 2**20


def pair_count(model: Model) -> int:
    return len(model.regulators) * (len(model.genes) - 1)


def default_top(model: Model) -> int:
    return top_slice(len(model.genes), len(model.regulators))


def edge_tables(model: Model, top: int | None, device: torch.device) -> Iterator[pa.Table]:
    """Yield the best `top` edges, or all for None, best score first."""
    scorer = Scorer(model.field.to(device), model.evidence, model.prior)
    count = pair_count(model) if top is None else min(top, pair_count(model))
    names = pa.array(model.genes, pa.string())
    # The paper's model mixes the prior into its effects, so it cannot say what supports an edge.
    labels = [None if model.evidence is None else _support_label(flags) for flags in range(8)]
    for page in ranked_edges(scorer, model.regulators, count):
        for first in range(0, len(page.pairs), TABLE_ROWS):
            rows = slice(first, first + TABLE_ROWS)
            pairs, support = page.pairs[rows], page.support[rows]
            columns = {
                "source": names.take(pairs // len(names)),
                "target": names.take(pairs % len(names)),
                "weight": page.effects[rows] / np.float32(model.scaling.time_unit) + np.float32(0),
                "score": page.scores[rows],
                "in_prior": support & BY_PRIOR > 0,
                "support": pa.array(labels, pa.string()).take(support),
            }
            if model.members:
                votes = [np.isin(pairs, member.top_edges) for member in model.members]
                columns["stability"] = np.mean(votes, 0, dtype=np.float32)
            yield pa.table(columns)


def _support_label(flags: int) -> str:
    names = [
        name for flag, name in ((BY_DYNAMICS, "dynamics"), (BY_REGULON, "regulon")) if flags & flag
    ]
    return "+".join(names) or ("prior" if flags & BY_PRIOR else "none")
