"""What differs between two arms of one model: activities, genes and edges."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from phoenix_cli.arms.controls import evident_pairs
from phoenix_cli.comparison import rewiring
from phoenix_cli.comparison.contrast import Contrast, at_peak
from phoenix_cli.comparison.contributions import Contributions
from phoenix_cli.comparison.drivers import Drivers
from phoenix_cli.comparison.regulon_test import RegulonTest
from phoenix_cli.genes.prior import prior_matrices
from phoenix_cli.model import Model
from phoenix_cli.p_values import false_discovery_rates
from phoenix_cli.result_columns import sheet_times

if TYPE_CHECKING:
    from phoenix_cli.ode.forecaster import Forecaster

MOST_DRIVERS = 3
LEAST_SHARE = 0.2  # of a gene's change, that a driver accounts for


class ComparisonCache:
    """What all comparisons in one model have in common."""

    def __init__(self, model: Model) -> None:
        self._model, self.edges = model, Contributions(model)

    @cached_property
    def test(self) -> RegulonTest:
        model = self._model
        prior = None if model.settings.prior_weight == 0 else model.prior
        return RegulonTest(*prior_matrices(prior, model.regulators, len(model.genes)))

    @cached_property
    def forecaster(self) -> "Forecaster":
        import torch

        from phoenix_cli.ode.forecaster import Forecaster

        model = self._model
        return Forecaster(model.dynamics, model.arms, model.regulators, torch.device("cpu"))


class ArmComparison:
    """Arms are places in `model.arms`. A reference of None is the target's own start."""

    def __init__(
        self, model: Model, target: int, reference: int | None, cache: ComparisonCache | None = None
    ) -> None:
        assert model.profiles is not None
        self.model, self.profiles = model, model.profiles
        self._cache = cache or ComparisonCache(model)
        self.contrast = Contrast.of_arms(model.profiles, target, reference)
        self.arms = self.contrast.arms

    @cached_property
    def ranking(self) -> Drivers:
        means, cache = self._means(self.contrast), self._cache
        return Drivers(self.model, self.contrast, means, cache.edges, cache.test)

    def drivers(self) -> pd.DataFrame:
        return self.ranking.table()

    def regulators(self) -> pd.DataFrame:
        """Return `drivers`, after the columns on each regulator's edges."""
        edges, count = self._cache.edges, len(self.model.regulators)
        ours, theirs = self._weights * (self.model.regulators[edges.sources] != edges.targets)
        sizes = np.abs([ours, theirs, ours - theirs])
        sums = np.array([np.bincount(edges.sources, each, count) for each in sizes])
        p_values = rewiring.fisher_p_values(self._edge_p_values, edges.sources, count)
        table = rewiring.strength_table(self.model, sums, p_values)
        if self.rewiring is None:
            table[["log2_fold_change", "rewiring"]] = np.nan
        activities = self.drivers().drop(columns=["onset", "called", "against_mrna"])
        return activities[["gene"]].merge(table).merge(activities)

    def genes(self) -> pd.DataFrame:
        """Return a row per gene, the most significant first, or else the most changed."""
        p_values = self.contrast.p_values(self.profiles.genes)
        if p_values is None:
            contrast, p_values = self.contrast, np.full(len(self.model.genes), np.nan)
        else:  # a change is given at the times that its test saw
            contrast = self.contrast.replicated()
        differences = contrast.of(self._means(contrast))
        peak = at_peak(differences)
        changes = differences[peak]
        table = pd.DataFrame(
            {
                "gene": self.model.genes,
                "change": changes,
                "peak_time": sheet_times(self.model, contrast.times)[peak[1]],
                "p_value": p_values,
                "fdr": false_discovery_rates(p_values),
                "drivers": self._drivers(contrast, changes, peak[1]),
            }
        )
        return table.iloc[np.lexsort((-np.abs(changes), p_values))].reset_index(drop=True)

    def edges(self, top: int) -> pd.DataFrame:
        """Return the probable edges whose weight differs most."""
        edges, weights, p_values = self._cache.edges, self._weights, self._edge_p_values
        order = np.lexsort((p_values, -np.abs(weights[0] - weights[1])))
        order = order[edges.probable[order]][: top if self.rewiring else 0]
        sources, targets = edges.sources[order], edges.targets[order]
        table = rewiring.edge_difference_table(self.model, sources, targets, weights[:, order])
        return table.assign(p_value=p_values[order], fdr=false_discovery_rates(p_values)[order])

    @cached_property
    def rewiring(self) -> rewiring.Rewiring | None:
        if self.contrast.from_start or not self.contrast.matched:
            return None
        tested = self.contrast.replicated()
        enough = len(tested.target) >= rewiring.FEWEST_TIMES
        means = self._means(tested if enough else self.contrast)
        return rewiring.compare_slopes(self._cache.edges, self.contrast, means)

    @property
    def _edge_p_values(self) -> np.ndarray:
        untested = np.full(len(self._cache.edges.sources), np.nan)
        return self.rewiring.p_values if self.rewiring else untested

    @cached_property
    def _weights(self) -> np.ndarray:
        """The target's and the reference's effects, in the model's time."""
        edges, model = self._cache.edges, self.model
        changes = np.zeros((2, 1)) if self.rewiring is None else self.rewiring.changes
        rates = model.dynamics.field.rate[edges.targets]
        return (edges.slopes + changes) * rates / model.scaling.spread

    def _means(self, contrast: Contrast) -> np.ndarray:
        """Return genes x groups: the replicates' means, if the contrast has them throughout."""
        summary, groups = self.profiles.genes, contrast.groups
        if summary is not None and (self.profiles.sizes[groups] > 1).all():
            return summary.means
        # One fitted trajectory would follow a single branch of a population of cells.
        return self._fitted if self.profiles.populations is None else self.profiles.populations

    @cached_property
    def _fitted(self) -> np.ndarray:
        """The arms' fitted trajectories, which stand in for single samples."""
        model, contrast, times = self.model, self.contrast, self.profiles.times
        forecaster, grid = self._cache.forecaster, np.unique(times[contrast.groups])
        start = forecaster.fitted([model.arms[arm] for arm in self.arms])
        path = forecaster.follow(start, grid).expression.numpy()
        states = np.full((len(model.genes), len(times)), np.nan, np.float32)
        for column, groups in enumerate(np.split(contrast.groups, [len(contrast.target)])):
            states[:, groups] = path[grid.searchsorted(times[groups]), :, column].T
        return model.scaling.from_state(states)

    def _drivers(self, contrast: Contrast, changes: np.ndarray, peaks: np.ndarray) -> np.ndarray:
        """Name the regulators whose change explains most of each gene's, at its peak."""
        edges, names = self._cache.edges, self.model.regulator_names
        delayed = edges.differences(contrast)
        own = changes[edges.targets]
        parts = edges.slopes * delayed[np.arange(len(own)), peaks[edges.targets]] * np.sign(own)
        order = np.argsort(-parts, kind="stable")
        order = order[(edges.probable & (parts > LEAST_SHARE * np.abs(own)))[order]]
        drivers: list[list[str]] = [[] for _ in changes]
        for source, target in zip(edges.sources[order], edges.targets[order], strict=True):
            drivers[target].append(names[source])
        return np.array([";".join(each[:MOST_DRIVERS]) for each in drivers], object)


def evident_comparisons(model: Model) -> Iterator[ArmComparison]:
    """Set each arm against its control or its start, where they have a time to compare.

    One at a time, since each holds a table of all groups, and a screen has hundreds.
    """
    if pairs := evident_pairs(model):
        cache = ComparisonCache(model)
        comparisons = (ArmComparison(model, *pair, cache) for pair in pairs)
        yield from (each for each in comparisons if len(each.contrast.target))
