"""Cells of one time and screens are summed by library, and scores can be taken out of cells."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from phoenix_cli import errors
from phoenix_cli.api.model_inputs import load_cells, load_experiment
from phoenix_cli.errors import InputError
from phoenix_cli.experiment import pseudobulk
from tests.inputs.small_inputs import assert_same, load, summary, values_of

GENES = [f"G{number:02}" for number in range(30)]


def cells(count=1800, level=0.25, **obs):
    generator = np.random.default_rng(0)
    frame = pd.DataFrame({name: generator.choice(labels, count) for name, labels in obs.items()})
    counts = generator.poisson(level, (count, len(GENES))).astype(np.float32)
    counts[:, 0] += 1
    frame = frame.rename(index="cell{}".format)
    return anndata.AnnData(sparse.csr_matrix(counts), frame, pd.DataFrame(index=GENES))


def targets(count):
    return ["non-targeting", *GENES[1 : 1 + count]]


def test_a_pool_is_the_sum_of_one_target_in_one_library():
    data = cells(level=1, target=targets(3), replicate=["r1", "r2"])
    dataset = load(data)
    assert dataset.preparation.end_points and dataset.cells is None
    sums = data.to_df().groupby([data.obs.target, data.obs.replicate]).sum()
    depths = sums.sum(axis=1) / data.X.sum(1).mean()
    expected = np.log2(sums.div(depths, axis=0) + 1)
    np.testing.assert_allclose(np.sort(dataset.values, 1), np.sort(expected.T, 1), atol=1e-5)
    np.testing.assert_allclose(np.sort(dataset.size_factors), np.sort(depths), 1e-5)
    assert_same(dataset, load(data[::-1].copy()))
    np.testing.assert_allclose(load_experiment(data, None, dataset).values, dataset.values)


def test_cells_of_one_library_are_no_replicates():
    dataset = load(cells(condition=["control", "treated"]))
    assert [series.counts for series in dataset.preparation.design] == [[1], [1]]


@pytest.mark.parametrize("column", ["sample", "orig.ident", "library_id"])
def test_libraries_within_the_conditions_are_replicates(column):
    data = cells(infected=["mock", "virus"], donor=["x", "y", "z"])
    data.obs[column] = data.obs.infected + "_" + data.obs.pop("donor")
    design = load(data).preparation.design
    assert [(each.condition, each.counts) for each in design] == [("mock", [3]), ("virus", [3])]


def test_the_other_columns_of_a_screen_make_no_arms_unless_they_cross_its_targets():
    data = cells(gene=targets(6), replicate=["r1", "r2"], gem_group=[1, 2], copy=["a", "b"])
    data.obs["sgID_AB"] = data.obs.gene + data.obs.pop("copy")
    data.obs["MULTI_ID"] = data.obs.replicate + "-tx"
    assert [each.counts for each in load(data).preparation.design] == [[3]] * 7
    data.obs["exposed"] = np.resize(["heat", "cold"], len(data.obs))
    assert len(load(data).preparation.design) == 14


def test_logged_cells_are_averaged_and_small_pools_count_less():
    data = cells(target=["non-targeting"] * 8 + ["G01", "G02"])
    data.X = data.X.log1p()
    dataset = load(data, scale="log")
    sizes = data.obs.target.value_counts()
    expected = data.to_df().var(ddof=0).to_numpy()[:, None] / sizes.to_numpy()
    np.testing.assert_allclose(np.sort(dataset.sampling, 1), np.sort(expected, 1), 1e-3)


@pytest.mark.parametrize("most", [1500, 12])
def test_many_libraries_are_joined_whole(most, monkeypatch):
    monkeypatch.setattr(pseudobulk, "MOST_POOLS", most)
    dataset = load(cells(target=targets(5), lane=[f"lane{n}" for n in range(40)]))
    (counts,) = {tuple(series.counts) for series in dataset.preparation.design}
    assert counts == (min(most // 6, 3),)
    assert dataset.size_factors.sum() == pytest.approx(1800)


def test_only_a_screen_of_many_targets_is_pooled_over_time():
    few, many = (load(cells(target=targets(count), day=[1, 3])) for count in (3, 14))
    assert few.cells is not None
    assert [series.times for series in many.preparation.design] == [[1, 3]] * 15
    assert load(cells(target=targets(3), day=[1, 3]), bins=1).preparation.pooled


def test_a_screen_ignores_a_pseudotime_unless_it_is_asked_for():
    data = cells(target=targets(14), dpt_pseudotime=np.linspace(0, 1, 500))
    assert load(data).preparation.end_points
    assert "whatever their order" in summary(load(data))
    assert load(data, time_column="dpt_pseudotime").cells is not None


def test_a_dense_cohort_is_not_taken_for_cells_in_silence():
    data = cells(80, level=30, condition=["control", "treated"])
    with pytest.raises(InputError, match=r"cohort.*--bins 1.*--bins 0"):
        load(data)
    assert [len(load(data, bins=bins).size_factors) for bins in (1, 0)] == [2, 80]


@pytest.mark.parametrize(
    ("obs", "message"), [({"cell_type": ["a", "b"]}, "--order-from"), ({"day": [3]}, "one time")]
)
def test_cells_of_one_arm_and_time_are_told_what_they_lack(obs, message):
    with pytest.raises(InputError, match=message):
        load(cells(**obs))


def test_too_many_arms_are_refused(monkeypatch):
    monkeypatch.setitem(errors.LIMITS, "arms and times in a screen", 3)
    with pytest.raises(InputError, match="too many arms"):
        load(cells(target=targets(3)))


def cycling(layout):
    """G01 to G05 follow a score, G06 to G10 a phase, and G11 to G15 the day."""
    data, generator = cells(3000, day=[0, 1, 2], cc=["G1", "S", "G2M"]), np.random.default_rng(1)
    data.obs["stress"] = generator.random(3000)
    means = np.full(data.shape, 6.0)
    effects = data.obs.stress, data.obs.cc == "S", data.obs.day / 2
    for first, effect in zip((1, 6, 11), effects, strict=True):
        means[:, first : first + 5] *= 0.5 + effect.to_numpy(float)[:, None]
    data.X = layout(generator.poisson(means).astype(np.float32))
    return data, np.array(effects, float)


def correlations(values, data, effects):
    found = np.corrcoef(values.loc[["G01", "G06", "G11"], data.obs_names], effects)
    return found.diagonal(3)


@pytest.mark.parametrize("layout", [sparse.csr_matrix, sparse.csc_matrix, np.asarray])
@pytest.mark.parametrize("form", [lambda x: x, np.log1p, lambda x: np.log1p(x) - 1.7])
def test_scores_and_labels_are_regressed_out_and_the_rest_stays(layout, form):
    data, effects = cycling(lambda counts: layout(form(counts)))
    before = correlations(values_of(load(data, condition_column="none")), data, effects)
    dataset = load(data, regress_out="Stress,cc")
    after = correlations(values_of(dataset), data, effects)
    assert before.min() > 0.45
    assert np.abs(after[:2]).max() < 0.12 and after[2] > 0.9 * before[2]
    assert len(dataset.experiment.conditions) == 1


def test_later_commands_regress_out_the_same_columns(caplog):
    data, _ = cycling(sparse.csr_matrix)
    dataset = load(data, regress_out=["stress", "cc"])
    later = load_cells(data, dataset).cells.values(slice(None))
    np.testing.assert_allclose(later, values_of(dataset)[data.obs_names], atol=1e-5)
    del data.obs["cc"]
    load_cells(data, dataset)
    assert "so it stays in" in caplog.text
    with pytest.raises(InputError, match="no column 'cc', which --regress-out names"):
        load(data, regress_out="cc")
