"""Small inputs for the readers' tests, and a comparison of what was read."""

from types import SimpleNamespace

import numpy as np
import pandas as pd

from phoenix_cli.api.inputs import InputOptions, describe_dataset, load_dataset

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


def as_model(dataset):
    """All that the readers use of a model."""
    return SimpleNamespace(
        genes=dataset.course.genes, scaling=dataset.scaling, preparation=dataset.preparation
    )


def named_edges(dataset):
    genes, found = dataset.course.genes, dataset.prior
    rows = zip(found.sources, found.targets, found.signs, strict=True)
    return {(genes[source], genes[target], sign) for source, target, sign in rows}


def assert_same(first, second):
    assert first.course.genes == second.course.genes
    assert first.course.replication == second.course.replication
    for name in ("values", "times", "series"):
        np.testing.assert_array_equal(getattr(first.course, name), getattr(second.course, name))
    np.testing.assert_equal(vars(first.scaling), vars(second.scaling))
    np.testing.assert_equal(first.prior and vars(first.prior), second.prior and vars(second.prior))
    np.testing.assert_array_equal(first.regulators, second.regulators)
