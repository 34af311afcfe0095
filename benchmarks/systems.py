"""Simulated data that only benchmarks need: sigmoid systems, and data with no regulation."""

from dataclasses import dataclass, replace

import anndata
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.integrate import solve_ivp
from scipy.special import expit

from phoenix_cli.simulation.cultures import TIMES, TYPICAL_NOISE, sample_sheet, sequenced
from phoenix_cli.simulation.draws import (
    TYPICAL_PRIOR,
    PriorQuality,
    draw_counts,
    draw_edges,
    draw_factors,
    draw_prior,
    gene_names,
    sorted_edges,
)
from phoenix_cli.simulation.organism import Regimen, random_organism

NO_EDGES = pd.DataFrame(columns=["source", "target", "weight"])


@dataclass(frozen=True)
class Sigmoid:
    """dx/dt = rates * (logistic(biases + weights @ (x - 1/2)) - x), genes in sorted order."""

    weights: np.ndarray  # targets x sources
    biases: np.ndarray
    rates: np.ndarray

    def solve(self, starts, times):
        """Return genes x series x times from `starts` (genes x series) at `times[0]`."""

        def derivative(_, flat):
            states = flat.reshape(starts.shape)
            goals = expit(self.biases[:, None] + self.weights @ (states - 0.5))
            return (self.rates[:, None] * (goals - states)).ravel()

        span = (times[0], times[-1])
        solution = solve_ivp(derivative, span, starts.ravel(), t_eval=times, rtol=1e-6, atol=1e-8)
        return solution.y.reshape(*starts.shape, len(times))


@dataclass(frozen=True)
class Data:
    expression: pd.DataFrame | anndata.AnnData
    samples: pd.DataFrame | None
    prior: pd.DataFrame
    truth: pd.DataFrame
    system: Sigmoid | None = None
    clean: pd.DataFrame | None = None  # the system's states, before noise and counting


def sigmoid_series(
    seed,
    regulators=15,
    series=40,
    genes=200,
    times=(0, 0.5, 1, 2, 3, 5),
    noise=0.05,
    counts=False,
    wrong=0.3,
    signed=False,
    steepness=1.0,
    tripled=0,
):
    """Series from uniform starts, in which mRNA is the activity.

    With `counts`, Poisson counts of uneven depth replace the Gaussian noise, and a state of 0 to 1
    spans a 16-fold range. The prior lacks the share `wrong` of the edges, and has as many others.
    A seed keeps its system and prior whatever the series, and its first series as more are added.
    `steepness` multiplies every weight. The first `tripled` regulators have thrice theirs, and the
    starts and the noise are then new.
    """
    for_system, for_starts, for_noise = np.random.default_rng(seed).spawn(3)
    names = gene_names(genes, for_system)
    truth = sorted_edges(draw_edges(names[:regulators], names, (0, 0.4, 0.35, 0.25), for_system))
    names = pd.Index(np.sort(names), name="gene")
    weights = np.zeros((genes, genes))
    places = names.get_indexer(truth.target), names.get_indexer(truth.source)
    weights[places] = truth.weight * for_system.uniform(3, 7, len(truth))
    weights *= steepness
    weights[:, names.get_indexer(truth.source.unique()[:tripled])] *= 3
    if tripled:
        for_starts, for_noise = for_starts.spawn(2)
    system = Sigmoid(
        weights, for_system.normal(0, 0.5, genes), draw_factors(0.7, genes, for_system)
    )
    quality = PriorQuality(1 - wrong if wrong < 1 else 1, wrong, signed)
    prior = draw_prior(truth, names, quality, for_system)

    states = system.solve(for_starts.random((series, genes)).T, times).reshape(genes, -1)
    samples = pd.DataFrame(
        [(f"s{n}_t{time:g}", f"s{n}", time) for n in range(1, series + 1) for time in times],
        columns=["sample", "trajectory", "time"],
    )
    if counts:
        means = 200 * draw_factors(1, (genes, 1), for_system) * 16 ** (states - 0.5)
        values = draw_counts(means * draw_factors(0.5, len(samples), for_noise), 0, for_noise)
    else:
        values = states + for_noise.normal(0, noise, states.shape)
    expression, clean = (pd.DataFrame(x, names, list(samples["sample"])) for x in (values, states))
    return Data(expression, samples, prior, truth, system, clean)


def screen(seed, genes=300, perturbed=12, replicates=2, controls=24, mode="ko", size=1.0):
    """Log values at one time. Each regulator has 10 targets, and pushes one of three programmes.

    `clean` holds the true changes from knocking out the three regulators that were not perturbed.
    """
    generator, count = np.random.default_rng(seed), perturbed + 3
    names = pd.Index([f"G{n:03}" for n in range(genes)], name="gene")
    owners = np.arange(10 * count) % count
    truth = pd.DataFrame({"source": names[owners], "target": names[count : 11 * count]})
    effects = 0.35 * generator.normal(size=(genes, 3))[:, np.arange(count) % 3]
    effects[:count] = np.eye(count)
    effects[count + np.arange(len(owners)), owners] += 1
    labels = [""] * controls + [f"{name}:{mode}" for name in names[:perturbed]] * replicates
    activities = generator.normal(0, 0.5, (count, len(labels)))
    depth, own = {"ko": -2, "kd": -1.3, "oe": 2}[mode], np.arange(perturbed * replicates)
    activities[own % perturbed, controls + own] = depth
    values = 8 + size * effects @ activities + generator.normal(0, 0.2, (genes, len(labels)))
    samples = pd.DataFrame(
        {"sample": [f"s{n}" for n in range(len(labels))], "perturbation": labels}
    )
    expression = pd.DataFrame(values, names, list(samples["sample"]))
    changes = pd.DataFrame(-2 * size * effects[:, perturbed:], names, names[perturbed:count])
    truth = truth.assign(weight=1.0)
    return Data(expression, samples, truth, truth, clean=changes)


def smooth_curves(
    seed, genes=800, regulators=40, replicates=3, times=TIMES, latent_factors=None, size=0.7
):
    """Counts of two arms in which nothing regulates anything.

    Each gene has a smooth log2 curve in each arm, of about `size`. With `latent_factors`,
    it follows one or two of that many shared curves instead, which have nothing to do with the
    prior, and on which cultures differ as they do in activities.
    """
    generator = np.random.default_rng(seed)
    abundance, prior = _genes_and_prior(genes, regulators, generator)
    samples = sample_sheet({"control": Regimen(), "stimulated": Regimen()}, times, replicates)
    courses = latent_factors or genes
    logs = np.empty((courses, len(samples)))
    for rows in samples.groupby("condition").indices.values():
        logs[:, rows] = size * _curves(courses, samples.time.to_numpy()[rows], generator)
    if latent_factors:
        of_sample, cultures = samples.trajectory.factorize()
        offsets = generator.normal(0, TYPICAL_NOISE.culture, (courses, len(cultures)))
        logs = _loadings(genes, latent_factors, generator) @ (logs + offsets[:, of_sample])
    means = pd.DataFrame(2**logs, abundance.index, list(samples["sample"])).mul(abundance, axis=0)
    return Data(sequenced(means, samples.batch, TYPICAL_NOISE, generator), samples, prior, NO_EDGES)


def pure_noise(seed, **design):
    """Counts of two arms with batches and uneven depths, in which nothing changes."""
    return smooth_curves(seed, size=0, **design)


def shared_samples(seed, shared=3, across="series", **design):
    """Pure noise in which the first `shared` samples of a series are listed for others too.

    Across "series", all series share one trunk, as lineages do, and there are no conditions.
    Across "arms", the two arms of each replicate share their first libraries.
    """
    data = pure_noise(seed, **design)
    samples = data.samples
    alike = {"series": ["time"], "arms": ["batch", "time"]}[across]
    first = samples.groupby(alike)["sample"].transform("first")
    early = samples.groupby("trajectory").cumcount() < shared
    samples = samples.assign(sample=samples["sample"].mask(early, first))
    if across == "series":
        samples = samples.drop(columns=["condition", "batch"])
    return replace(data, expression=data.expression[samples["sample"].unique()], samples=samples)


def unregulated_cells(
    seed,
    genes=400,
    regulators=24,
    cells=3600,
    days=(0, 2, 6, 8, 10, 12),
    latent_factors=None,
    size=0.7,
):
    """Sparse counts of cells whose genes follow curves as in `smooth_curves`, each at its pace."""
    generator = np.random.default_rng(seed)
    abundance, prior = _genes_and_prior(genes, regulators, generator)
    day = np.sort(np.resize(days, cells))
    logs = size * _curves(
        latent_factors or genes, day * draw_factors(0.3, cells, generator), generator
    )
    if latent_factors:
        logs = _loadings(genes, latent_factors, generator) @ logs
    means = 2 * (abundance / abundance.mean()).to_numpy()[:, None] * 2**logs
    counts = draw_counts(means * draw_factors(0.45, cells, generator), 0.05, generator)
    expression = anndata.AnnData(
        sparse.csr_matrix(counts.T, dtype=np.float32),
        obs=pd.DataFrame({"day": day}, index=[f"cell{n}" for n in range(cells)]),
        var=pd.DataFrame(index=list(abundance.index)),
    )
    return Data(expression, None, prior, NO_EDGES)


def _genes_and_prior(genes, regulators, generator):
    """Borrow both from an organism whose dynamics are then not used."""
    organism = random_organism(generator, genes, regulators)
    prior = draw_prior(organism.truth, organism.measured, TYPICAL_PRIOR, generator)
    return organism.genes.abundance[organism.measured], prior


def _curves(count, times, generator):
    """Return count x times: a rise and a pulse from 0, each of a random height and pace."""
    rise, pulse = generator.normal(size=(2, count, 1))
    slow, fast = times / (times.max() * generator.uniform(0.1, 0.6, (2, count, 1)))
    return rise * slow**2 / (1 + slow**2) + pulse * fast * np.exp(1 - fast)


def _loadings(genes, latent_factors, generator):
    loadings = np.zeros((genes, latent_factors))
    for size in (1, 0.4):
        chosen = generator.integers(latent_factors, size=genes)
        loadings[np.arange(genes), chosen] += generator.normal(0, size, genes)
    return loadings
