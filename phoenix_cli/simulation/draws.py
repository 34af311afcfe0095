"""What the designs share: random names, edges with hubs, partly wrong priors, and counts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from phoenix_cli.errors import InputError

Names = Sequence[str] | np.ndarray | pd.Index


@dataclass(frozen=True)
class PriorQuality:
    coverage: float = 0.6  # the share of the true edges that the prior lists
    wrong: float = 0.5  # the share of the prior that is no true edge
    signed: bool = False

    def __post_init__(self) -> None:
        for option, share in {"coverage": self.coverage, "noise": self.wrong}.items():
            if not 0 <= share <= 1:
                raise InputError(f"--prior-{option} is {share}. Give a share from 0 to 1.")


TYPICAL_PRIOR = PriorQuality()


def gene_names(count: int, generator: np.random.Generator) -> np.ndarray:
    """Return G1, G2, ... in a random order, so that a name says nothing about its role."""
    names = np.array([f"G{number:0{len(str(count))}}" for number in range(1, count + 1)])
    return generator.permutation(names)


def draw_edges(
    regulators: Names,
    targets: Names,
    degree_shares: Sequence[float],
    generator: np.random.Generator,
) -> pd.DataFrame:
    """Give a target k regulators with the probability `degree_shares[k]`, favouring some hubs."""
    degrees = generator.choice(len(degree_shares), len(targets), p=degree_shares)
    popularity = generator.lognormal(0, 0.7, len(regulators))
    sources = generator.choice(regulators, degrees.sum(), p=popularity / popularity.sum())
    # One edge for each regulator, as far as they go, so that none is left without a target.
    reserved = generator.permutation(len(sources))[: len(regulators)]
    sources[reserved] = np.asarray(regulators)[: len(reserved)]
    return signed_edges(sources, np.repeat(np.asarray(targets), degrees), generator)


def signed_edges(sources: Names, targets: Names, generator: np.random.Generator) -> pd.DataFrame:
    """Return the distinct pairs of different genes, of which two in three activate."""
    signs = np.where(generator.random(len(sources)) < 2 / 3, 1, -1)
    edges = pd.DataFrame({"source": sources, "target": targets, "weight": signs})
    return edges[edges.source != edges.target].drop_duplicates(["source", "target"])


def sorted_edges(edges: pd.DataFrame) -> pd.DataFrame:
    """Return source, target and weight, in an order that reveals nothing."""
    edges = edges[["source", "target", "weight"]]
    return edges.sort_values(["source", "target"], ignore_index=True)


def rounded(truth: pd.DataFrame) -> pd.DataFrame:
    """Round a table for its file. Adding 0 turns -0.0 into 0.0."""
    return truth.round(3) + 0.0


def summing(labels: pd.Series, names: pd.Index) -> sparse.csr_array:
    """Return the matrix that adds up rows by their labels, in the order of `names`."""
    places = names.get_indexer(pd.Index(labels)), np.arange(len(labels))
    return sparse.csr_array((np.ones(len(labels)), places), shape=(len(names), len(labels)))


def free_numbers(
    total: int, taken: np.ndarray, count: int, generator: np.random.Generator
) -> np.ndarray:
    """Draw `count` numbers below `total` that are not `taken`, or as many as there are."""
    count = min(count, total - len(taken))
    # Drawing len(taken) extra numbers leaves enough that are free, without listing them all.
    drawn = generator.choice(total, count + len(taken), replace=False)
    return drawn[~np.isin(drawn, taken)][:count]


def draw_prior(
    truth: pd.DataFrame, genes: Names, quality: PriorQuality, generator: np.random.Generator
) -> pd.DataFrame:
    """Mix true edges with other pairs of the same regulators and `genes`.

    A prior that is all wrong has as many edges as its coverage would have kept.
    """
    kept = round(quality.coverage * len(truth))
    if quality.wrong == 1:
        kept, wanted = 0, kept
    else:
        wanted = round(kept * quality.wrong / (1 - quality.wrong))
    sources, targets = pd.Index(truth.source.unique()), pd.Index(genes)
    measured = sources.intersection(targets)
    taken = sources.get_indexer(measured.append(pd.Index(truth.source))) * len(targets)
    taken += targets.get_indexer(measured.append(pd.Index(truth.target)))  # self-pairs and edges
    free = free_numbers(len(sources) * len(targets), np.unique(taken), wanted, generator)
    wrong = signed_edges(sources[free // len(targets)], targets[free % len(targets)], generator)
    prior = sorted_edges(pd.concat([truth.sample(kept, random_state=generator), wrong]))
    return prior if quality.signed else prior.assign(weight=1)


def draw_counts(
    means: np.ndarray, dispersion: float | np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    """Draw negative binomial counts with the variance mean + dispersion * mean^2."""
    if np.any(dispersion):
        means = generator.gamma(1 / dispersion, means * dispersion)
    return generator.poisson(means)


def draw_factors(
    deviation: float, shape: int | tuple[int, ...], generator: np.random.Generator
) -> np.ndarray:
    """Draw factors around 1, such as depths, whose log2 has this standard `deviation`."""
    return 2 ** generator.normal(0, deviation, shape)
