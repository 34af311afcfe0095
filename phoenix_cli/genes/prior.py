"""The prior network: edges by name, and how they are matched to the measured genes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from phoenix_cli.constants import WEIGHT_RANGE
from phoenix_cli.errors import InputError
from phoenix_cli.genes.names import NameIndex, check_overlap, date_like, mismatch_hint
from phoenix_cli.wording import count, examples, tally

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# How `phoenix prior` begins the name of each source's column, and ends that of an inferred network.
EVIDENCE, FROM_EXPRESSION = "evidence_", "_inferred"


@dataclass(frozen=True)
class Prior:
    """Distinct edges as positions, sorted by source and then by target.

    A source's position counts through the genes and then on through the unmeasured regulators.
    """

    sources: np.ndarray  # int64
    targets: np.ndarray  # int64
    weights: np.ndarray  # float32, above 0
    signs: np.ndarray  # int8: 1, -1, or 0 where unknown, as throughout an unsigned prior
    evidence: np.ndarray | None = None  # edges x a joined prior's columns, until a fit weighs them


def comparable(evidence: np.ndarray) -> np.ndarray:
    """Scale each column so that its best edges count 1, as every edge of a plain list does."""
    sizes = np.abs(evidence)
    units = [np.quantile(column[column > 0], 0.95) if column.any() else 1 for column in sizes.T]
    return np.minimum(sizes / np.array(units, sizes.dtype), WEIGHT_RANGE)


def confidences_of(prior: Prior) -> np.ndarray:
    """Return the prior's weights relative to their median, whatever their unit."""
    relative = prior.weights / np.median(prior.weights)
    return relative.clip(1 / WEIGHT_RANGE, WEIGHT_RANGE).astype(np.float32)


def prior_matrices(
    prior: Prior | None, regulators: np.ndarray, genes: int
) -> "tuple[csr_array, csr_array | None]":
    """Return the prior's confidences and any signs, as genes x regulators."""
    from scipy import sparse

    shape = genes, len(regulators)
    if prior is None:
        return sparse.csr_array(shape, dtype=np.float32), None
    used = np.isin(prior.sources, regulators)
    places = prior.targets[used], np.searchsorted(regulators, prior.sources[used])
    matrices = [
        sparse.csr_array((each[used].astype(np.float32), places), shape=shape)
        for each in (confidences_of(prior), prior.signs)
    ]
    return matrices[0], matrices[1] if prior.signs.any() else None


def renumbered(prior: Prior, positions: np.ndarray, genes: int) -> Prior:
    """The edges whose ends have new `positions`, and whose target is among the first `genes`."""
    sources, targets = positions[prior.sources], positions[prior.targets]
    rows = np.flatnonzero((sources >= 0) & (targets >= 0) & (targets < genes))
    rows = rows[np.argsort(sources[rows], kind="stable")]
    evidence = None if prior.evidence is None else prior.evidence[rows]
    return Prior(sources[rows], targets[rows], prior.weights[rows], prior.signs[rows], evidence)


@dataclass(frozen=True)
class Edges:
    """A network's rows as they were written.

    `table` has `source` and `target` (categorical), `weight` (signed), `sign` (0 where unknown)
    and then the file's other columns.
    """

    label: str
    table: pd.DataFrame
    direction_settled: bool  # by the user or by a matrix's shape, so not to be doubted
    checksum: str
    notes: list[str]
    inferred: bool  # its columns are those of a tool that infers networks from expression
    evidence: list[str]  # the columns of a joined prior's sources, if it has several
    gene_names: dict[str, str]  # by ID, from the columns `source_name` and `target_name`

    def names(self, side: str) -> list[str]:
        return list(self.table[side].cat.categories)


def unmeasured_sources(edges: Edges, index: NameIndex) -> list[str]:
    names = edges.names("source")
    return [name for name, genes in zip(names, index.match(names).genes, strict=True) if not genes]


def match_edges(
    edges: Edges, index: NameIndex, what: str, unmeasured: Sequence[str] = ()
) -> tuple[Prior, list[str]]:
    """The distinct edges between the index's genes, and notes on all that was left out.

    Sources among the `unmeasured` are kept too, at the positions after the genes.
    """
    source_names, target_names = edges.names("source"), edges.names("target")
    source_match, target_match = index.match(source_names), index.match(target_names)
    found = {"source": source_match.matched(), "target": target_match.matched()}
    _check_sides(edges, found, index, needs_sources=not unmeasured)
    beyond = {name: [len(index.genes) + place] for place, name in enumerate(unmeasured)}
    matches = zip(source_names, source_match.genes, strict=True)
    of_source = [beyond.get(name, genes) for name, genes in matches]
    codes = {side: edges.table[side].cat.codes.to_numpy() for side in ("source", "target")}
    rows, sources = genes_of(codes["source"], of_source)
    repeats, targets = genes_of(codes["target"][rows], target_match.genes)
    rows, sources = rows[repeats], sources[repeats]
    weights, signs = (edges.table[name].to_numpy()[rows] for name in ("weight", "sign"))
    if not (signs < 0).any():
        signs = np.zeros_like(signs)

    present = weights != 0
    measured = present & (sources >= 0) & (targets >= 0)
    kept = measured & (sources != targets)
    if not kept.any():
        raise InputError(
            f"{edges.label} has no edge between two measured genes: of its "
            f"{count(len(kept), 'row')}, {np.sum(~present):,} have weight 0, "
            f"{np.sum(present & ~measured):,} name a gene that was not measured, and "
            f"{measured.sum():,} join a gene to itself. Its sources are {examples(source_names)}; "
            f"the data has {examples(index.genes)}."
        )
    evidence = (
        edges.table[edges.evidence].to_numpy(np.float32)[rows[kept]] if edges.evidence else None
    )
    prior, conflicts = distinct_edges(
        sources[kept], targets[kept], weights[kept], signs[kept], evidence
    )
    if not edges.direction_settled:
        remedy = (
            "Put the regulators first or pass --prior-direction reverse; if it is right as it is, "
            "pass --prior-direction forward."
        )
        check_direction(edges, prior, index.genes, "measured source", remedy)

    counts = {
        "rows with weight 0, which are no edge": np.sum(~present),
        "rows left out as a gene was not measured": np.sum(present & ~measured),
        "self-edges left out": np.sum(measured & ~kept),
        "repeated rows merged, keeping the largest weight": kept.sum() - len(prior.sources),
        "edges listed with both signs, whose sign is taken as unknown": conflicts,
    }
    notes = [
        f"{what}: {source_match.found().sum():,} of {count(len(source_names), 'source')} "
        f"and {target_match.found().sum():,} of {count(len(target_names), 'target')} "
        "are measured",
        *edges.notes,
        *source_match.notes(f"{what}: sources"),
        *target_match.notes(f"{what}: targets"),
        *tally(f"{what}: sources not measured", np.array(source_names)[~source_match.found()]),
        *(f"{what}: {reason}: {number:,}" for reason, number in counts.items() if number),
        *(f"{what}: {note}" for note in date_like(sorted({*source_names, *target_names}))),
    ]
    if not found["source"].size:
        hint = mismatch_hint(source_names, index.genes)
        notes.append(f"{what}: no source is measured, so each is read from its targets. {hint}")
    return prior, notes


def genes_of(codes: np.ndarray, matches: list[list[int]]) -> tuple[np.ndarray, np.ndarray]:
    """A row and a gene for each gene that each row's name fits; -1 where it fits none."""
    choices = [genes or [-1] for genes in matches]
    sizes = np.array([len(genes) for genes in choices])
    flat = np.array([gene for genes in choices for gene in genes], dtype=np.int64)
    if len(flat) == len(choices):
        return np.arange(len(codes)), flat[codes]
    rows = np.repeat(np.arange(len(codes)), sizes[codes])
    from_last = np.cumsum(sizes[codes])[rows] - np.arange(len(rows))
    return rows, flat[np.cumsum(sizes)[codes][rows] - from_last]


def distinct_edges(
    sources: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    signs: np.ndarray,
    evidence: np.ndarray | None = None,
) -> tuple[Prior, int]:
    """Each edge once, with its largest weight, and how many were listed with both signs."""
    pairs = sources << 32 | targets
    order = np.argsort(pairs, kind="stable")
    starts = np.flatnonzero(np.diff(pairs[order], prepend=-1))
    activates = np.maximum.reduceat(signs[order], starts) > 0
    represses = np.minimum.reduceat(signs[order], starts) < 0
    limits = np.finfo(np.float32)
    largest = np.maximum.reduceat(np.abs(weights[order]), starts).clip(limits.tiny, limits.max)
    first = order[starts]
    merged_signs = activates.astype(np.int8) - represses.astype(np.int8)
    if evidence is not None:
        evidence = np.maximum.reduceat(np.abs(np.nan_to_num(evidence[order])), starts)
    prior = Prior(
        sources[first], targets[first], largest.astype(np.float32), merged_signs, evidence
    )
    return prior, int(np.sum(activates & represses))


def _check_sides(
    edges: Edges, found: dict[str, np.ndarray], index: NameIndex, *, needs_sources: bool
) -> None:
    names = sorted({*edges.names("source"), *edges.names("target")})
    check_overlap(edges.label, names, len(np.union1d(*found.values())), index.genes)
    for side, other in (("source", "target"), ("target", "source")):
        if not found[side].size and (needs_sources or side == "target"):
            raise InputError(
                f"{edges.label} has {count(found[other].size, other)} among the measured genes, "
                f"but none of its {count(len(edges.names(side)), side)} "
                f"({examples(edges.names(side))}) is. The data has {examples(index.genes)}. The "
                f"{side}s may be motifs or complexes, or may have been filtered out of the "
                f"expression table. {mismatch_hint(edges.names(side), index.genes)}"
            )


def check_direction(
    edges: Edges, prior: Prior, genes: Sequence[str], counted: str, remedy: str
) -> None:
    """Networks have few regulators with many targets each; a swapped one shows the reverse."""
    measured = prior.sources < len(genes)
    sources, outgoing = np.unique(prior.sources[measured], return_counts=True)
    targets, incoming = np.unique(prior.targets[measured], return_counts=True)
    lopsided = len(sources) >= max(1.4 * len(targets), len(targets) + 5)
    # A panel of mostly regulators can be lopsided too, but then the file as a whole is not.
    whole_file = len(edges.names("source")) > len(edges.names("target"))
    if lopsided and whole_file and incoming.max() > outgoing.max():
        raise InputError(
            f"{edges.label} seems to have source and target swapped: it has "
            f"{count(len(sources), counted)} "
            f"({examples(genes[gene] for gene in sources)}) and only "
            f"{count(len(targets), 'target')} ({examples(genes[gene] for gene in targets)}). "
            + remedy
        )
