"""The fit of single cells, and its parts against independent answers."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.optimize import linprog
from scipy.spatial.distance import cdist, pdist
from scipy.stats import multivariate_normal
from sklearn.metrics import average_precision_score

import phoenix_cli as phoenix
from benchmarks.cells import edge_scores, hidden_time, precisions
from benchmarks.systems import unregulated_cells
from phoenix_cli.arms.of_samples import arms_of_cells
from phoenix_cli.cells import edge_sampler, fitter
from phoenix_cli.cells.edge_sampler import read_between
from phoenix_cli.cells.energy_training import energy_distances
from phoenix_cli.cells.held_out_libraries import Slices
from phoenix_cli.cells.libraries import spread_sample
from phoenix_cli.cells.precedence import _odds_of_pairs
from phoenix_cli.cells.transport import Paths, _unbalanced_plan
from phoenix_cli.inference.spike_and_slab import SlabPrior
from phoenix_cli.simulation.branching import sample_cells
from phoenix_cli.simulation.lineage import random_lineage


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    for name, value in {"MOST_CELL_CHAINS": 2, "WHOLE_STEPS": 20, "FOLD_STEPS": 5}.items():
        monkeypatch.setattr(fitter, name, value)


@pytest.fixture(scope="module")
def lineage():
    return random_lineage(np.random.default_rng(1), genes=100, regulators=8, fates=2)


def test_the_energy_distance_matches_its_definition():
    generator = np.random.default_rng(0)
    first, second = generator.normal(size=(2, 40, 3)) * 5 + [[[0]], [[3]]]
    found = energy_distances(
        *map(torch.tensor, (first[None], second[None], np.full((1, 40), 1 / 40)))
    )
    assert float(found) == pytest.approx(
        2 * cdist(first, second).mean() - pdist(first).mean(), rel=1e-3
    )


def test_squared_errors_of_slices_are_energy_distances():
    generator = np.random.default_rng(0)
    first, second = generator.normal(size=(2, 600, 5)) * [[[1]], [[1.5]]] + [[[0]], [[0.8]]]
    ours, theirs = (torch.tensor(each.T).float() for each in (first, second))
    slices = Slices(torch.cat([ours, theirs], 1), generator)
    expected = 2 * cdist(first, second).mean() - pdist(first).mean() - pdist(second).mean()
    assert float((slices(ours) - slices(theirs)).square().sum()) == pytest.approx(
        expected, rel=0.15
    )


def test_transport_is_nearly_optimal_and_lets_far_groups_grow():
    places = np.arange(6.0)
    costs = (places[:, None] - places) ** 2
    before, after = np.array([[4, 3, 2, 1, 0, 0], [0, 0, 1, 2, 3, 4]]) / 10
    marginals = np.vstack([np.kron(np.eye(6), np.ones(6)), np.kron(np.ones(6), np.eye(6))])
    best = linprog(costs.ravel(), A_eq=marginals, b_eq=np.append(before, after)).fun
    assert (_unbalanced_plan(before, after, costs=costs) * costs).sum() == pytest.approx(
        best, rel=0.15
    )
    apart = _unbalanced_plan(np.array([0.5, 0.5]), np.array([0.45, 0.55]), costs=1 - np.eye(2))
    assert apart[0, 1] < 0.001


def test_cells_travel_round_a_corner_at_their_speed():
    places = np.array([[0.0, 0], [1, 0], [2, 0], [2, 1], [2, 2]])
    moved = np.zeros((5, 5))
    moved[0, 4] = 1
    velocities = (places.T @ Paths(places).generator(moved, 2 * moved)).T
    np.testing.assert_allclose(velocities, [[2, 0], [2, 0], [1, 1], [0, 2], [0, 2]], atol=0.1)


def test_a_gene_is_regressed_on_activities_read_without_it():
    torch.manual_seed(0)
    loadings, values, noise = torch.randn(6, 3), torch.randn(6, 4), torch.rand(6) + 0.5
    zeros, prior = torch.zeros(3, 4), torch.ones(3)
    found = read_between(loadings, values, noise, zeros, prior).features(
        torch.arange(3).repeat(6, 1)
    )
    without = read_between(loadings[1:], values[1:], noise[1:], zeros, prior).activities
    torch.testing.assert_close(found[0], without, atol=1e-4, rtol=1e-4)


def test_the_odds_of_two_sources_are_their_marginal_likelihood():
    columns = np.random.default_rng(0).normal(size=(4, 9))
    slab_prior = SlabPrior(torch.zeros(1, 3), None, torch.ones(1, 1))
    odds = _odds_of_pairs(torch.tensor(columns @ columns.T)[None], slab_prior)[0]
    pair, alone = (
        multivariate_normal(cov=np.eye(9) + columns[rows].T @ columns[rows]).pdf(columns[3])
        for rows in ([0, 1], [2])
    )
    assert float(odds[0, 1] / odds[2, 3]) == pytest.approx(pair / alone)


def test_a_sample_is_spread_over_the_groups():
    groups = np.repeat([0, 1, 2], [100, 5, 100])
    assert np.bincount(groups[spread_sample(groups, 45, np.random.default_rng(0))]).tolist() == [
        20,
        5,
        20,
    ]


def test_a_hidden_day_and_new_edges_are_found(lineage):
    made = sample_cells(lineage, np.random.default_rng(0), 1800)
    model = phoenix.fit(made.expression, made.prior)
    forecast, mixed = hidden_time(model, made.expression, made.test_cells, "day")
    assert forecast < 0.7 * mixed
    assert precisions(model, made.truth, made.prior)[1] > 0.3
    assert model.members_leave_out == "times"


def test_a_shortlist_of_regulators_keeps_the_true_edges(monkeypatch, lineage):
    made = sample_cells(lineage, np.random.default_rng(0), 1200)
    found = []
    for length in (8, 4):
        monkeypatch.setattr(edge_sampler, "SHORTLIST", length)
        real, scores, _ = edge_scores(
            phoenix.fit(made.expression, made.prior), made.truth, made.prior
        )
        found.append(average_precision_score(real, scores))
    assert found[1] > 0.9 * found[0]


def test_velocities_of_zero_cannot_order_cells(lineage):
    made = sample_cells(lineage, np.random.default_rng(0), 300)
    del made.expression.obs["day"]
    made.expression.layers["velocity"] = np.zeros(made.expression.shape, np.float32)
    with pytest.raises(phoenix.InputError, match="cannot order them"):
        phoenix.fit(made.expression, made.prior, velocity_layer="velocity")


def test_velocities_alone_give_a_network_and_a_direction(lineage):
    made = sample_cells(lineage, np.random.default_rng(0), 1200, velocity_noise=1.0)
    days = made.expression.obs.pop("day")
    model = phoenix.fit(made.expression, made.prior, velocity_layer="velocity")
    real, scores, listed = edge_scores(model, made.truth, made.prior)
    assert average_precision_score(real, scores) > 1.4 * average_precision_score(real, listed)
    moving = made.test_velocity.loc[:, days[made.test_velocity.columns] <= 6]
    found = (
        phoenix.annotate(model, made.expression).to_df("phoenix_velocity").T.reindex_like(moving)
    )
    assert np.polyfit(found.stack(), moving.stack(), 1)[0] == pytest.approx(1, abs=0.4)
    assert model.validation is None


def test_donors_are_held_out_and_labels_are_arms(lineage):
    driver, other = lineage.drivers
    made = sample_cells(
        lineage, np.random.default_rng(0), 2400, (0, 4, 8), donors=2, perturbations=[driver]
    )
    cells = made.expression
    model = phoenix.fit(cells, made.prior)
    assert (model.members_leave_out, model.folds) == ("replicates", 2)
    arms = arms_of_cells(model, cells.obs, None, None)
    assert [bool(arm.perturbations) for arm in arms] == list(cells.obs.perturbation != "control")
    shares = phoenix.perturb(model, [driver], initial=cells, groups="cell_type").set_index("group")
    assert shares.change["fate_a"] < -0.15
    last = phoenix.activity(model).query("time == 8").set_index(["regulator", "condition"]).activity
    assert last[other].idxmax() == f"{driver}:ko"


def test_knock_outs_of_cells_count_for_edges_and_are_held_out(lineage):
    mutants = list(lineage.regulators[:3])
    made = sample_cells(lineage, np.random.default_rng(0), 2400, (0, 4, 8), perturbations=mutants)
    model = phoenix.fit(made.expression, made.prior)
    assert model.validation.perturbation_r is not None
    tabled = np.bincount(model.evidence.pairs // len(model.genes))
    assert {tabled[model.regulator_names.index(name)] for name in mutants} == {len(model.genes) - 1}


@pytest.mark.parametrize("latent_factors", [None, 4])
def test_cells_without_regulation_support_none(latent_factors):
    made = unregulated_cells(0, genes=80, regulators=8, cells=900, latent_factors=latent_factors)
    model = phoenix.fit(made.expression, made.prior)
    assert model.regulation_supported is False
    assert phoenix.extract_grn(model).empty


def test_the_cells_order_and_the_unit_of_time_do_not_matter(lineage):
    made = sample_cells(lineage, np.random.default_rng(0), 600, (0, 4, 8))
    other = made.expression[::-1].copy()
    other.obs = pd.DataFrame({"hours": 24 * other.obs.day})
    models = (phoenix.fit(each, made.prior) for each in (made.expression, other))
    first, second = (
        phoenix.extract_grn(each, all_pairs=True).set_index(["source", "target"]) for each in models
    )
    # Rounding can turn one draw of the sampler, which moves probabilities far less than a seed.
    assert (first["probability"] - second["probability"]).abs().max() < 0.02
