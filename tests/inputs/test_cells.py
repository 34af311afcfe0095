import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from phoenix_cli.api.inputs import load_states
from phoenix_cli.data.values import expression as expression_module
from phoenix_cli.data.values.cells import assign_bins
from phoenix_cli.errors import InputError
from tests.inputs.small_inputs import as_model, assert_same, load, summary

CELLS = 400
TIMES = np.random.default_rng(0).uniform(0, 1, CELLS)
NAMES = [f"cell{number}" for number in range(CELLS)]
GENES = [f"G{number:02}" for number in range(12)]
COUNTS = np.random.default_rng(1).poisson(np.outer(TIMES, np.linspace(0.2, 9, 12)))
BRANCH = np.where(TIMES < 0.4, "trunk", np.resize(["left", "right"], CELLS))


def cells(matrix=COUNTS, **obs):
    frame = pd.DataFrame(obs or {"pseudotime": TIMES}, NAMES)
    return anndata.AnnData(sparse.csr_matrix(matrix), frame, pd.DataFrame(index=GENES))


def test_bins_hold_the_means_of_their_cells():
    logs = np.log1p(COUNTS)
    dataset = load(cells(logs, pseudotime=TIMES, donor=np.resize(["a", "b"], CELLS)), bins=5)
    course, (first, _) = dataset.course, dataset.preparation.design
    order = np.argsort(TIMES[::2])
    for place, members in enumerate(np.split(order, np.cumsum(first.counts)[:-1])):
        np.testing.assert_allclose(course.values[:, place], logs[::2][members].mean(0), rtol=1e-6)
        assert course.times[place] == pytest.approx(TIMES[::2][members].mean())
    assert (course.replication, len(course.times)) == ("trajectories", 10)
    assert "400 cells were averaged in 10 bins" in summary(dataset)


def test_cells_without_donors_are_dealt_into_shares():
    dataset = load(cells())
    assert (dataset.course.replication, dataset.course.series.max()) == ("cells", 2)
    assert dataset.preparation.transform.scale == "counts"
    assert "cells per bin" in summary(dataset)


@pytest.mark.parametrize(
    "storage", [sparse.csr_matrix.toarray, sparse.csr_matrix, sparse.csc_matrix]
)
def test_order_storage_and_chunks_do_not_matter(storage, tmp_path, monkeypatch):
    data = cells(pseudotime=TIMES.round(2))
    expected = load(data)
    data = data[np.random.default_rng(2).permutation(CELLS)].copy()[:, GENES[::-1]].copy()
    data.X = storage(data.X)
    data.write_h5ad(tmp_path / "cells.h5ad")
    monkeypatch.setattr(expression_module, "BLOCK_VALUES", 500)
    assert_same(load(tmp_path / "cells.h5ad"), expected)


def test_layers(tmp_path):
    data = cells((COUNTS - COUNTS.mean(0)) / COUNTS.std(0))
    data.layers["counts"] = COUNTS
    path = tmp_path / "cells.h5ad"
    data.write_h5ad(path)
    assert "Read the matrix X; --layer picks another (counts)" in summary(load(path))
    assert load(path).preparation.transform.zero is None
    dataset = load(path, layer="counts")
    assert_same(dataset, load(cells()))
    assert load_states(path, as_model(dataset)).values.min() == 0
    with pytest.raises(InputError, match="It holds X, counts"):
        load(path, layer="spliced")


def test_the_time_column():
    assert "read from dpt_pseudotime" in summary(load(cells(dpt_pseudotime=TIMES, n_genes=5)))
    both = cells(day=TIMES.round(), pseudotime=TIMES)
    with pytest.raises(InputError, match=r"day, pseudotime.*--time-column"):
        load(both)
    assert load(both, time_column="day").preparation.design[0].times == [0, 1]
    with pytest.raises(InputError, match=r"no column of times.*n_genes"):
        load(cells(n_genes=5))


def test_cells_without_a_finite_time_are_dropped():
    dataset = load(cells(pseudotime=np.r_[np.nan, np.inf, TIMES[2:]]))
    assert_same(dataset, load(cells()[2:].copy()))
    assert "without a finite time, left out: 2" in summary(dataset)


@pytest.mark.parametrize("seed", range(10))
def test_ties_share_a_bin_and_bins_follow_time(seed):
    generator = np.random.default_rng(seed)
    times = np.sort(generator.beta(0.3, 2, generator.integers(30, 900)).round(2))
    bins = assign_bins(times, None)
    assert set(np.diff(bins)) == {0, 1}
    assert not np.diff(bins)[np.diff(times) == 0].any()
    assert np.bincount(bins).min() >= 5
    np.testing.assert_array_equal(assign_bins(times * 86_400, None), bins)


def lineage_sheets():
    base = pd.DataFrame({"sample": NAMES, "time": TIMES})
    left, right = base[BRANCH != "right"], base[BRANCH != "left"]
    return {
        "a label for the trunk": base.assign(lineage=BRANCH),
        "no label for the trunk": base.assign(lineage=np.where(BRANCH == "trunk", "", BRANCH)),
        "trunk in one lineage": base.assign(lineage=np.where(BRANCH == "trunk", "left", BRANCH)),
        "trunk listed twice": pd.concat(
            [left.assign(lineage="left"), right.assign(lineage="right")]
        ),
        "as trajectories": pd.concat(
            [left.assign(trajectory="left"), right.assign(trajectory="right")]
        ),
        "a column each": pd.DataFrame(
            {"sample": NAMES, "pseudotime_left": left["time"], "pseudotime_right": right["time"]}
        ),
    }


@pytest.mark.parametrize("layout", lineage_sheets())
def test_lineages_share_the_trunk_and_branches_are_never_averaged(layout):
    values = np.log1p(COUNTS)
    values[:, 0], values[:, 1] = BRANCH == "left", BRANCH == "right"
    table, samples = pd.DataFrame(values.T, GENES, NAMES), lineage_sheets()[layout]
    prefix = "pseudotime_" * (layout == "a column each")
    dataset = load(table, None, samples, condition=prefix + "right")
    course = dataset.course
    assert course.times.min() < 0.1
    assert course.values[0].max() <= (0.2 if layout == "trunk in one lineage" else 0)
    assert course.values[1, -1] == 1
    if layout != "as trajectories":
        with pytest.raises(InputError, match=f"lineages: {prefix}left, {prefix}right"):
            load(table, None, samples)


def test_a_table_is_binned_only_where_neighbours_differ_by_noise():
    smooth = pd.DataFrame(5 + np.sin(np.outer(np.arange(1, 13), TIMES)), GENES, NAMES)
    noisy = smooth + np.random.default_rng(3).normal(0, 0.3, smooth.shape)
    samples = pd.DataFrame({"sample": NAMES, "time": TIMES})
    assert len(load(smooth, None, samples).course.samples) == CELLS
    assert "neighbours differ by noise alone" in summary(load(noisy, None, samples))
    assert len(load(noisy, None, samples, bins=0).course.samples) == CELLS
    designed = samples.assign(time=np.arange(CELLS) // 4)
    assert load(noisy, None, designed).course.replication == "unpaired"
