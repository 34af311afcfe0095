from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from phoenix_cli.comparison import two_models
from phoenix_cli.comparison.two_models import changed_edges, check_comparable, compare_regulators
from phoenix_cli.constants import PRIOR_COUNT
from phoenix_cli.errors import InputError
from phoenix_cli.model import Settings
from tests.models.linear_models import linear_dynamics, linear_model, random_matrix

SIZE = 30
MATRIX = random_matrix(np.random.default_rng(0), SIZE)


def replicated(matrix, generator, replicates, noise=0.03):
    """A model that averages noisy replicates of the edges, and members that each leave one out."""
    draws = matrix + noise * generator.normal(size=(replicates, *matrix.shape)) * (MATRIX != 0)
    members = (draws.sum(axis=0) - draws) / (replicates - 1)
    return linear_model(draws.mean(axis=0), members)


def test_strengths_are_sums_of_absolute_effects_on_other_genes_per_unit_of_the_users_time():
    changed = MATRIX * np.where(np.arange(SIZE) == 4, -4, 1)
    models = (linear_model(matrix, time_unit=10.0) for matrix in (changed, MATRIX))
    table = compare_regulators(*models)
    assert table.loc[0, ["gene", "log2_fold_change"]].tolist() == ["g004", pytest.approx(2)]
    expected = (np.abs(MATRIX).sum(axis=0) - np.abs(MATRIX.diagonal())) / 10
    np.testing.assert_allclose(table.sort_values("gene")["strength_reference"], expected, rtol=1e-5)


def test_a_regulator_without_effect_in_either_model_has_no_fold_change():
    models = (linear_model(MATRIX * np.where(np.arange(SIZE) == 4, tiny, 1)) for tiny in (0, 1e-4))
    assert (compare_regulators(*models)["log2_fold_change"] == 0).all()


@pytest.mark.parametrize("replicates", [3, 8])
def test_a_smooth_fit_gets_the_whole_jackknife_variance(replicates):
    generator = np.random.default_rng(replicates)
    tables = [
        compare_regulators(*(replicated(MATRIX, generator, replicates) for _ in range(2)))
        for _ in range(40)
    ]
    assert np.mean([table["p_value"] < 0.05 for table in tables]) < 0.05


def test_with_one_regulator_and_target_it_is_a_t_test_on_the_replicates():
    values = np.array([[0.5, 0.7, 0.62, 0.58], [0.3, 0.45, 0.41, 0.5]])
    models = []
    for draws in values[:, :, None, None] * np.array([[0, 0], [1, 0]]):
        models.append(linear_model(draws.mean(axis=0), (draws.sum(axis=0) - draws) / 3))
    table = compare_regulators(*models)
    expected = 2 * stats.t.sf(stats.ttest_ind(*values).statistic, 6 + PRIOR_COUNT)
    assert table.loc[0, "p_value"] == pytest.approx(expected, rel=1e-3)
    assert np.isnan(table.loc[1, "p_value"])


def test_weakened_reversed_and_moved_edges_are_called():
    generator = np.random.default_rng(1)
    changed = MATRIX.copy()
    changed[:, :3] = np.c_[0.3 * MATRIX[:, 0], -MATRIX[:, 1], np.roll(MATRIX[:, 2], 1)]
    table = compare_regulators(*(replicated(each, generator, 4) for each in (changed, MATRIX)))
    assert set(table["gene"][:3]) == {"g000", "g001", "g002"}
    assert (table["fdr"][:3] < 0.05).all()
    reversed_edges = table.set_index("gene").loc["g001"]
    assert reversed_edges["rewiring"] > 0.95
    assert abs(reversed_edges["log2_fold_change"]) < 0.2


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"members": [], "folds": 0}, "no members"),
        ({"folds": 5}, "phoenix merge"),
        ({"dynamics": linear_dynamics(0 * MATRIX)}, "no regulation"),
        ({"members_leave_out": "cells"}, "leave out cells"),
    ],
)
def test_models_that_cannot_support_a_test_get_none_and_a_reason(change, reason, caplog):
    model = replicated(MATRIX, np.random.default_rng(2), 3)
    table = compare_regulators(model, replace(model, **change))
    assert table[["p_value", "fdr"]].isna().all(axis=None)
    assert reason in caplog.text


def test_models_with_other_genes_scaling_or_regulators_are_refused():
    model = linear_model(MATRIX)
    check_comparable(model, model)
    for change, message in [
        ({"genes": (*model.genes[1:], "other")}, "different genes.*--condition"),
        (
            {"scaling": replace(model.scaling, means=model.scaling.means + 0.01)},
            "scaled.*--condition",
        ),
        ({"scaling": replace(model.scaling, time_unit=60.0)}, "time scales"),
        ({"regulators": model.regulators[1:]}, "candidate regulators"),
        ({"settings": Settings(kind="paper")}, "--model"),
    ]:
        with pytest.raises(InputError, match=message):
            check_comparable(model, replace(model, **change))


@pytest.mark.parametrize("top", [7, 10_000])
def test_changed_edges_are_the_largest_differences_across_blocks(top, monkeypatch):
    monkeypatch.setattr(two_models, "VALUES_AT_ONCE", 8 * SIZE)
    other = random_matrix(np.random.default_rng(3), SIZE)
    table = changed_edges(linear_model(other), linear_model(MATRIX), top)
    gaps = (other - MATRIX) * (1 - np.eye(SIZE))
    order = np.argsort(-np.abs(gaps), axis=None)[: min(top, np.count_nonzero(gaps))]
    assert list(table["source"]) == [f"g{index:03}" for index in order % SIZE]
    assert list(table["target"]) == [f"g{index:03}" for index in order // SIZE]
    np.testing.assert_allclose(table["difference"], gaps.flat[order], atol=1e-6)
