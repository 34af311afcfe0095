"""An organism whose regulators' activities are not their mRNA, and what can be done to it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from phoenix_cli.errors import InputError
from phoenix_cli.simulation.draws import draw_edges, gene_names, signed_edges, sorted_edges, summing
from phoenix_cli.simulation.promoters import steepest_slopes, with_sites

_KNOCKOUT_FOLD = 1 / 128
_GATED_SHARE = 0.25  # of the regulators, by each stimulus
_DEGREE_SHARES = (0.22, 0.34, 0.24, 0.13, 0.07)  # of the genes with 0 to 4 regulators
_CASCADE_SHARES = (0.15, 0.45, 0.4)  # of the regulators with 0 to 2
_FEEDBACK_SHARE = 0.15
_LOOP_GAIN = 0.9


@dataclass(frozen=True)
class Regimen:
    doses: Mapping[str, float] = field(default_factory=dict)  # by stimulus, given at time 0
    perturbation: str = ""  # the knock-outs, as in a sample sheet: G1, or G1+G2
    acute: bool = False  # the perturbation begins at time 0, and the culture rests as a wild type
    folds: Mapping[str, float] = field(default_factory=dict)  # on activities; not in the sheet
    rewired: Sequence[str] = ()  # regulators that have other targets here; not in the sheet
    times: Sequence[float] | None = None  # in hours, if not the experiment's
    replicates: int | None = None  # if not the experiment's


def perturbed_folds(perturbation: str, regulators: pd.Index) -> np.ndarray:
    """Return the factor on each regulator's activity."""
    folds = {name: _KNOCKOUT_FOLD for name in perturbation.split("+") if name}
    return by_name(folds, regulators, 1.0)


def draw_mutants(regulators: pd.Index, count: int, generator: np.random.Generator) -> list[str]:
    if count > len(regulators):
        raise InputError(f"--mutants is {count}, but there are only {len(regulators)} regulators.")
    return sorted(generator.choice(regulators, count, replace=False))


def by_name(values: Mapping[str, float], names: pd.Index, otherwise: float) -> np.ndarray:
    """Lay `values` out in the order of `names`."""
    if unknown := [name for name in values if name not in names]:
        raise InputError(f"{unknown[0]} is not among {', '.join(sorted(names)[:4])} and the like.")
    result = np.full(len(names), otherwise)
    result[names.get_indexer(pd.Index(list(values)))] = list(values.values())
    return result


def time_grid(times: Sequence[float]) -> np.ndarray:
    """Return the times as a checked array. Infinity stands for a steady state."""
    numbers = np.array(times, float)
    if not (len(numbers) and numbers[0] >= 0 and (numbers[1:] > numbers[:-1]).all()):
        raise InputError("--times needs times from 0 on, in rising order, such as 0,1,2,4,8.")
    return numbers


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
        return sorted_edges(self.edges[self.edges.target.isin(self.measured)])

    def rewired(self, regulators: Sequence[str]) -> "Organism":
        """Move every edge of `regulators` to its spare target. The state at rest stays the same."""
        if unknown := set(regulators).difference(self.regulators):
            raise InputError(f"{min(unknown)} is no regulator, so it cannot be rewired.")
        moved = self.edges.source.isin(regulators)
        edges = self.edges.assign(target=self.edges.target.mask(moved, self.edges.spare_target))
        return replace(self, edges=edges.drop_duplicates(["source", "target"]))


def random_organism(
    generator: np.random.Generator,
    genes: int = 800,
    regulators: int | None = None,
    kinetics: str = "hill",
    unmeasured: int | None = None,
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
    parts = [_cascades(sources, generator), draw_edges(sources, others, _DEGREE_SHARES, generator)]
    edges = pd.concat(parts, ignore_index=True)
    edges = with_sites(edges, generator).assign(spare_target=generator.choice(others, len(edges)))
    decay = generator.lognormal(np.log(0.35), 0.7, len(names))  # a half-life of about two hours
    decay[:regulators] *= 2  # regulators' mRNAs are short-lived
    abundance = generator.lognormal(np.log(300), 1.2, len(names))
    measured = ~names.isin(generator.choice(sources, unmeasured, replace=False))
    columns = {"decay": decay.clip(0.05, 3), "abundance": abundance, "measured": measured}
    turnover = generator.lognormal(np.log(0.5), 0.4, regulators)
    keeps_mrna = generator.random(regulators) < 0.5
    return Organism(
        genes=pd.DataFrame(columns, names),
        proteins=pd.DataFrame({"turnover": turnover, "keeps_mrna": keeps_mrna}, sources),
        edges=_with_weak_loops(edges, names),
        gates=_gates(stimuli, sources, generator),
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


def _gates(
    stimuli: Sequence[str], regulators: pd.Index, generator: np.random.Generator
) -> pd.DataFrame:
    """Let each stimulus gate some regulators from the first half, where the cascades begin."""
    upstream = regulators[: max(2, len(regulators) // 2)]
    each = max(2, round(_GATED_SHARE * len(regulators)))
    count = each * len(stimuli)
    gated = np.concatenate([generator.choice(upstream, each, replace=False) for _ in stimuli])
    gates = pd.DataFrame({"stimulus": np.repeat(stimuli, each), "regulator": gated})
    sizes = generator.uniform(1.5, 3, count)
    return gates.assign(
        strength=sizes * generator.choice([1, -1], count, p=[0.75, 0.25]),
        ec50=generator.lognormal(np.log(1.5), 0.5, count),
        onset=generator.uniform(3, 10, count),
        adaptation=generator.uniform(0.6, 1, count) * (np.arange(count) % each % 2),
        adapting=generator.uniform(0.2, 0.8, count),
    )
