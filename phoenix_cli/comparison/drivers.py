"""Rank regulators as drivers of the difference between two arms: an intersection-union test.

p_j = max(p against random regulons, p against the replicates' noise)
"""

import numpy as np
import pandas as pd
from scipy.special import ndtr

from phoenix_cli.activities.table import sign_names
from phoenix_cli.comparison.contrast import Contrast, at_peak
from phoenix_cli.comparison.contributions import Contributions
from phoenix_cli.comparison.regulon_test import RegulonTest
from phoenix_cli.model import Model
from phoenix_cli.p_values import FDR_LEVEL, false_discovery_rates, simes_p_values
from phoenix_cli.result_columns import sheet_times

CLEAR_Z = 2.0  # standard errors
CAUSAL_SHARE = 0.2  # of a change, that a cause accounts for


class Drivers:
    def __init__(
        self,
        model: Model,
        contrast: Contrast,
        means: np.ndarray,
        edges: Contributions,
        test: RegulonTest,
    ) -> None:
        """`means` is genes x groups, on the fitted scale."""
        self.model, self.contrast, self.edges, self.test = model, contrast, edges, test
        self.activities = contrast.of(contrast.profiles.activities)
        self.peak = at_peak(self.activities)
        self.changes = np.nan_to_num(contrast.of(means))
        self.measured = model.regulators < len(model.genes)
        self.own = np.where(self.measured, model.regulators, 0)
        variances = contrast.variances(contrast.profiles.genes)
        self.noise = np.broadcast_to(variances, self.changes.shape)
        # Each regulator's own gene, at the time when its activity differs most.
        times = self.peak[1]
        self.mrna_changes, noise = self.changes[self.own, times], self.noise[self.own, times]
        usual = np.square(self.changes).mean(0)[times]
        self.mrna_moved = self.measured & (self.mrna_changes**2 > usual + CLEAR_Z**2 * noise)
        ours, theirs = (set(model.arms[arm].perturbations) for arm in contrast.arms)
        made = ours if contrast.from_start else ours ^ theirs
        self.perturbed = np.isin(model.regulators, [each.regulator for each in made])

    def table(self) -> pd.DataFrame:
        """Return a row per regulator, best first. `called` also stands where nothing is tested."""
        model, contrast, profiles = self.model, self.contrast, self.contrast.profiles
        sides = profiles.errors[:, contrast.target], profiles.errors[:, contrast.reference]
        changes = model.scaling.spread * self.activities[self.peak]
        errors = model.scaling.spread * np.hypot(*sides)[self.peak]
        by_regulon, scores = self._against_random_regulons()
        by_noise = contrast.p_values(profiles.regulators)
        # A change within its own error is none, whatever else shows.
        by_regulon[np.abs(changes) <= errors] = 1
        if by_noise is None:
            p_values, noise_rates = np.full(len(changes), np.nan), np.zeros(len(changes))
            rates = false_discovery_rates(by_regulon)
        else:
            p_values = np.maximum(by_regulon, by_noise)
            rates, noise_rates = false_discovery_rates(p_values), false_discovery_rates(by_noise)
        called, clarity = rates < FDR_LEVEL, np.abs(changes) / (errors + 1e-12)
        # Where most genes move, no regulon stands out, but the replicates still say who changed.
        order = np.lexsort((-clarity, -scores, noise_rates >= FDR_LEVEL, ~called, ~self.perturbed))
        mrna = np.where(self.measured, self.mrna_changes, np.nan)
        times = sheet_times(model, contrast.times)
        table = pd.DataFrame(
            {
                "gene": model.regulator_names,
                "activity_change": changes,
                "peak_time": times[self.peak[1]],
                "activity_p_value": p_values,
                "activity_fdr": np.where(np.isnan(p_values), np.nan, rates),
                "activity_se": errors,
                "sign_from": sign_names(model),
                "share": self._shares(),
                "mrna_change": mrna,
                "evidence": self._evidence(changes, mrna),
                "induced_by": self._inducers(order[called[order]]),
                "onset": times[self._onsets()],
                "called": called,
                "against_mrna": self.mrna_moved & (mrna * changes < 0),
            }
        )
        return table.iloc[order].reset_index(drop=True)

    def courses(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the differences in activity and in own mRNA, as regulators x compared times."""
        mrna = np.where(self.measured[:, None], self.changes[self.own], np.nan)
        return self.model.scaling.spread * self.activities, mrna

    def _against_random_regulons(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the p-values and the ranking scores, over the times with the peak's direction."""
        centred = self.changes - np.median(self.changes, axis=0)
        noise = self.noise
        signal = np.maximum(centred.var(0) - noise.mean(0), centred.var(0) / 5) + 1e-30
        directions = np.sign(self.activities)
        z, posterior_z = self.test(centred * signal / (signal + noise), directions)
        agreeing = directions == directions[self.peak][:, None]
        p_values = simes_p_values(2 * ndtr(-z * agreeing).T)
        # Nothing competes where the experiment named the regulator, or where there is no prior.
        p_values[self.perturbed | (not len(self.test.signed.genes))] = 0
        return p_values, (posterior_z * agreeing).max(1)

    def _shares(self) -> np.ndarray:
        """Project what each regulator adds to the genes on their whole change."""
        edges, count, readout = self.edges, len(self.activities), self.model.readout
        added = edges.slopes[:, None] * edges.differences(self.contrast)
        shares = np.bincount(edges.sources, (added * self.changes[edges.targets]).sum(1), count)
        if readout is not None and (weak := readout.regulons) is not None:
            slopes, sources = self.model.scaling.spread * weak.slopes.values, weak.slopes.columns
            added = slopes[:, None] * self.activities[sources]
            by_mean = (added * self.changes[weak.genes[weak.slopes.rows]]).sum(1)
            # The regulon's mean and its probable edges describe the same targets.
            shares = np.maximum(shares, np.bincount(sources, by_mean, count))
        return (shares / (np.square(self.changes).sum() + 1e-30)).clip(0, 1)

    def _evidence(self, changes: np.ndarray, mrna: np.ndarray) -> np.ndarray:
        activity = self.model.dynamics.field.activity
        assert activity is not None
        earned = self.model.mrna_predicts_targets
        by_mrna = (activity.mrna + activity.lagged).clip(min=0) * np.nan_to_num(mrna)
        supported = earned & (by_mrna * np.sign(changes) > CAUSAL_SHARE * np.abs(changes))
        return np.select(
            [self.perturbed, (self.test.signed.degrees == 0) & self.measured, supported],
            ["perturbed", "mrna", "targets+mrna"],
            "targets",
        ).astype(object)

    def _inducers(self, drivers: np.ndarray) -> np.ndarray:
        """Name the first driver with an edge that accounts for a clear change of one's own gene.

        No driver is induced by one that acts later, or by one that it led to.
        """
        unexplained, peaks = self.mrna_moved & ~self.perturbed, self.activities[self.peak]
        inducers, onsets = np.full(len(peaks), -1), self._onsets()
        edges, listed = self.edges, self.test.signed
        for driver in drivers:
            signs = np.zeros(len(self.changes))
            if listed.unsigned[driver] < 0.5:
                signs[listed.genes] = listed.listing[:, [driver]].toarray()[:, 0]
            probable = (edges.sources == driver) & edges.probable
            signs[edges.targets[probable]] = edges.slopes[probable]
            found = unexplained & (signs[self.own] * self.mrna_changes * peaks[driver] > 0)
            found[drivers[onsets[drivers] < onsets[driver]]] = False
            cause = driver
            while cause >= 0:
                found[cause], cause = False, inducers[cause]
            inducers[found] = driver
            unexplained &= ~found
        return np.array([*self.model.regulator_names, ""], object)[inducers]

    def _onsets(self) -> np.ndarray:
        """Return the place of the first time at which each change is half its largest."""
        peaks = self.activities[self.peak][:, None]
        return (self.activities * np.sign(peaks) >= np.abs(peaks) / 2).argmax(1)
