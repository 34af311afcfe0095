"""A progenitor whose cells branch into fates through a tree of toggle switches.

The first regulators are the tree, numbered as a heap. Number 0 keeps cells progenitors, and fades
from day 0. The children 2k + 1 and 2k + 2 of regulator k repress each other, and are switched on by
k, or released by 0. The leaves are the fates. Other regulators hang below the tree, and some of
them tilt a switch.

    d mRNA    = decay * (drive * transcription(activities) - mRNA) dt + noise * mRNA dW
    d protein = turnover * (mRNA - protein) dt
    activity  = protein * perturbation

Only regulators have noise. Rates are per day, and a site is half occupied near an activity of 1.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from phoenix_cli.errors import InputError
from phoenix_cli.simulation import draws
from phoenix_cli.simulation.promoters import Promoters, with_sites

MOST_FATES = 6
_STEP = 0.1  # days
_STEPS_PER_TARGET_STEP = 3  # targets feed nothing back, so longer steps do for them
_SETTLING_DAYS = 3
_STEM_DRIVE = 4.0  # of regulator 0, before day 0
_NOISE = 0.25
_ON = 1.5  # an activity above this, and three times its rival's, has won its switch
_TARGET_DEGREE_SHARES = (0.02, 0.5, 0.3, 0.13, 0.05)  # of the genes with 0 to 4 regulators
_FILLER_ABUNDANCE = 0.012


@dataclass(frozen=True)
class Lineage:
    genes: pd.DataFrame  # regulators first: decay, abundance
    filler: pd.Series  # the abundances of further genes, which are constant
    proteins: pd.DataFrame  # by regulator: turnover, drive
    edges: pd.DataFrame  # source, target, weight, fold, half, hill
    fates: int
    kinetics: str  # of the genes that regulate nothing; switches need "hill"
    growth: float  # per day, of the last fate over the first; the others lie between

    @property
    def regulators(self) -> pd.Index:
        return self.proteins.index

    @property
    def cell_types(self) -> list[str]:
        return ["progenitor", "intermediate", *(f"fate_{x}" for x in "abcdef"[: self.fates])]

    @property
    def drivers(self) -> pd.Series:
        """The regulator that marks each fate."""
        return pd.Series(self.regulators[self.fates - 1 : 2 * self.fates - 1], self.cell_types[2:])

    @property
    def truth(self) -> pd.DataFrame:
        return draws.sorted_edges(self.edges)

    def core(self) -> "Lineage":
        """Keep the regulators that bear on a cell's fate: the tree and all that leads to it."""
        kept, edges = self.regulators[: 2 * self.fates - 1], self.edges
        while len(more := pd.Index(edges.source[edges.target.isin(kept)]).difference(kept)):
            kept = kept.append(more)
        return replace(self, genes=self.genes.loc[kept], proteins=self.proteins.loc[kept])


class Population:
    """Independent cells, which are progenitors on day 0. Arrays are genes x cells.

    `folds` (regulators x cells) multiply the activities from day 0. The same generator gives the
    same noise whatever the folds, so that two populations differ by their perturbation alone.
    """

    def __init__(self, lineage: Lineage, folds: np.ndarray, generator: np.random.Generator) -> None:
        regulators = lineage.regulators
        targets = lineage.genes.index[len(regulators) :]
        self._lineage, self._generator = lineage, generator
        self._cascades = Promoters(lineage.edges, regulators, regulators, "hill")
        self._promoters = Promoters(lineage.edges, regulators, targets, lineage.kinetics)
        self._decay = lineage.genes.decay[regulators].to_numpy()[:, None]
        self._target_decay = lineage.genes.decay[targets].to_numpy()[:, None]
        self._turnover, drive = lineage.proteins[["turnover", "drive"]].to_numpy().T[..., None]

        self._folds = np.ones_like(folds)
        self._drive = np.tile(drive, folds.shape[1])
        self._drive[0] = _STEM_DRIVE * draws.draw_factors(0.4, folds.shape[1], generator)
        self._mrna = np.full(folds.shape, 0.1)
        self._mrna[0] = self._drive[0]
        self._proteins = self._mrna.copy()
        for _ in range(round(_SETTLING_DAYS / _STEP)):
            self._step(_STEP)
        self._targets = self._promoters(self.activity)
        self._folds, self._drive = folds, drive
        self.log_weights = np.zeros(folds.shape[1])  # how much each cell's clone has grown

    @property
    def activity(self) -> np.ndarray:
        return self._proteins * self._folds

    @property
    def mrna(self) -> np.ndarray:
        return np.vstack([self._mrna, self._targets])

    def velocity(self) -> np.ndarray:
        """Return the drift of the mRNAs."""
        production = [self._drive * self._cascades(self.activity), self._promoters(self.activity)]
        return np.vstack([self._decay, self._target_decay]) * (np.vstack(production) - self.mrna)

    def types(self) -> np.ndarray:
        """Return each cell's position in `Lineage.cell_types`, by walking down the tree."""
        activity, switches = self.activity, self._lineage.fates - 1
        node = np.zeros(activity.shape[1], int)
        for switch in range(switches):
            for winner, rival in np.array([[1, 2], [2, 1]]) + 2 * switch:
                won = (activity[winner] > _ON) & (activity[winner] > 3 * activity[rival])
                node[(node == switch) & won] = winner
        undecided = np.where(activity[0] > 1, 0, 1)
        return np.where(node >= switches, node - switches + 2, undecided)

    def advance(self, days: float) -> "Population":
        growth = np.append([0, 0], np.linspace(0, self._lineage.growth, self._lineage.fates))
        stages = math.ceil(days / (_STEP * _STEPS_PER_TARGET_STEP))
        for _ in range(stages):
            span, mean_activity = days / stages, np.zeros_like(self._proteins)
            for _ in range(_STEPS_PER_TARGET_STEP):
                before = self.activity
                self._step(span / _STEPS_PER_TARGET_STEP)
                mean_activity += (before + self.activity) / (2 * _STEPS_PER_TARGET_STEP)
            production = self._promoters(mean_activity)
            self._targets = _relaxed(self._targets, production, self._target_decay * span)
            self.log_weights += span * growth[self.types()]
        return self

    def shares(self) -> np.ndarray:
        """Return the share of each cell type, after growth."""
        weights = np.exp(self.log_weights - self.log_weights.max())
        return np.bincount(self.types(), weights, len(self._lineage.cell_types)) / weights.sum()

    def _step(self, span: float) -> None:
        # Half a step of the proteins on either side makes the drift accurate to second order.
        self._proteins = _relaxed(self._proteins, self._mrna, self._turnover * span / 2)
        production = self._drive * self._cascades(self.activity)
        deviation = _NOISE * math.sqrt(span)
        bursts = self._generator.lognormal(-(deviation**2) / 2, deviation, production.shape)
        self._mrna = _relaxed(self._mrna, production, self._decay * span) * bursts
        self._proteins = _relaxed(self._proteins, self._mrna, self._turnover * span / 2)


def _relaxed(values: np.ndarray, production: np.ndarray, lifetimes: np.ndarray) -> np.ndarray:
    return production + (values - production) * np.exp(-lifetimes)


def random_lineage(
    generator: np.random.Generator,
    genes: int = 400,
    regulators: int | None = None,
    fates: int = 3,
    kinetics: str = "hill",
    growth: float = 0.0,
    regulated: int = 1000,
) -> Lineage:
    """Draw a lineage. Genes beyond the first `regulated` are constant and scarce.

    By default, one in 16 of the others is a regulator.
    """
    tree = 2 * fates - 1
    regulators = regulators or max(tree, min(genes, regulated) // 16)
    regulated = min(genes, max(regulated, 2 * regulators))
    if not 2 <= fates <= MOST_FATES:
        raise InputError(f"--fates is {fates}. Give 2 to {MOST_FATES}.")
    if not 0 <= growth <= 1:
        raise InputError(f"--growth is {growth}. Give a rate from 0 to 1 per day, such as 0.1.")
    if not tree <= regulators <= genes / 2:
        raise InputError(
            f"{fates} fates need at least {tree} --regulators, and twice as many --genes as "
            f"regulators. There are {regulators:,} regulators and {genes:,} genes."
        )
    names = pd.Index(draws.gene_names(genes, generator), name="gene")
    sources, others = names[:regulators], names[regulators:regulated]
    targets = draws.draw_edges(sources, others, _TARGET_DEGREE_SHARES, generator)
    edges = [*_circuit(sources, tree, generator), with_sites(targets, generator)]
    decay = generator.lognormal(np.log(1.2), 0.4, genes)
    turnover = generator.lognormal(np.log(2), 0.3, regulators)
    decay[:tree] = turnover[:tree] = 2.5
    decay[0] = generator.uniform(0.9, 1.2)
    abundance = generator.lognormal(0, 0.9, genes)
    drive = np.append(0.1, np.ones(regulators - 1))
    lineage = Lineage(
        genes=pd.DataFrame({"decay": decay, "abundance": abundance}, index=names)[:regulated],
        filler=pd.Series(_FILLER_ABUNDANCE * abundance, names)[regulated:],
        proteins=pd.DataFrame({"turnover": turnover, "drive": drive}, index=sources),
        edges=pd.concat(edges, ignore_index=True),
        fates=fates,
        kinetics=kinetics,
        growth=0.0,
    )
    for switch in range(fates - 1):
        lineage = _balanced(lineage, switch, generator)
    return replace(lineage, growth=growth)


def _circuit(regulators: pd.Index, tree: int, generator: np.random.Generator) -> list[pd.DataFrame]:
    """Return the edges among regulators."""

    def links(sources: np.ndarray, targets: np.ndarray, **site: float | np.ndarray) -> pd.DataFrame:
        edges = draws.signed_edges(regulators[sources], regulators[targets], generator)
        return edges.assign(**site)

    children, below = np.arange(1, tree), np.arange(tree, len(regulators))
    parents, rivals = (children - 1) // 2, children + np.where(children % 2, 1, -1)
    released = parents == 0  # the other children are switched on
    signs, halves = np.where(released, -1, 1), np.where(released, 1.0, 2.2)
    # Half of the others follow the tree itself, and the rest any regulator before them.
    leaders = generator.integers(np.where(below % 2, tree, below))
    seconds = generator.integers(below)
    has_second = (seconds != leaders) & (generator.random(len(below)) < 0.5)
    tilting = generator.permutation(below)[: tree // 2 + 1]
    return [
        links(rivals, children, weight=-1, fold=30.0, half=1.0, hill=4.0),
        links(parents, children, weight=signs, fold=30.0, half=halves, hill=4.0),
        with_sites(links(leaders, below), generator).assign(fold=16.0),
        with_sites(links(seconds[has_second], below[has_second]), generator).assign(fold=3.0),
        links(tilting, generator.choice(children, len(tilting)), fold=1.25, half=1.0, hill=2.0),
    ]


def _balanced(lineage: Lineage, switch: int, generator: np.random.Generator) -> Lineage:
    """Tilt a switch until it splits its cells in a drawn ratio, so that every fate is reached."""
    pair = [2 * switch + 1, 2 * switch + 2]
    left, right = (_fates_below(node, lineage.fates) for node in pair)
    odds = len(left) / len(right) * generator.uniform(0.65, 1.5)
    seed = generator.integers(2**32)

    def tilted(tilt: float) -> Lineage:
        drive = lineage.proteins.drive.to_numpy(copy=True)
        drive[pair] *= np.exp([tilt, -tilt])
        return replace(lineage, proteins=lineage.proteins.assign(drive=drive))

    def excess(tilt: float) -> float:
        core = tilted(tilt).core()
        folds = np.ones((len(core.regulators), 400))
        shares = Population(core, folds, np.random.default_rng(seed)).advance(14).shares()[2:]
        return shares[left].sum() - odds * shares[right].sum()

    return tilted(brentq(excess, -0.4, 0.4, xtol=0.003))


def _fates_below(node: int, fates: int) -> list[int]:
    if node >= fates - 1:
        return [node - (fates - 1)]
    return _fates_below(2 * node + 1, fates) + _fates_below(2 * node + 2, fates)
