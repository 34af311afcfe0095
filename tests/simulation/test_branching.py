import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp

from phoenix_cli.simulation.branching import sample_cells
from phoenix_cli.simulation.lineage import Population, random_lineage
from phoenix_cli.simulation.promoters import Promoters


@pytest.fixture(scope="module")
def lineage():
    return random_lineage(np.random.default_rng(0), 40, 10)


def population(lineage, cells):
    return Population(lineage, np.ones((len(lineage.regulators), cells)), np.random.default_rng(1))


def normalised_means(cells, depth):
    counts = cells.X.toarray()
    return pd.Series(
        (counts / counts.sum(axis=1, keepdims=True)).mean(axis=0) * depth, cells.var_names
    )


@pytest.mark.parametrize(
    ("seed", "fates", "regulators"), [(1, 2, 3), (2, 3, 24), (3, 3, 8), (4, 5, 20)]
)
def test_progenitors_reach_every_fate(seed, fates, regulators):
    cells = population(
        random_lineage(np.random.default_rng(seed), 50, regulators, fates).core(), 500
    )
    assert cells.shares()[0] == 1
    assert cells.advance(12).shares()[2:].min() > 0.4 / fates


def test_without_noise_cells_follow_the_differential_equation(lineage, monkeypatch):
    monkeypatch.setattr("phoenix_cli.simulation.lineage._NOISE", 0)
    cells, count = population(lineage, 1), len(lineage.regulators)
    promoters = Promoters(lineage.edges, lineage.regulators, lineage.genes.index, "hill")
    drive = lineage.proteins.drive.reindex(lineage.genes.index, fill_value=1).to_numpy()
    rates = np.append(lineage.genes.decay, lineage.proteins.turnover)

    def derivative(_, state):
        made = drive * promoters(state[-count:, None])[:, 0]
        return rates * (np.append(made, state[:count]) - state)

    end = solve_ivp(derivative, (0, 4), np.append(cells.mrna, cells.activity), rtol=1e-8).y[:, -1]
    cells.advance(4)
    np.testing.assert_allclose(np.append(cells.mrna, cells.activity), end, rtol=0.03, atol=0.01)
    np.testing.assert_allclose(cells.velocity()[:, 0], derivative(0, end)[:-count], atol=0.05)


def test_velocities_are_the_change_of_normalised_counts(lineage):
    data = sample_cells(lineage, np.random.default_rng(0), 6000, (2.75, 3, 3.25), depth=50)
    day, depth = data.expression.obs.day, np.median(data.expression.X.toarray().sum(axis=1))
    before, after = (normalised_means(data.expression[day == d], depth) for d in (2.75, 3.25))
    velocity = data.test_velocity.loc[:, day[data.test_velocity.columns] == 3].mean(axis=1)
    assert np.linalg.norm(velocity - (after - before) / 0.5) < 0.25 * np.linalg.norm(velocity)


def test_the_true_fate_changes_are_those_of_labelled_and_growing_cells(lineage):
    growing, driver = replace(lineage, growth=0.2), lineage.drivers["fate_b"]
    data = sample_cells(growing, np.random.default_rng(0), 3000, (0, 12), perturbations=[driver])
    last = data.expression.obs.query("day == 12")
    shares = pd.crosstab(last.perturbation, last.cell_type, normalize="index", dropna=False)
    changes = data.test_fates.loc[driver]
    np.testing.assert_allclose(shares.loc[driver] - shares.loc["control"], changes, atol=0.07)
    assert shares.loc[driver, "fate_b"] == 0
    even = population(lineage, 500).advance(12).shares()
    assert shares.loc["control", "fate_c"] > even[-1] + 0.1


def test_regulators_outside_the_core_leave_fates_alone(lineage):
    outside = ~lineage.regulators.isin(lineage.core().regulators)
    folds = np.tile(np.where(outside, 0.01, 1)[:, None], 200)
    without = Population(lineage, folds, np.random.default_rng(1)).advance(10)
    assert outside.any()
    assert (without.types() == population(lineage, 200).advance(10).types()).all()


def test_the_velocity_layer_has_the_asked_noise_and_the_hidden_day_is_hidden(lineage):
    data = sample_cells(lineage, np.random.default_rng(0), 900, (0, 2, 8), velocity_noise=0.5)
    truth = data.test_velocity.T
    errors = data.expression.to_df("velocity") - truth
    assert (errors.std() / truth.std()).mean() == pytest.approx(0.5, rel=0.05)
    assert (set(data.expression.obs.day), set(data.test_cells.obs.day)) == ({0, 2, 8}, {5})


def test_filler_genes_are_poisson_and_never_dense(lineage):
    names = [f"F{number}" for number in range(60_000)]
    wide = replace(lineage, filler=pd.Series(np.resize([0.001, 0.005], len(names)), names))
    tracemalloc.start()
    data = sample_cells(wide, np.random.default_rng(0), 2000, (0, 1), depth=1, velocity_noise=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2000 * 60_000  # a byte for each value
    means = pd.Series(np.asarray(data.expression.X.mean(axis=0))[0], data.expression.var_names)
    np.testing.assert_allclose(
        means[names].to_numpy().reshape(-1, 2).mean(axis=0), [0.001, 0.005], rtol=0.1
    )
    truth = data.test_velocity.T
    np.testing.assert_allclose(data.expression[truth.index, truth.columns].to_df("velocity"), truth)
