"""A pooled CRISPR screen, read out in single cells at one time."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse

from phoenix_cli.errors import InputError
from phoenix_cli.simulation import draws
from phoenix_cli.simulation.cultures import MOST_TEST_KNOCKOUTS, TYPICAL_NOISE
from phoenix_cli.simulation.organism import Organism
from phoenix_cli.simulation.response import perturbation_effects

if TYPE_CHECKING:
    from anndata import AnnData

SCREEN_CELLS, SCREEN_TARGETS, GUIDES = 6000, 24, 3
CONTROL_GUIDE = "non-targeting"
_CONTROL_SHARE, _LEAST_EFFICACY = 0.1, 0.6
_MEDIAN_COUNT, _DISPERSION, _MRNA_LEFT = 0.5, 0.1, 0.3
_CELLS_AT_ONCE = 2000


@dataclass(frozen=True)
class PooledScreen:
    expression: "AnnData"  # sparse counts; obs: target, guide, replicate
    prior: pd.DataFrame
    truth: pd.DataFrame
    test_knockouts: pd.DataFrame  # log2 changes, genes x regulators that were no targets

    def files(self) -> dict[str, "pd.DataFrame | AnnData"]:
        return {
            "cells.h5ad": self.expression,
            "prior.tsv": self.prior,
            "truth.tsv": self.truth,
            "test_knockouts.tsv": draws.rounded(self.test_knockouts),
        }


def run_screen(
    organism: Organism,
    generator: np.random.Generator,
    cells: int,
    targets: int,
    replicates: int,
    prior: draws.PriorQuality,
) -> PooledScreen:
    """Half of the targets regulate, up to half of the regulators. The rest lose only their mRNA.

    Each guide fails in some of its cells, and each replicate has its own offsets.
    """
    from anndata import AnnData

    genes, regulators = organism.measured, organism.regulators
    acting = generator.permutation(regulators)[: min(targets + 1, len(regulators)) // 2].tolist()
    others = generator.permutation(genes.difference(regulators))[: targets - len(acting)].tolist()
    if len(acting) + len(others) < targets:
        raise InputError(f"--mutants is {targets:,}, and there are too few genes. Raise --genes.")
    unseen = sorted(regulators.difference(acting))[:MOST_TEST_KNOCKOUTS]
    changes = perturbation_effects(organism, acting + unseen, np.inf)
    folds = np.ones((1 + targets, len(genes)))
    folds[1 : 1 + len(acting)] = 2 ** changes[acting].to_numpy().T
    folds[np.arange(1 + len(acting), 1 + targets), genes.get_indexer(pd.Index(others))] = _MRNA_LEFT

    target = generator.integers(1, 1 + targets, cells) * (generator.random(cells) > _CONTROL_SHARE)
    guide, replicate = (generator.integers(count, size=cells) for count in (GUIDES, replicates))
    efficacy = generator.uniform(_LEAST_EFFICACY, 1, (1 + targets, GUIDES))
    edited = target * (generator.random(cells) < efficacy[target, guide])
    levels = organism.genes.abundance[genes].to_numpy()
    levels = levels * _MEDIAN_COUNT / np.median(levels)
    levels = levels * draws.draw_factors(TYPICAL_NOISE.batch, (replicates, len(genes)), generator)
    blocks = []
    for rows in np.array_split(np.arange(cells), -(-cells // _CELLS_AT_ONCE)):
        depths = draws.draw_factors(TYPICAL_NOISE.depth, (len(rows), 1), generator)
        means = folds[edited[rows]] * levels[replicate[rows]] * depths
        counts = draws.draw_counts(means, _DISPERSION, generator)
        blocks.append(sparse.csr_matrix(counts, dtype=np.float32))
    labels = pd.Series(np.array([CONTROL_GUIDE, *acting, *others], object)[target])
    obs = pd.DataFrame({"target": labels})
    obs["guide"] = labels + [f"_g{number + 1}" for number in guide]
    obs["replicate"] = [f"rep{number + 1}" for number in replicate]
    obs = obs.astype("category").set_axis([f"cell{number}" for number in range(cells)])
    data = AnnData(sparse.vstack(blocks, "csr"), obs, pd.DataFrame(index=genes.rename(None)))
    listed = draws.draw_prior(organism.truth, genes, prior, generator)
    return PooledScreen(data, listed, organism.truth, changes[unseen])
