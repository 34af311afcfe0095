"""The regulatory network as a table of edges."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from phoenix_cli.edges import ranking
from phoenix_cli.edges.ranking import Page, ranked_edges, top_slice
from phoenix_cli.model import Model
from phoenix_cli.wording import count

TABLE_ROWS = 2**20
_NO_EDGES = Page(*(np.zeros(0, kind) for kind in ("u8", "i8", "f4", "f4", "u1")))


def pair_count(model: Model) -> int:
    """Count the candidate edges. A gene is no candidate for itself."""
    genes = len(model.genes)
    return len(model.regulators) * genes - int(np.sum(model.regulators < genes))


def has_probabilities(model: Model) -> bool:
    return model.evidence is not None and model.evidence.calibrated


def probable_pairs(model: Model) -> np.ndarray:
    """Return the edges with a probability of at least a half, as pairs in `Evidence`.

    None is listed where the data do not support the wiring.
    """
    if not model.evidence or not model.evidence.calibrated or model.regulation_supported is False:
        return _NO_EDGES.pairs
    pairs = model.evidence.probable()
    sources, targets = np.divmod(pairs, len(model.genes))
    return pairs[model.regulators[sources] != targets]


def default_top(model: Model) -> int:
    """Count the probable edges or, where edges have no probability, a few per gene."""
    if has_probabilities(model):
        return len(probable_pairs(model))
    return top_slice(len(model.genes), len(model.regulators))


def default_network(model: Model) -> np.ndarray:
    """Return the pairs that `extract-grn` lists by default."""
    if model.evidence is not None:
        return model.evidence.probable()
    return np.concatenate([page.pairs for page in ranked_edges(model.scorer(), default_top(model))])


def edge_tables(model: Model, top: int | None, signed: bool = False) -> Iterator[pa.Table]:
    """Yield the best `top` edges, or all for None, best score first. No edges make one table.

    With `signed`, an edge that the dynamics do not use gets a small weight of the prior's sign.
    """
    listed = pair_count(model) if top is None else min(top, pair_count(model))
    names = pa.array(model.names, pa.string())
    pages = ranked_edges(model.scorer(), listed, tabled_only=listed <= len(probable_pairs(model)))
    for page in pages if listed else [_NO_EDGES]:
        if signed and has_probabilities(model):
            page = page._replace(effects=_with_curated_signs(model, page))
        for first in range(0, max(len(page.pairs), 1), TABLE_ROWS):
            yield _table(model, names, Page(*(part[first : first + TABLE_ROWS] for part in page)))


def _with_curated_signs(model: Model, page: Page) -> np.ndarray:
    """The small weight is the lower quartile of the probable edges', however many are listed."""
    prior, genes = model.prior, len(model.genes)
    unused = np.flatnonzero((page.effects == 0) & (page.support & ranking.BY_PRIOR > 0))
    if prior is None or not len(unused):
        return page.effects
    probable = ranked_edges(model.scorer(), len(probable_pairs(model)), tabled_only=True)
    sizes = np.abs(np.concatenate([_NO_EDGES.effects, *(each.effects for each in probable)]))
    small = np.quantile(sizes[sizes > 0], 0.25) if sizes.any() else 1.0
    sources, targets = np.divmod(page.pairs[unused], genes)
    edges = model.regulators[sources] * genes + targets
    rows = np.searchsorted(prior.sources * genes + prior.targets, edges)
    effects = page.effects.copy()
    effects[unused] = small * prior.signs[rows]
    return effects


def _table(model: Model, names: pa.Array, page: Page) -> pa.Table:
    sources, targets = np.divmod(page.pairs, len(model.genes))
    # The paper's model mixes the prior into its effects, so it cannot say what supports an edge.
    labels = [None if model.evidence is None else _support_label(flags) for flags in range(8)]
    columns = {
        "source": names.take(model.regulators[sources]),
        "target": names.take(targets),
        "weight": page.effects / np.float32(model.scaling.time_unit) + np.float32(0),
        "score": page.scores,
        "in_prior": page.support & ranking.BY_PRIOR > 0,
        "support": pa.array(labels, pa.string()).take(page.support),
    }
    if model.members:
        votes = [np.isin(page.pairs, member.top_edges) for member in model.members]
        columns["stability"] = np.mean(votes, 0, dtype=np.float32)
    unknown = pa.nulls(len(sources), pa.float32())
    columns["probability"] = -np.expm1(-page.scores) if has_probabilities(model) else unknown
    return pa.table(columns)


def _support_label(flags: int) -> str:
    kinds = {"dynamics": ranking.BY_DYNAMICS, "regulon": ranking.BY_REGULON}
    label = "+".join(name for name, flag in kinds.items() if flags & flag)
    return label or ("prior" if flags & ranking.BY_PRIOR else "none")


def describe_network(model: Model) -> str:
    """Say how many edges are probable, or why none is."""
    genes = len(model.genes)
    sources, targets = np.divmod(probable_pairs(model), genes)
    if not len(sources):
        reason = "the data do not tell which regulator drives which gene"
        if model.regulation_supported is False:
            reason = "the data do not show that the wiring matters"
        return (
            f"The network is empty: no edge has a probability of 0.5, as {reason}. "
            "`extract-grn --top N` lists the best guesses."
        )
    regulators = count(len(np.unique(sources)), "regulator")
    sentence = f"Edges with a probability of at least 0.5: {len(sources):,}, from {regulators}"
    if (prior := model.prior) is None:
        return f"{sentence}."
    edges = model.regulators[sources] * genes + targets
    new = np.isin(edges, prior.sources * genes + prior.targets, invert=True).sum()
    return f"{sentence}; {new:,} of them are not in the prior."
