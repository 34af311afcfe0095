"""Refusals for names that the data does not have."""

from collections.abc import Mapping, Sequence

import numpy as np

from phoenix_cli.data.genes.names import ACCESSION, NameIndex
from phoenix_cli.data.wording import count, examples
from phoenix_cli.errors import InputError


def check_overlap(label: str, names: Sequence[str], matched: int, genes: Sequence[str]) -> None:
    """Refuse distinct `names` of which none, or no more than chance would give, were matched."""
    smaller = min(len(names), len(genes))
    if matched >= max(0.05 * smaller, min(3, smaller // 2 + 1)):
        return
    found = f"only {matched:,}" if matched else "none"
    raise InputError(
        f"{label} matches {'next to ' if matched else ''}nothing: {found} of its "
        f"{count(len(names), 'name')} ({examples(names)}) are among the "
        f"{count(len(genes), 'gene')} of the data ({examples(genes)}). "
        + mismatch_hint(names, genes)
    )


def mismatch_hint(names: Sequence[str], genes: Sequence[str]) -> str:
    def are_accessions(some: Sequence[str]) -> bool:
        return any(map(ACCESSION.fullmatch, some[:50]))

    cause = (
        "One side has Ensembl or RefSeq IDs and the other does not."
        if are_accessions(names) != are_accessions(genes)
        else "They may be for different species, or use different kinds of ID."
    )
    return f"{cause} Pair the names with --gene-map FILE (two columns, or a GTF)."


def find_genes(
    names: Sequence[str], index: NameIndex, where: str, dropped: Mapping[str, Sequence[str]]
) -> np.ndarray:
    """The positions of genes that the user named. Each must be there."""
    positions = index.match(names, any_case=True).positions
    absent = [name for name, position in zip(names, positions, strict=True) if position < 0]
    if not absent:
        return positions
    name = absent[0]
    others = f" Also not found: {examples(absent[1:])}." if absent[1:] else ""
    for reason, genes in dropped.items():
        if NameIndex(genes, index.aliases).match([name], any_case=True).positions[0] >= 0:
            raise InputError(
                f"The gene {name} was filtered out when the model was fitted, as {reason}. "
                f"To keep it, fit again with --keep-genes {name}.{others}"
            )
    if len(several := index.match_all([name])[0]) > 1:
        choices = examples(index.genes[position] for position in several)
        raise InputError(f"The name {name} fits several genes: {choices}. Give one of these.")
    close = index.close_to(name)
    hint = f"Did you mean {examples(close)}?" if close else f"It has {examples(index.genes)}."
    raise InputError(f"The gene {name} is not in {where}. {hint}{others}")
