"""How perturbations change the shares of cells' fates.

    gradient_ig = (mean_ig - the other cells' mean_i) / variance_i
    need_jg     = sum over regulators' genes i of fall_jig * gradient_ig / identity_g
    share_g     proportional to its unperturbed share * (1 - need_jg)

A group's identity is its linear discriminant among the regulators' genes. Its need for a regulator
is the share of that identity which the perturbation takes away: through the regulator's own gene,
and along its probable edges. A fate loses that share of its cells to the others. With sampling
times the perturbed field is solved too, and counts as far as the prior's edges were found to act.
"""

import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit

from phoenix_cli.activities.table import SampleReader
from phoenix_cli.constants import KNOCK_DOWN_REMAINS, LEVEL
from phoenix_cli.edges.pairs import looked_up
from phoenix_cli.errors import InputError
from phoenix_cli.experiment.table import Perturbation
from phoenix_cli.fates.fate_map import FateMap
from phoenix_cli.ode.forecaster import Intervention
from phoenix_cli.perturbation.manipulations import Manipulation, Mechanism
from phoenix_cli.progress import Progress, no_progress
from phoenix_cli.wording import nearest_names

logger = logging.getLogger(__name__)

MOST_NEED = 0.99  # so that some fate is always left
LEAST_VARIANCE = 1e-3  # of a gene, as a share of the mean gene's
LEAST_LACKING = 0.05  # a group that nearly all cells reach anyway leaves little progress to make


class FateScreen:
    def __init__(self, fates: FateMap) -> None:
        self.fates, self.model, self.genes = fates, fates.model, len(fates.model.genes)
        values, members = fates.values.cpu().numpy(), fates.members.astype(np.float32)
        sizes, total = members.sum(0), len(members)
        self.means, squares = (each @ members / sizes for each in (values, np.square(values)))
        others, other_squares = (
            ((each @ sizes)[:, None] - each * sizes) / (total - sizes).clip(min=1)
            for each in (self.means, squares)
        )
        within = (squares - self.means**2).clip(min=0)
        errors = within / (sizes - 1).clip(min=1)
        errors += (other_squares - others**2).clip(min=0) / (total - sizes - 1).clip(min=1)
        differences = (self.means - others) * (sizes < total)
        self.specificity = differences / np.sqrt(errors + 1e-12)  # Welch's t

        # The variance within groups alone would overrate genes that all of them switch on or off.
        variance = (within @ sizes / total + values.var(1)) / 2
        self.gradient = differences / (variance + LEAST_VARIANCE * variance.mean() + 1e-12)[:, None]
        self.room = _room(self.means)
        self.own = self.model.regulators[self.model.regulators < self.genes]
        identity = -(self.gradient.clip(min=0) * self.room[0])[self.own].sum(0)
        self.gradient /= np.where(identity > 0, identity, np.inf)
        read = SampleReader(self.model, fates.device)
        activities = read(self.model.scaling.from_state(values)) / self.model.scaling.spread
        self.activity_room = _room(activities @ members / sizes)
        self.slopes = self._probable_slopes()
        self.places = {position: n for n, position in enumerate(self.model.regulators.tolist())}

    def table(
        self, manipulations: Sequence[Manipulation], progress: Progress = no_progress
    ) -> pd.DataFrame:
        """Return a row for each manipulation and group. `regulator` is the former's place."""
        change, deviation, vanishing = self._changes(manipulations, progress)
        shares = self.fates.shares
        lower = np.maximum(change - 2 * deviation, -shares)
        numbers, groups = np.indices(change.shape).reshape(2, -1)
        columns = {
            "share": shares + change,
            "change": change,
            "lower": np.where(vanishing > LEVEL / 2, -shares, lower),
            "upper": np.minimum(change + 2 * deviation, 1 - shares),
            "mrna_specificity": np.array(list(map(self._specificity, manipulations))),
        }
        columns = {key: each.ravel().astype(float).round(6) + 0.0 for key, each in columns.items()}
        names = np.array(self.fates.groups, object)[groups]
        measured = np.array(list(map(self._is_measured, manipulations)))[numbers]
        return pd.DataFrame({"regulator": numbers, "group": names, **columns, "measured": measured})

    def likeliest(self, count: int) -> list[Manipulation]:
        """Return the knock-outs of measured regulators that the groups need most."""
        knockouts = [Manipulation((Perturbation(gene, "ko"),)) for gene in self.own.tolist()]
        sizes = np.abs(self._change(self._losses(knockouts))).max(1, initial=0)
        return [knockouts[n] for n in np.argsort(-sizes, kind="stable")[:count]]

    def _changes(
        self, manipulations: Sequence[Manipulation], progress: Progress
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the changes, their standard deviations (NaN if counted), and `_vanishing`."""
        fates, losses = self.fates, self._losses(manipulations)
        change, vanishing = self._change(losses), self._vanishing(manipulations, losses)
        variance = _variance(fates.shares, vanishing)
        if not fates.followers:
            for number, each in enumerate(manipulations):
                if (counted := fates.counted(each.perturbations)) is not None:
                    change[number], variance[number] = counted - fates.shares, np.nan
                    vanishing[number] = 0
            return change, np.sqrt(variance), vanishing
        mechanism, arm, dynamics = Mechanism(self.model), fates.question.arm, self.model.dynamics
        interventions = [mechanism.intervention(each, arm) for each in manipulations]
        made = [each.perturbations for each in interventions]
        tried = [bool(each) and not dynamics.unmeasured(arm, each) for each in made]
        trust = np.where(tried, 1, self.model.chosen.get("prior_weight", 0))
        if len(solved := np.flatnonzero(trust)):
            wanted = [Intervention(), *(interventions[number] for number in solved)]
            shares = fates.followed(wanted, progress)
            found, weights = shares[:, 1:] - shares[:, :1], trust[solved, None]
            gaps = found.mean(0) - change[solved]
            between = found.var(0, ddof=1) if len(found) > 1 else variance[solved]
            change[solved] += weights * gaps
            variance[solved] += weights * (between - variance[solved] + (1 - weights) * gaps**2)
        return change, np.sqrt(variance.clip(min=0)), vanishing * (1 - trust[:, None])

    def _change(self, losses: np.ndarray) -> np.ndarray:
        return self.fates.ending(self.fates.shares * (1 - losses)) - self.fates.shares

    def _losses(self, manipulations: Sequence[Manipulation]) -> np.ndarray:
        """Return manipulations x groups: the share of its cells that each fate loses."""
        done, losses = self.fates.question.arm.perturbations, []
        for manipulation in manipulations:
            each = (self._loss(one) for one in manipulation.perturbations if one not in done)
            losses.append(sum(each, np.zeros(len(self.fates.groups))))
        return np.reshape(losses, (-1, len(self.fates.groups))).clip(0, MOST_NEED)

    def _loss(self, perturbation: Perturbation) -> np.ndarray:
        """A passing factor, which no later group keeps, is also needed by those that follow."""
        needs, gene = self._needs(perturbation).clip(min=0), perturbation.regulator
        if gene >= self.genes or perturbation.mode == "oe":
            return needs
        visits, levels = self.fates.visits, -self.room[0, gene]
        kept = (levels[:, None] * (visits - np.eye(len(visits)))).max(0)
        passing = (1 - kept / (levels + 1e-12)).clip(0, 1)
        entered = visits - visits.min(0)  # no cell has to enter the group that all start in
        return np.maximum(needs, (entered * needs * passing).max(1))

    def _needs(self, perturbation: Perturbation) -> np.ndarray:
        """It moves a gene, and an activity, to the lowest or highest level of any group."""
        gene, side = perturbation.regulator, int(perturbation.mode == "oe")
        moved = np.zeros(len(self.fates.groups))
        if gene < self.genes:
            moved += self.room[side, gene] * self.gradient[gene]
        if (place := self.places.get(gene)) is not None:
            span = slice(*self.slopes.indptr[place : place + 2])
            targets = self.slopes.indices[span]
            steps = np.outer(self.slopes.data[span], self.activity_room[side, place])
            moved += (steps.clip(*self.room[:, targets]) * self.gradient[targets]).sum(0)
        return -moved * (1 - KNOCK_DOWN_REMAINS * (perturbation.mode == "kd"))

    def _vanishing(self, manipulations: Sequence[Manipulation], losses: np.ndarray) -> np.ndarray:
        """Return the probability of losing each fate, if that happens wholly or not at all.

        A regulator that is present, or unmeasured, may be needed without marking any group. The
        probability of that is the need of a typical factor that does mark one.
        """
        every = -(self.room[0] * self.gradient)[self.own].clip(max=0)
        typical = np.square(every).sum() / (every.sum() + 1e-12)
        presence = np.array([self._presence(each) for each in manipulations])
        return (losses + (1 - losses) * typical * presence).clip(0, 1)

    def _presence(self, manipulation: Manipulation) -> np.ndarray:
        """Return its highest level on the way to each group, as a share of its highest anywhere."""
        zero, scaling = self.model.preparation.transform.zero, self.model.scaling
        if zero is None or "oe" in manipulation.mode or not self._is_measured(manipulation):
            return np.ones(len(self.fates.groups))
        genes = [each.regulator for each in manipulation.perturbations]
        levels = scaling.from_state(self.means)[genes] - zero
        relative = (levels / (levels.max(1, keepdims=True) + 1e-9)).max(0)
        return (self.fates.visits * relative).max(1).clip(0, 1)

    def _is_measured(self, manipulation: Manipulation) -> bool:
        return all(each.regulator < self.genes for each in manipulation.perturbations)

    def _specificity(self, manipulation: Manipulation) -> np.ndarray:
        if len(manipulation.perturbations) > 1 or not self._is_measured(manipulation):
            return np.full(len(self.fates.groups), np.nan)
        return self.specificity[manipulation.perturbations[0].regulator]

    def _probable_slopes(self) -> sparse.csr_array:
        """Return regulators x genes, on regulators' genes: each effect times its probability."""
        field, evidence = self.model.dynamics.field, self.model.evidence
        shape = len(self.model.regulators), self.genes
        if field.direct is None or evidence is None:
            return sparse.csr_array(shape)
        edges = field.edge_slopes
        pairs = edges.rows * self.genes + edges.columns
        slopes = edges.values * looked_up(pairs, evidence.pairs, expit(evidence.log_odds))
        kept = np.isin(edges.columns, self.own)
        return sparse.csr_array((slopes[kept], (edges.rows[kept], edges.columns[kept])), shape)


def _variance(shares: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Of each share, if a fate that is lost passes its cells to the others."""
    moved = np.outer(shares / (1 - shares + 1e-9), shares)
    np.fill_diagonal(moved, shares)
    return (probabilities * (1 - probabilities)) @ moved**2


def _room(levels: np.ndarray) -> np.ndarray:
    """Return the steps from each group's level to the lowest group's, and to the highest's."""
    return np.stack([levels.min(1), levels.max(1)])[:, :, None] - levels


def group_shares(
    fates: FateMap, manipulations: Sequence[Manipulation], progress: Progress
) -> pd.DataFrame:
    table = FateScreen(fates).table(manipulations, progress)
    if unmeasured := table["regulator"][~table["measured"]].nunique():
        logger.info(
            "%d of these rest on their targets alone, as their own gene was not measured: see the "
            "column measured.",
            unmeasured,
        )
    return table


def group_progress(
    fates: FateMap, goal: str, manipulations: Sequence[Manipulation], progress: Progress
) -> pd.DataFrame:
    """Score each manipulation, in order, by the share of the other cells that it brings there."""
    alike = [name for name in fates.groups if name.casefold() == goal.casefold()]
    if not alike:
        column = fates.question.column
        raise InputError(f"No cell has {column}={goal}. {nearest_names(goal, fates.groups)}")
    goal = goal if goal in alike else alike[0]
    table = group_shares(fates, manipulations, progress)
    table = table[table["group"] == goal].rename(columns={"change": "progress"})
    lacking = max(1 - fates.shares[fates.groups.index(goal)], LEAST_LACKING)
    scores = (table[["progress", "lower", "upper"]] / lacking).round(6)
    return scores.assign(measured=table["measured"])
