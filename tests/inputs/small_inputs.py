"""Small inputs for the readers' tests, and a comparison of what was read."""

import numpy as np
import pandas as pd

from phoenix_cli.api.inputs import load_dataset
from phoenix_cli.dataset.description import describe_dataset
from phoenix_cli.options.input_files import InputOptions

GENES = ["ESRRB", "GATA6", "KLF4", "LIN28A", "MYC", "NANOG", "PAX6", "POU5F1", "SOX2", "TBXT"]
EDGES = [
    ("SOX2", "NANOG", 1), ("SOX2", "KLF4", 1), ("SOX2", "GATA6", -1), ("SOX2", "PAX6", 1),
    ("MYC", "LIN28A", 1), ("MYC", "TBXT", -1), ("MYC", "ESRRB", 1), ("MYC", "KLF4", 1),
]  # fmt: skip


def sheet(trajectories=("r1", "r2"), times=(0, 1, 2, 4)):
    rows = [(f"{name}_{time}h", name, time) for name in trajectories for time in times]
    return pd.DataFrame(rows, columns=["sample", "trajectory", "time"])


def expression(samples=None, genes=GENES, seed=0):
    """Log values with three decimals, which text and float32 both hold."""
    samples = list(sheet()["sample"] if samples is None else samples)
    values = np.random.default_rng(seed).uniform(2, 12, (len(genes), len(samples))).round(3)
    return pd.DataFrame(values, pd.Index(genes, name="gene"), samples)


def counts(depths, genes=60, seed=0):
    generator = np.random.default_rng(seed)
    means = 2 ** generator.uniform(6, 12, (genes, 1)) * np.asarray(depths)
    names = pd.Index([f"G{number:03}" for number in range(genes)], name="gene")
    return pd.DataFrame(generator.poisson(means), names, list(sheet()["sample"]))


def prior(edges=EDGES):
    return pd.DataFrame(edges, columns=["source", "target", "weight"])


def load(table, network=None, samples=None, **options):
    return load_dataset(table, network, samples, InputOptions(**options))


def summary(dataset):
    return "\n".join(describe_dataset(dataset))


def named_edges(dataset):
    genes, found = dataset.genes + dataset.unmeasured, dataset.prior
    rows = zip(found.sources, found.targets, found.signs, strict=True)
    return {(genes[source], genes[target], sign) for source, target, sign in rows}


def values_of(dataset):
    """Genes x samples, under their names."""
    values = dataset.values if dataset.cells is None else dataset.cells.values(slice(None))
    return pd.DataFrame(values, getattr(dataset, "genes", None), dataset.experiment.samples)


def table_of(dataset):
    """The experiment in words, a row per sample, in the order of the samples' names."""
    found = dataset.experiment
    regulators = (*getattr(dataset, "genes", ()), *dataset.unmeasured)

    def several(names, marks):
        return ["|".join(sorted(np.array(names, dtype=object)[row])) for row in marks]

    sets = [
        "+".join(sorted(f"{regulators[each.regulator]}:{each.mode}" for each in some))
        for some in found.perturbations
    ]
    columns = {
        "time": found.times,
        "condition": several([each.name for each in found.conditions], found.serves),
        "lineage": several(found.lineage_names, found.lineages),
        "perturbation": np.array(sets)[found.perturbation],
    }
    for name in ("trajectory", "replicate", "batch"):
        columns[name] = np.array([*getattr(found, f"{name}_names"), ""])[getattr(found, name)]
    columns |= dict(zip(found.input_names, found.inputs.T, strict=True))
    return pd.DataFrame(columns, found.samples).sort_index()


def times_of(dataset):
    return sorted(dataset.experiment.times.tolist())


def assert_same(first, second):
    """A fit gets the same numbers in the same order, whatever the labels."""
    assert (first.genes, first.unmeasured) == (second.genes, second.unmeasured)
    assert first.preparation.replication == second.preparation.replication
    np.testing.assert_array_equal(values_of(first), values_of(second))
    numbers = "times serves perturbation inputs trajectory replicate batch lineages"
    for name in numbers.split():
        np.testing.assert_array_equal(
            getattr(first.experiment, name), getattr(second.experiment, name), name
        )
    assert first.experiment.perturbations == second.experiment.perturbations
    np.testing.assert_equal(vars(first.scaling), vars(second.scaling))
    np.testing.assert_equal(first.prior and vars(first.prior), second.prior and vars(second.prior))
    np.testing.assert_array_equal(first.regulators, second.regulators)


def experiment(arms=("wt", "ko"), replicates=3, times=(0, 1, 2, 4), seed=0, genes=40):
    """Log values and a sheet. Each `arm` responds in its own way; `number` counts replicates."""
    generator = np.random.default_rng(seed)
    rows = [(arm, n + 1, time) for arm in arms for n in range(replicates) for time in times]
    samples = pd.DataFrame(rows, columns=["arm", "number", "time"])
    samples.insert(0, "sample", [f"S{number:03}" for number in range(len(samples))])
    responses = generator.normal(size=(genes, len(arms)))[:, pd.factorize(samples["arm"])[0]]
    values = generator.uniform(5, 11, (genes, 1)) + responses * np.tanh(samples["time"].to_numpy())
    values += generator.normal(0, 0.15, values.shape)
    names = pd.Index([f"G{number:03}" for number in range(genes)], name="gene")
    return pd.DataFrame(values.round(4), names, samples["sample"].to_numpy()), samples


def with_offsets(table, labels, size=0.5, seed=1):
    """Add to each gene an offset of its own for each label."""
    codes = pd.factorize(np.asarray(labels))[0]
    return (
        table + np.random.default_rng(seed).normal(0, size, (len(table), codes.max() + 1))[:, codes]
    )
