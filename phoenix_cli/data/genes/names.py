"""Match names from one file to the genes or samples of another."""

import difflib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from phoenix_cli.data.wording import tally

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
        return [
            note for how, names in self.inexact.items() for note in tally(f"{what} {how}", names)
        ]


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
        index = NameIndex(self.genes, {g: [p.strip() for p in parts[g]] for g in parts})
        pieces = [[piece.strip() for piece in name.split("///")] for name in names]
        distinct = sorted({piece for each in pieces for piece in each})
        found = {
            piece: {*genes, *index._by_alias.get(without_version(piece), ())}
            for piece, genes in zip(distinct, index.match(distinct).genes, strict=True)
        }
        return [sorted({gene for piece in each for gene in found[piece]}) for each in pieces]

    def close_to(self, name: str) -> list[str]:
        every = {other.casefold(): other for other in [*self._by_alias, *self.genes]}
        return [every[key] for key in difflib.get_close_matches(name.casefold(), every)]

    def _candidates(self, names: Sequence[str], any_case: bool) -> list[tuple[str, list[int]]]:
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
