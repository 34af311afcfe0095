"""Genes, where they start, and the names of their chromosomes.

Positions count from 0, and an interval leaves out its end.
"""

import re
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from phoenix_cli.wording import count


@dataclass(frozen=True)
class Annotation:
    """`transcripts` has `gene` (a place in `ids`), `chromosome`, `plus`, `start` and `end`."""

    label: str
    ids: list[str]
    names: list[str]  # the ID, where a gene has none
    biotypes: np.ndarray  # "" where unknown
    transcripts: pd.DataFrame
    spliced: float  # the share of transcripts that have an intron
    synonyms: list[tuple[str, str]] = field(default_factory=list)  # an ID and another name
    circular: frozenset[str] = frozenset()
    other_chromosome_names: dict[str, str] = field(default_factory=dict)  # NC_000001.11 -> 1

    def describe(self) -> str:
        sequences = count(self.transcripts["chromosome"].nunique(), "sequence")
        transcripts = count(len(self.transcripts), "transcript")
        return f"Annotation: {count(len(self.ids), 'gene')} with {transcripts}, on {sequences}"


class ChromosomeNames:
    """Finds the annotation's name for another file's: `chr1` is `1`, and `chrM` is `Mito`."""

    def __init__(self, annotation: Annotation) -> None:
        self.own = list(annotation.transcripts["chromosome"].unique())
        others = annotation.other_chromosome_names
        self._by_key = {_key(others[name]): name for name in self.own if name in others}
        self._by_key |= {_key(name): name for name in self.own}
        self._exact = set(self.own)

    def find(self, name: str) -> str | None:
        return name if name in self._exact else self._by_key.get(_key(name))


def _key(name: str) -> str:
    bare = re.sub(r"^(chromosome|chrom|chr)?_?0*(?=.)", "", name.casefold())
    return "m" if bare in ("mt", "mito", "mtdna", "mitochondrion", "mitochondrion_genome") else bare
