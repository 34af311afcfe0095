"""Match names from one file to the genes or samples of another, or say why they do not match."""

import difflib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from phoenix_cli.errors import InputError
from phoenix_cli.wording import count, examples, tally

Aliases = Mapping[str, Sequence[str]]
"""The other names of each gene that has any."""

MISSING = frozenset(
    {"", "na", "nan", "n/a", "#n/a", "<na>", "null", "none", "-", "--", ".", "undetermined"}
)
"""How a missing value is written, in lower case. A gene's name is never read as missing."""

ACCESSION = re.compile(r"(?i)(ENS[A-Z]*\d{6,}|[NX][MR]_\d+)(\.\d+)?")
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_DATE = re.compile(rf"(?i)\d\d?-{_MONTH}(-\d+)?|{_MONTH}-\d\d|\d{{4}}-\d\d-\d\d.*|[34]\d{{4}}")


def column_key(name: str) -> str:
    """A column's name without case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def words_of(name: str) -> list[str]:
    """The words of a column's name in lower case, as in `time_point` or `RegulatorGeneName`."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*", name)]


def without_version(name: str) -> str:
    """Only accessions have versions: AL627309.1 and AL627309.3 are two genes."""
    match = ACCESSION.fullmatch(name)
    return match[1] if match else name


def date_like(names: Sequence[str]) -> list[str]:
    """A note on names such as 1-Mar and 41157, unless the names are mostly numbers anyway."""
    if 2 * sum(name.isdigit() for name in names) > len(names):
        return []
    what = "Names kept as typed that a spreadsheet may have turned into dates"
    return tally(what, (name for name in names if _DATE.fullmatch(name)))


@dataclass(frozen=True)
class Match:
    positions: np.ndarray  # per name, int64; -1 where no single gene has it
    genes: list[list[int]]  # per name, all the genes that have it, such as a symbol's probes
    inexact: dict[str, list[str]]  # how names were matched, or why not -> those names

    def found(self) -> np.ndarray:
        """Per name, whether any gene has it."""
        return np.array([bool(genes) for genes in self.genes], dtype=bool)

    def matched(self) -> np.ndarray:
        """The distinct genes that the names fit."""
        return np.array(sorted({gene for genes in self.genes for gene in genes}), dtype=np.int64)

    def notes(self, what: str) -> list[str]:
        tallies = (tally(f"{what} {how}", names) for how, names in self.inexact.items())
        return [note for each in tallies for note in each]


class NameIndex:
    """Finds genes by name, then without version, then by another name, then in any case."""

    def __init__(self, genes: Sequence[str], aliases: Aliases | None = None) -> None:
        self.genes = genes
        self.aliases = aliases or {}
        self._exact = {gene: position for position, gene in enumerate(genes)}

    def match(self, names: Sequence[str], *, any_case: bool = False) -> Match:
        """Match distinct names.

        Case is ignored only where it differs for many names, or with `any_case`: among names that
        otherwise agree, a lone difference is another gene, as the fly's dl and Dl are.
        """
        found = self._candidates(names, any_case)
        inexact: dict[str, list[str]] = defaultdict(list)
        positions = np.full(len(names), -1, dtype=np.int64)
        for place, (how, genes) in enumerate(found):
            if len(genes) == 1:
                positions[place] = genes[0]
            if len(genes) > 1:
                how = "that fit several genes, and count for each"
            if how:
                inexact[how].append(names[place])
        return Match(positions, [genes for _, genes in found], dict(inexact))

    def match_all(self, names: Sequence[str]) -> list[list[int]]:
        """Every gene that each name fits, with a probe `A /// B` counting for both."""
        parts = {gene: gene.split("///") for gene in self.genes if "///" in gene}
        for gene, others in self.aliases.items():
            parts[gene] = parts.get(gene, []) + "///".join(others).split("///")
        index = NameIndex(self.genes, {gene: list(map(str.strip, parts[gene])) for gene in parts})
        pieces = [[piece.strip() for piece in name.split("///")] for name in names]
        distinct = sorted({piece for each in pieces for piece in each})
        found = {
            piece: {*genes, *index._by_alias.get(without_version(piece), ())}
            for piece, genes in zip(distinct, index.match(distinct).genes, strict=True)
        }
        return [sorted({gene for piece in each for gene in found[piece]}) for each in pieces]

    def with_aliases(self, aliases: Aliases) -> "NameIndex":
        pairs = [(gene, other) for gene in aliases for other in aliases[gene]]
        return NameIndex(self.genes, add_aliases(self.genes, self.aliases, pairs))

    def close_to(self, name: str) -> list[str]:
        every = {other.casefold(): other for other in [*self._by_alias, *self.genes]}
        return [every[key] for key in difflib.get_close_matches(name.casefold(), every)]

    def _candidates(self, names: Sequence[str], any_case: bool) -> list[tuple[str, list[int]]]:
        """For each name, how it was matched or why not, and the genes that it fits."""
        found = [self._strictly(name) for name in names]
        taken = {gene for _, genes in found for gene in genes}
        folded = {
            place: genes
            for place, name in enumerate(names)
            if not found[place][1] and (genes := self._by_case.get(_folded(name)))
        }
        throughout = any_case or 10 * len(folded) >= len(taken)
        for place, genes in folded.items():
            if len({_folded(self.genes[gene]) for gene in genes}) < len(genes):
                found[place] = ("left out, as several measured genes differ only in case", [])
            elif throughout:
                found[place] = ("matched in another letter case, as from another species", genes)
            else:
                found[place] = ("left out, though a measured gene differs only in case", [])
        return found

    def _strictly(self, name: str) -> tuple[str, list[int]]:
        if name in self._exact:
            return "", [self._exact[name]]
        bare = without_version(name)
        if genes := self._by_accession.get(bare):
            return "matched without the version number", genes
        if genes := self._by_alias.get(bare):
            return "matched through another name of the gene", genes
        return "", []

    @cached_property
    def _by_accession(self) -> dict[str, list[int]]:
        return self._lookup(lambda gene: [without_version(gene)])

    @cached_property
    def _by_alias(self) -> dict[str, list[int]]:
        if not self.aliases:
            return {}
        return self._lookup(lambda gene: map(without_version, self.aliases.get(gene, ())))

    @cached_property
    def _by_case(self) -> dict[str, list[int]]:
        return self._lookup(lambda gene: map(_folded, [gene, *self.aliases.get(gene, ())]))

    def _lookup(self, keys_of: Callable[[str], Iterable[str]]) -> dict[str, list[int]]:
        lookup = defaultdict(list)
        for position, gene in enumerate(self.genes):
            for key in dict.fromkeys(keys_of(gene)):
                lookup[key].append(position)
        return dict(lookup)


def _folded(name: str) -> str:
    return without_version(name).casefold()


def add_aliases(
    genes: Sequence[str], aliases: Aliases | None, pairs: Iterable[tuple[str, str]]
) -> dict[str, list[str]]:
    """Give each gene the names that it is paired with, in either column."""
    partners = defaultdict(set)
    for first, second in pairs:
        partners[_folded(first)].add(second)
        partners[_folded(second)].add(first)
    merged = {
        gene: {*(aliases or {}).get(gene, ()), *partners.get(_folded(gene), ())} - {gene, ""}
        for gene in genes
    }
    return {gene: sorted(others) for gene, others in merged.items() if others}


def check_overlap(
    label: str, names: Sequence[str], matched: int, genes: Sequence[str], where: str = "the data"
) -> None:
    """Refuse distinct `names` of which none, or no more than chance would give, were matched."""
    smaller = min(len(names), len(genes))
    if matched >= max(0.05 * smaller, min(3, smaller // 2 + 1)):
        return
    found = f"only {matched:,}" if matched else "none"
    raise InputError(
        f"{label} matches {'next to ' if matched else ''}nothing: {found} of its "
        f"{count(len(names), 'name')} ({examples(names)}) are among the "
        f"{count(len(genes), 'gene')} of {where} ({examples(genes)}). "
        + mismatch_hint(names, genes)
    )


def mismatch_hint(names: Sequence[str], genes: Sequence[str]) -> str:
    has_accessions = [any(map(ACCESSION.fullmatch, side[:50])) for side in (names, genes)]
    cause = "They may be for different species, or use different kinds of ID."
    if has_accessions[0] != has_accessions[1]:
        cause = "One side has Ensembl or RefSeq IDs and the other does not."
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
