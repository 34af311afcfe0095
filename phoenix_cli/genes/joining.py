"""Join motif sites and networks into one prior, in which each keeps a column of its own."""

import logging
from collections.abc import Mapping, Sequence
from itertools import count as numbers

import numpy as np
import pandas as pd

from phoenix_cli.errors import InputError
from phoenix_cli.genes.names import NameIndex, add_aliases, check_overlap
from phoenix_cli.genes.prior import (
    EVIDENCE,
    FROM_EXPRESSION,
    Edges,
    Prior,
    check_direction,
    comparable,
    distinct_edges,
    genes_of,
)
from phoenix_cli.wording import count, examples, tally

logger = logging.getLogger(__name__)


class JoinedNetworks:
    """Genes are the annotation's. Any other name is kept as its first network wrote it."""

    def __init__(self, annotated: Mapping[str, str], gene_map: Sequence[tuple[str, str]]) -> None:
        """`annotated` maps IDs to names."""
        self._names, self._annotated = dict(annotated), list(annotated)
        self._gene_map = gene_map
        self._columns: dict[str, Prior] = {}
        self._details = pd.DataFrame()

    def index(self) -> NameIndex | None:
        genes, named = list(self._names), {g: [n] for g, n in self._names.items() if n != g}
        aliases = add_aliases(genes, named, self._gene_map) if self._gene_map else named
        return NameIndex(genes, aliases) if genes else None

    def add_network(self, name: str, edges: Edges) -> list[str]:
        """Return notes on how it was read."""
        table, written = edges.table, sorted({*edges.names("source"), *edges.names("target")})
        match = (self.index() or NameIndex([])).match(written)
        self._check_names(edges, written, int(match.found().sum()))
        new = [each for each, genes in zip(written, match.genes, strict=True) if not genes]
        places = dict(zip(written, match.genes, strict=True))
        places |= {each: [len(self._names) + place] for place, each in enumerate(new)}
        self._names |= {each: edges.gene_names.get(each, each) for each in new}

        codes = {side: table[side].cat.codes.to_numpy() for side in ("source", "target")}
        rows, sources = genes_of(codes["source"], [places[each] for each in edges.names("source")])
        again, targets = genes_of(codes["target"][rows], [places[n] for n in edges.names("target")])
        rows, sources = rows[again], sources[again]
        weights, signs = _sizes(table)[rows], table["sign"].to_numpy()[rows]
        kept = (weights != 0) & (sources != targets)
        if not kept.any():
            raise InputError(f"{edges.label} has only self-edges and rows with weight 0.")
        signs = signs * (signs < 0).any()
        prior = distinct_edges(sources[kept], targets[kept], weights[kept], signs[kept])[0]
        if not edges.direction_settled:
            remedy = "Name them with --network-columns."
            check_direction(edges, prior, list(self._names), "source", remedy)
        column = self._free_column(name, FROM_EXPRESSION * edges.inferred)
        self._columns[column] = prior
        regulators = count(len(np.unique(prior.sources)), "source")
        return [
            f"{edges.label}: {count(len(prior.sources), 'edge')} from {regulators}, "
            f"{'signed' if prior.signs.any() else 'unsigned'}, in the column {column}",
            *edges.notes,
            *match.notes("Network: names"),
            *tally("Network: names that the annotation lacks, kept", new * bool(self._annotated)),
        ]

    def add_motifs(self, edges: pd.DataFrame) -> None:
        """`edges` has `source` and `target` as categories, `weight`, and details to keep."""
        self._names |= {name: name for name in edges["source"].unique() if name not in self._names}
        genes, weights = pd.Index(self._names), edges["weight"].to_numpy()
        sources, targets = (
            genes.get_indexer(edges[side].cat.categories)[edges[side].cat.codes]
            for side in ("source", "target")
        )
        prior = Prior(sources, targets, weights, np.zeros(len(edges), np.int8))
        self._columns = {self._free_column("motifs", ""): prior, **self._columns}
        details = edges.drop(columns=["source", "target", "weight"])
        self._details = details.set_axis(sources << 32 | targets)

    def table(self) -> pd.DataFrame:
        """Return each source's edges, best first. A sign that the networks dispute is unknown."""
        priors = list(self._columns.values())
        parts = [(each.sources, each.targets, each.weights, each.signs) for each in priors]
        joined, disputed = distinct_edges(*map(np.concatenate, zip(*parts, strict=True)))
        if disputed:
            logger.info("Edges with opposite signs in two networks, left unsigned: %d", disputed)
        pairs = joined.sources << 32 | joined.targets
        evidence = np.zeros((len(pairs), len(priors)), np.float32)
        for column, each in zip(evidence.T, priors, strict=True):
            rows = pairs.searchsorted(each.sources << 32 | each.targets)
            column[rows] = np.where(each.signs < 0, -each.weights, each.weights)
        weights = joined.weights if len(priors) == 1 else comparable(evidence).sum(1)
        ids, names = pd.Categorical(list(self._names)), pd.Categorical(list(self._names.values()))
        table = pd.DataFrame(
            {
                "source": ids[joined.sources],
                "target": ids[joined.targets],
                "weight": np.where(joined.signs < 0, -weights, weights),
                "source_name": names[joined.sources],
                "target_name": names[joined.targets],
                **({"sign": joined.signs} if evidence.min() < 0 else {}),
                **dict(zip(self._columns, evidence.T, strict=True)),
                **{
                    name: self._details[name].reindex(pairs).array for name in self._details.columns
                },
            }
        )
        order = np.lexsort((ids.codes[joined.targets], -weights, ids.codes[joined.sources]))
        return table.iloc[order].reset_index(drop=True)

    def _check_names(self, edges: Edges, written: list[str], found: int) -> None:
        if self._annotated:
            check_overlap(edges.label, written, found, self._annotated, "the annotation")
        elif self._names and not found:
            logger.warning(
                "%s shares no gene with the networks before it: it has %s, and they have %s. If "
                "they name genes differently, give --annotation or --gene-map.",
                *(edges.label, examples(written), examples(self._names)),
            )

    def _free_column(self, name: str, suffix: str) -> str:
        titles = (f"{EVIDENCE}{name}{f'_{n}' * (n > 1)}{suffix}" for n in numbers(1))
        return next(title for title in titles if title not in self._columns)


def _sizes(table: pd.DataFrame) -> np.ndarray:
    """In a table of `extract-grn`, the weight is an effect, and may be 0 for a probable edge."""
    if {"in_prior", "probability"} <= set(table) and table["probability"].dtype == float:
        probabilities = table["probability"].to_numpy()
        if np.isfinite(probabilities).all():
            return probabilities
    return table["weight"].to_numpy()
