"""Cells in which a regulator's activity is not its mRNA, and a way to draw them at random."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from phoenix_cli.errors import InputError
from phoenix_cli.simulation.promoters import steepest_slopes, with_sites
from phoenix_cli.simulation.signalling import random_gates
from phoenix_cli.simulation.wiring import draw_edges, gene_names, listed, signed_edges, summing

_DEGREE_SHARES = (0.22, 0.34, 0.24, 0.13, 0.07)  # of the genes with 0 to 4 regulators
_CASCADE_SHARES = (0.15, 0.45, 0.4)  # of the regulators with 0 to 2
_FEEDBACK_SHARE = 0.15
_LOOP_GAIN = 0.9


@dataclass(frozen=True)
class Organism:
    """Rates are per hour. Every mRNA, protein and activity is 1 in the wild type at rest."""

    genes: pd.DataFrame  # regulators first: decay, abundance, measured
    proteins: pd.DataFrame  # by regulator: turnover, keeps_mrna (when it is knocked out)
    edges: pd.DataFrame  # source, target, weight, fold, half, hill, spare_target
    gates: pd.DataFrame  # stimulus, regulator, strength, ec50, onset, adaptation, adapting
    kinetics: str

    @property
    def regulators(self) -> pd.Index:
        return self.proteins.index

    @property
    def measured(self) -> pd.Index:
        return self.genes.index[self.genes.measured].sort_values()

    @property
    def truth(self) -> pd.DataFrame:
        """The edges into measured genes."""
        return listed(self.edges[self.edges.target.isin(self.measured)])

    def rewired(self, regulators: Sequence[str]) -> "Organism":
        """Move every edge of `regulators` to its spare target. The state at rest stays the same."""
        if unknown := set(regulators).difference(self.regulators):
            raise InputError(f"{min(unknown)} is no regulator, so it cannot be rewired.")
        edges = self.edges
        targets = edges.target.mask(edges.source.isin(regulators), edges.spare_target)
        return replace(
            self, edges=edges.assign(target=targets).drop_duplicates(["source", "target"])
        )


def random_organism(
    generator: np.random.Generator,
    genes: int = 800,
    regulators: int | None = None,
    unmeasured: int | None = None,
    kinetics: str = "hill",
    stimuli: Sequence[str] = ("dose_a", "dose_b"),
) -> Organism:
    """Draw `genes` measured genes, by default with a regulator for every 20.

    `unmeasured` of the regulators, by default a tenth, are not among those genes.
    """
    regulators = regulators or max(2, genes // 20)
    unmeasured = regulators // 10 if unmeasured is None else unmeasured
    if not 2 <= regulators <= genes / 2:
        raise InputError(
            f"{regulators:,} regulators do not fit among {genes:,} genes. "
            "Give at least 2 --regulators, and at least twice as many --genes."
        )
    names = pd.Index(gene_names(genes + unmeasured, generator), name="gene")
    sources, others = names[:regulators], names[regulators:]
    edges = pd.concat(
        [_cascades(sources, generator), draw_edges(sources, others, _DEGREE_SHARES, generator)],
        ignore_index=True,
    )
    edges = with_sites(edges, generator).assign(spare_target=generator.choice(others, len(edges)))
    decay = generator.lognormal(np.log(0.35), 0.7, len(names))  # a half-life of about two hours
    decay[:regulators] *= 2  # regulators' mRNAs are short-lived
    return Organism(
        genes=pd.DataFrame(
            {
                "decay": decay.clip(0.05, 3),
                "abundance": generator.lognormal(np.log(300), 1.2, len(names)),
                "measured": ~names.isin(generator.choice(sources, unmeasured, replace=False)),
            },
            index=names,
        ),
        proteins=pd.DataFrame(
            {
                "turnover": generator.lognormal(np.log(0.5), 0.4, regulators),
                "keeps_mrna": generator.random(regulators) < 0.5,
            },
            index=sources,
        ),
        edges=_with_weak_loops(edges, names),
        gates=random_gates(stimuli, sources, generator),
        kinetics=kinetics,
    )


def _cascades(regulators: pd.Index, generator: np.random.Generator) -> pd.DataFrame:
    """Draw edges among regulators: most from an earlier one to a later one, a few from any."""
    count = len(regulators)
    targets = np.repeat(np.arange(count), generator.choice(3, count, p=_CASCADE_SHARES))
    among = np.where(generator.random(len(targets)) < _FEEDBACK_SHARE, count, targets.clip(1))
    return signed_edges(regulators[generator.integers(among)], regulators[targets], generator)


def _with_weak_loops(edges: pd.DataFrame, genes: pd.Index) -> pd.DataFrame:
    """Keep every feedback loop's gain below 1, so that each culture has one state of rest."""
    links = summing(edges.source, genes) @ summing(edges.target, genes).T
    group = pd.Series(connected_components(links, connection="strong")[1], genes)
    in_loop = edges.source.map(group) == edges.target.map(group)
    gain = (steepest_slopes(edges) * in_loop).groupby(edges.target).transform("sum")
    weakened = edges.fold ** (_LOOP_GAIN / gain.clip(lower=_LOOP_GAIN))
    return edges.assign(fold=edges.fold.mask(in_loop, weakened))
