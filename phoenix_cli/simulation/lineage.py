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

from phoenix_cli.simulation.counts import draw_factors
from phoenix_cli.simulation.promoters import Promoters
from phoenix_cli.simulation.wiring import listed

_STEP = 0.1
_STEPS_PER_TARGET_STEP = 3  # targets feed nothing back, so longer steps do for them
_SETTLING_DAYS = 3
_STEM_DRIVE = 4.0  # of regulator 0, before day 0
_NOISE = 0.25
_ON = 1.5  # an activity above this, and three times its rival's, has won its switch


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
        return listed(self.edges)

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
        self._drive[0] = _STEM_DRIVE * draw_factors(0.4, folds.shape[1], generator)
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
        goals = [self._drive * self._cascades(self.activity), self._promoters(self.activity)]
        return np.vstack([self._decay, self._target_decay]) * (np.vstack(goals) - self.mrna)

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
            goals = self._promoters(mean_activity)
            self._targets = _relaxed(self._targets, goals, self._target_decay * span)
            self.log_weights += span * growth[self.types()]
        return self

    def shares(self) -> np.ndarray:
        """Return the share of each cell type, after growth."""
        weights = np.exp(self.log_weights - self.log_weights.max())
        return np.bincount(self.types(), weights, len(self._lineage.cell_types)) / weights.sum()

    def _step(self, span: float) -> None:
        # Half a step of the proteins on either side makes the drift accurate to second order.
        self._proteins = _relaxed(self._proteins, self._mrna, self._turnover * span / 2)
        goals = self._drive * self._cascades(self.activity)
        spread = _NOISE * math.sqrt(span)
        bursts = self._generator.lognormal(-(spread**2) / 2, spread, goals.shape)
        self._mrna = _relaxed(self._mrna, goals, self._decay * span) * bursts
        self._proteins = _relaxed(self._proteins, self._mrna, self._turnover * span / 2)


def _relaxed(values: np.ndarray, goals: np.ndarray, lifetimes: np.ndarray) -> np.ndarray:
    return goals + (values - goals) * np.exp(-lifetimes)
