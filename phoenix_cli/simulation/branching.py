"""A single-cell time course of a lineage, and the truths to score it against."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse

from phoenix_cli.simulation import draws
from phoenix_cli.simulation.lineage import Lineage, Population
from phoenix_cli.simulation.organism import perturbed_folds, time_grid

if TYPE_CHECKING:
    from anndata import AnnData

BRANCHING_CELLS = 3600
DAYS = (0, 2, 6, 8, 10, 12)
MOST_TEST_VELOCITIES = 1000  # cells
_FATE_CELLS = 2000  # that are followed to find a knock-out's true effect
_CELLS_AT_ONCE = 300
_DISPERSION = 0.05
_DEPTH_DEVIATION, _DONOR_DEVIATION = 0.45, 0.2  # standard deviations in log2


@dataclass(frozen=True)
class BranchingCells:
    expression: "AnnData"  # sparse counts; obs: day, cell_type, and any donor or perturbation
    prior: pd.DataFrame
    truth: pd.DataFrame
    test_cells: "AnnData"  # of a day that `expression` lacks
    test_velocity: pd.DataFrame  # regulated genes x some cells, in normalised counts per day
    lineage: Lineage

    @cached_property
    def test_fates(self) -> pd.DataFrame:
        """Regulators x cell types: how a knock-out from day 0 changes the last day's shares."""
        core, last_day = self.lineage.core(), self.expression.obs.day.max()

        def shares(perturbation: str) -> np.ndarray:
            folds = np.tile(perturbed_folds(perturbation, core.regulators)[:, None], _FATE_CELLS)
            same_noise = np.random.default_rng(0)
            return Population(core, folds, same_noise).advance(last_day).shares()

        regulators = pd.Index(sorted(self.lineage.regulators), name="regulator")
        changes, control = pd.DataFrame(0.0, regulators, core.cell_types), shares("")
        for name in core.regulators:
            changes.loc[name] = shares(name) - control
        return changes

    def files(self) -> dict[str, "pd.DataFrame | AnnData"]:
        return {
            "cells.h5ad": self.expression,
            "prior.tsv": self.prior,
            "truth.tsv": self.truth,
            "test_cells.h5ad": self.test_cells,
            "test_velocity.tsv.gz": draws.rounded(self.test_velocity.astype(float)),
            "test_fates.tsv": draws.rounded(self.test_fates),
        }


def sample_cells(
    lineage: Lineage,
    generator: np.random.Generator,
    cells: int = BRANCHING_CELLS,
    times: Sequence[float] = DAYS,
    depth: float = 1.8,
    donors: int = 1,
    perturbations: Sequence[str] = (),
    velocity_noise: float | None = None,
    prior: draws.PriorQuality = draws.TYPICAL_PRIOR,
) -> BranchingCells:
    """Sequence `cells` cells, spread evenly over the days in `times`.

    `depth` is about the mean count of a typical gene. The test cells are from the middle of
    the first widest gap. Cells get a donor, and one of `perturbations` or "control", at random.
    With `velocity_noise`, the layer "velocity" holds the true velocities plus Gaussian noise of
    that many times each gene's standard deviation.
    """
    days = time_grid(times)
    hidden_day = sum(max(pairwise(days), key=lambda gap: gap[1] - gap[0])) / 2
    for_cells, for_test, for_layer, for_prior = generator.spawn(4)
    sampler = _Sampler(lineage, depth, donors, perturbations, generator)
    sizes = np.bincount(np.arange(cells) % len(days), minlength=len(days))
    every = 1 if velocity_noise is not None else math.ceil(cells / MOST_TEST_VELOCITIES)
    data, velocity = sampler.sample(dict(zip(days, sizes, strict=True)), "cell", every, for_cells)
    test_cells, _ = sampler.sample({hidden_day: sizes[0]}, "test", sizes[0], for_test)
    if velocity_noise is not None:
        data.layers["velocity"] = _noisy_layer(velocity, data.var_names, velocity_noise, for_layer)
    return BranchingCells(
        expression=data,
        prior=draws.draw_prior(lineage.truth, data.var_names, prior, for_prior),
        truth=lineage.truth,
        test_cells=test_cells,
        test_velocity=velocity.iloc[:, :: math.ceil(velocity.shape[1] / MOST_TEST_VELOCITIES)],
        lineage=lineage,
    )


class _Sampler:
    def __init__(
        self,
        lineage: Lineage,
        depth: float,
        donors: int,
        perturbations: Sequence[str],
        generator: np.random.Generator,
    ) -> None:
        self._lineage = lineage
        self._genes = lineage.genes.index.union(lineage.filler.index).sort_values().rename(None)
        self._columns = self._genes.get_indexer(lineage.genes.index).astype(np.int32)
        self._filler_columns = self._genes.get_indexer(lineage.filler.index).astype(np.int32)
        self._filler = depth * lineage.filler.to_numpy()
        offsets = draws.draw_factors(_DONOR_DEVIATION, (len(lineage.genes), donors), generator)
        self._scales = depth * lineage.genes.abundance.to_numpy()[:, None] * offsets
        folds = [perturbed_folds(name, lineage.regulators) for name in ["", *perturbations]]
        self._folds = np.column_stack(folds)
        self._labels = {
            "cell_type": lineage.cell_types,
            "donor": [f"donor{number}" for number in range(1, donors + 1)],
            "perturbation": ["control", *perturbations],
        }

    def sample(
        self, sizes: dict[float, int], prefix: str, every: int, generator: np.random.Generator
    ) -> tuple["AnnData", pd.DataFrame]:
        """Return the cells of each day, and the velocities of one in `every`."""
        from anndata import AnnData

        counts, codes, velocities, done = [], [], [], 0
        for day, size in sizes.items():
            for means, drift, batch_codes in self._batches(day, size, generator):
                counts.append(self._counts(means, generator))
                codes.append(batch_codes)
                totals = means.sum(axis=0) + self._filler.sum()
                of_shares = (drift - means * drift.sum(axis=0) / totals) / totals
                velocities.append(of_shares[:, -done % every :: every].astype(np.float32))
                done += len(totals)
        days = np.repeat(list(sizes), list(sizes.values())).astype(float)
        obs = pd.DataFrame({"day": days}, [f"{prefix}{number}" for number in range(done)])
        for (column, labels), code in zip(self._labels.items(), np.hstack(codes), strict=True):
            if len(labels) > 1:
                obs[column] = pd.Categorical.from_codes(code, pd.Index(labels))
        matrix = sparse.vstack(counts, format="csr")
        common_depth = np.median(np.asarray(matrix.sum(axis=1)))
        normalised = common_depth * np.hstack(velocities)
        velocity = pd.DataFrame(normalised, self._lineage.genes.index, obs.index[::every])
        return AnnData(matrix, obs, pd.DataFrame(index=self._genes)), velocity.sort_index()

    def _batches(
        self, day: float, size: int, generator: np.random.Generator
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yield the expected counts of the regulated genes, their drift, and the labels' codes."""
        while size:
            donor = generator.integers(self._scales.shape[1], size=_CELLS_AT_ONCE)
            label = generator.integers(self._folds.shape[1], size=_CELLS_AT_ONCE)
            cells = Population(self._lineage, self._folds[:, label], generator).advance(day)
            # Keeping a cell in proportion to its clone's growth leaves the cells independent.
            probabilities = np.exp(cells.log_weights - cells.log_weights.max())
            kept = np.flatnonzero(generator.random(_CELLS_AT_ONCE) < probabilities)[:size]
            size -= len(kept)
            scales = self._scales[:, donor[kept]]
            codes = np.vstack([cells.types(), donor, label])[:, kept]
            yield scales * cells.mrna[:, kept], scales * cells.velocity()[:, kept], codes

    def _counts(self, means: np.ndarray, generator: np.random.Generator) -> sparse.csr_matrix:
        depths = draws.draw_factors(_DEPTH_DEVIATION, means.shape[1], generator)
        regulated = sparse.csr_matrix(draws.draw_counts(means * depths, _DISPERSION, generator).T)
        shape = len(depths), len(self._genes)
        entries = regulated.data, self._columns[regulated.indices], regulated.indptr
        counts = sparse.csr_matrix(entries, shape, np.float32).sorted_indices()
        if not len(self._filler):
            return counts
        # Most filler counts are 0, so draw each gene's molecules and deal them out to the cells.
        columns = np.repeat(self._filler_columns, generator.poisson(self._filler * depths.sum()))
        rows = generator.choice(len(depths), len(columns), p=depths / depths.sum())
        return counts + sparse.csr_matrix((np.ones(len(rows), np.float32), (rows, columns)), shape)


def _noisy_layer(
    velocity: pd.DataFrame, genes: pd.Index, noise: float, generator: np.random.Generator
) -> np.ndarray | sparse.csr_matrix:
    """Return cells x genes. Filler genes have no velocity, and make the layer sparse."""
    values = velocity.to_numpy().T
    errors = generator.standard_normal(values.shape, np.float32)
    values = values + noise * values.std(axis=0) * errors
    if len(velocity) == len(genes):
        return values
    placing = sparse.identity(len(genes), np.float32, "csr")[genes.get_indexer(velocity.index)]
    return sparse.csr_matrix(values) @ placing
