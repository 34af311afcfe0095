"""Motifs, and the genes of the factors that they are named after."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from phoenix_cli.genes.names import column_key, without_version
from phoenix_cli.genome.annotation import Annotation
from phoenix_cli.wording import tally

BASES = "ACGT"
NAMES_SHOWN = 500
# What databases add to a name: Ada_28-0, AHR_HUMAN.H11MO.0.B, AHR.H12CORE.0.P.B, RORA(var.2)
_SUFFIX = re.compile(r"(\.H\d\d[A-Z].*|\([^(]*\)[^(]*|[_\s+][^_\s+]*)$")
_JOINT = re.compile(r"[:/|,;]+")  # of a dimer, or of factors with one motif
_BACTERIAL = re.compile(r"([A-Za-z][a-z]{2})((?:[A-Z]\d*)+)")  # argR2, flhCD, FlhD2C2


@dataclass(frozen=True)
class Motif:
    id: str
    name: str
    probabilities: np.ndarray  # positions x BASES, all above 0


@dataclass(frozen=True)
class MotifLibrary:
    motifs: list[Motif] = field(default_factory=list)
    factors: list[tuple[str, str]] = field(default_factory=list)  # a motif's ID and a factor
    synonyms: list[tuple[str, str]] = field(default_factory=list)  # two names of one gene


@dataclass(frozen=True)
class Factors:
    """A factor's sites follow a mixture of its motifs, in which a shared motif counts for less."""

    ids: list[str]
    motifs: list[Motif]
    shares: sparse.csr_array  # motifs x factors; each column adds up to 1
    notes: list[str]

    def motif_ids(self) -> list[list[str]]:
        columns = self.shares.T.tolil().rows
        return [[self.motifs[place].id for place in places] for places in columns]


def assign_factors(
    library: MotifLibrary,
    annotation: Annotation,
    gene_map: Sequence[tuple[str, str]],
    keep_unmatched: bool,
) -> Factors:
    """A table of names decides; then the motif's own name, its ID, and last a family's name."""
    finder, tabled = _GeneFinder(annotation, [*gene_map, *library.synonyms]), defaultdict(list)
    for motif_id, factor in library.factors:
        tabled[motif_id].append(factor)
    found = []
    for motif in library.motifs:
        listed = {gene for name in tabled.get(motif.id, ()) for gene in finder.genes(name)}
        found.append(listed or finder.genes(motif.name) or finder.genes(motif.id))
    taken, families, unmatched = set().union(*found), set(), set()
    for motif, genes in zip(library.motifs, found, strict=True):
        if genes:
            continue
        if members := finder.family(motif.name, taken):
            genes |= members - taken or members
            families.add(
                f"{motif.name} for {'+'.join(sorted({finder.names[gene] for gene in genes}))}"
            )
        else:
            unmatched.add(motif.name)
            genes |= {motif.name} if keep_unmatched else set()
    ids = sorted(set().union(*found))
    column = {gene: place for place, gene in enumerate(ids)}
    motifs = [motif for motif, genes in zip(library.motifs, found, strict=True) if genes]
    shares = sparse.dok_array((len(motifs), len(ids)))
    for row, genes in enumerate(filter(None, found)):
        shares[row, [column[gene] for gene in genes]] = 1 / len(genes)
    fate = "kept as regulators" if keep_unmatched else "left out; --keep-unmatched keeps them"
    notes = [
        f"Motifs: {len(motifs):,} of {len(library.motifs):,} are used, for {len(ids):,} factors",
        *tally("Motifs taken as those of a family", families, NAMES_SHOWN),
        *tally(f"Motif names that match no gene, {fate}", unmatched, NAMES_SHOWN),
    ]
    return Factors(ids, motifs, sparse.csr_array(shares * (1 / shares.sum(0)), dtype="f4"), notes)


class _GeneFinder:
    """Finds a name as it is written; then in any case and punctuation; then among synonyms."""

    def __init__(self, annotation: Annotation, pairs: Sequence[tuple[str, str]]) -> None:
        self.names = dict(zip(annotation.ids, annotation.names, strict=True))
        own = [(gene, name) for gene in self.names for name in (gene, self.names[gene])]
        self._exact = _grouped((without_version(name), gene) for gene, name in own)
        self._folded = _grouped((column_key(name), gene) for gene, name in own)
        known = [*annotation.synonyms, *pairs, *(pair[::-1] for pair in pairs)]
        self._synonyms = _grouped(
            (column_key(other), gene)
            for name, other in known
            for gene in self._exact.get(without_version(name), ())
        )
        stems = ((re.sub(r"(\d+|[a-z])$", "", column_key(name)), gene) for gene, name in own)
        self._families = _grouped(pair for pair in stems if len(pair[0]) >= 3)

    def genes(self, name: str) -> set[str]:
        for shorter in _without_suffixes(name):
            if genes := self._one(shorter):
                return set(genes)
        if len(parts := _parts(name)) > 1:
            return set().union(*map(self.genes, parts))
        operon = _BACTERIAL.fullmatch(_without_suffixes(name)[-1])
        members = [operon[1] + letter for letter in operon[2] if letter.isalpha()] if operon else []
        return set().union(*map(self._one, members))

    def family(self, name: str, factors: set[str]) -> set[str]:
        """RUNX stands for RUNX1, RUNX2 and RUNX3, and IHF for ihfA and ihfB.

        Two numbered genes may be chance, as FXR1 and FXR2 are for the receptor FXR, unless one is
        among the known `factors`.
        """

        def is_family(genes: set[str]) -> bool:
            numbered = all(self.names[gene][-1].isdigit() for gene in genes)
            return self._count_names(genes) >= 2 + (numbered and not genes & factors)

        stems = (column_key(_without_suffixes(part)[-1]) for part in _parts(name))
        families = (self._families.get(stem, set()) for stem in stems)
        return set().union(*filter(is_family, families))

    def _one(self, name: str) -> set[str]:
        """A name may have several IDs. One that could mean either of two genes means neither."""
        exact, key = self._exact.get(without_version(name)), column_key(name)
        genes = exact or self._folded.get(key) or self._synonyms.get(key, set())
        return genes if self._count_names(genes) == 1 else set()

    def _count_names(self, genes: set[str]) -> int:
        return len({self.names[gene] for gene in genes})


def _without_suffixes(name: str) -> list[str]:
    """Return the name, and what is left of it as each suffix is taken off. A dimer stays whole."""
    shorter = _SUFFIX.sub("", name)
    keeps_parts = len(_parts(shorter)) == len(_parts(name))
    return (
        [name, *_without_suffixes(shorter)] if shorter not in ("", name) and keeps_parts else [name]
    )


def _parts(name: str) -> list[str]:
    return [part.strip() for part in _JOINT.split(name) if part.strip()]


def _grouped(pairs: Iterable[tuple[str, str]]) -> dict[str, set[str]]:
    groups = defaultdict(set)
    for key, gene in pairs:
        groups[key].add(gene)
    return dict(groups)
