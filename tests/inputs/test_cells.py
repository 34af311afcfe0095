import subprocess
import sys

import anndata
import h5py
import hdf5plugin
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.stats import spearmanr

from phoenix_cli.api.model_inputs import load_cells, load_experiment, load_states
from phoenix_cli.errors import InputError, PhoenixError
from phoenix_cli.experiment.pseudobulk import assign_bins
from phoenix_cli.expression import matrix as expression_module
from phoenix_cli.expression import variable_genes
from tests.inputs.small_inputs import assert_same, load, summary, table_of, values_of

CELLS = 400
TIMES = np.random.default_rng(0).uniform(0, 1, CELLS)
NAMES = [f"cell{number}" for number in range(CELLS)]
GENES = [f"G{number:02}" for number in range(12)]
COUNTS = np.random.default_rng(1).poisson(np.outer(TIMES, np.linspace(0.2, 9, 12)))
BRANCH = np.where(TIMES < 0.4, "trunk", np.resize(["left", "right"], CELLS))


def cells(matrix=COUNTS, **obs):
    frame = pd.DataFrame(obs or {"pseudotime": TIMES}, NAMES)
    return anndata.AnnData(sparse.csr_matrix(matrix), frame, pd.DataFrame(index=GENES))


def test_cells_stay_sparse_and_are_normalised_by_their_totals():
    dataset = load(cells(), top_genes=4)
    names, totals = list(dataset.experiment.samples), pd.Series(COUNTS.sum(1), NAMES)
    kept = pd.DataFrame(COUNTS, NAMES, GENES).loc[names, list(dataset.genes)]
    assert dataset.values is None
    np.testing.assert_array_equal(dataset.cells.matrix.toarray(), kept)
    factors = totals[names] / totals[names].mean()
    np.testing.assert_allclose(dataset.size_factors, factors)
    np.testing.assert_allclose(values_of(dataset), np.log2(kept.T / factors + 1), 1e-6, 1e-6)
    np.testing.assert_allclose(dataset.scaling.means, values_of(dataset).mean(axis=1), 1e-5)


def test_later_commands_normalise_cells_as_the_fit_did():
    data = cells()
    data.obsm["X_umap"] = COUNTS[:, :2]
    dataset = load(data, top_genes=4)
    fitted, read = values_of(dataset), load_cells(data, dataset)
    values = pd.DataFrame(np.hstack([block for _, block in read.cells.blocks()]), None, NAMES)
    np.testing.assert_array_equal(values[fitted.columns], fitted)
    np.testing.assert_array_equal(values_of(load_experiment(data, None, dataset)), fitted)
    assert read.obs["pseudotime"].tolist() == TIMES.tolist()
    np.testing.assert_array_equal(read.obsm["X_umap"], COUNTS[:, :2])


def test_many_genes_are_cut_to_those_that_vary_beyond_counting_noise(monkeypatch):
    generator = np.random.default_rng(0)
    slopes = 4 * (np.arange(900) < 50) * generator.choice([-1, 1], 900)
    levels = generator.uniform(np.where(slopes, -0.5, -4), 2)
    matrix = sparse.csr_matrix(generator.poisson(np.exp(levels + np.outer(TIMES - 0.5, slopes))))
    genes = pd.DataFrame(index=[f"G{number:03}" for number in range(900)])
    monkeypatch.setattr(variable_genes, "GENES_OF_CELLS", 50)
    dataset = load(anndata.AnnData(matrix, cells().obs, genes), regulators="G800")
    assert len(set(dataset.genes) & set(genes.index[:50])) >= 47
    assert "G800" in dataset.genes
    assert "not among the 50 most variable" in summary(dataset)


def test_a_gene_on_two_columns_is_summed():
    split = np.hstack([COUNTS - COUNTS // 2, COUNTS // 2])
    with pytest.warns(UserWarning, match="not unique"):
        data = anndata.AnnData(sparse.csc_matrix(split), cells().obs, pd.DataFrame(index=GENES * 2))
    expected = values_of(load(cells()))
    np.testing.assert_allclose(values_of(load(data))[expected.columns], expected, 1e-6)


@pytest.mark.parametrize("genes", [slice(None), slice(0, 8)])
def test_cells_scaled_to_one_total_are_linear(genes):
    reads = 1 + COUNTS * (COUNTS > 2) * (np.arange(12) > 0) - (COUNTS == 2) * (np.arange(12) > 0)
    data = cells(30 * reads / reads.sum(1, keepdims=True))[:, genes].copy()
    assert load(data).preparation.transform.scale == "linear"
    data.X = data.X.log1p()
    assert load(data).preparation.transform.scale == "log"


def test_bins_hold_the_means_of_their_cells():
    logs = np.log1p(COUNTS)
    dataset = load(cells(logs, pseudotime=TIMES, donor=np.resize(["a", "b"], CELLS)), bins=5)
    found = dataset.experiment
    own = np.flatnonzero(found.trajectory == found.trajectory_names.index("a"))
    bins = assign_bins(TIMES[::2], 5)
    for number, place in enumerate(own):
        np.testing.assert_allclose(
            dataset.values[:, place], logs[::2][bins == number].mean(0), 1e-6
        )
        assert found.times[place] == pytest.approx(TIMES[::2][bins == number].mean())
    assert (dataset.cells, found.shares, len(own), len(found.times)) == (None, False, 5, 10)


def test_bins_without_donors_are_dealt_into_shares():
    dataset = load(cells(), bins=10)
    assert (dataset.experiment.shares, dataset.experiment.replicate.max()) == (True, 2)
    assert dataset.preparation.replication == "cells"
    assert "no biological replicates" in summary(dataset)


@pytest.mark.parametrize("bins", [None, 8])
@pytest.mark.parametrize(
    "storage", [sparse.csr_matrix.toarray, sparse.csr_matrix, sparse.csc_matrix]
)
def test_order_storage_and_chunks_do_not_matter(storage, bins, tmp_path, monkeypatch):
    data = cells(pseudotime=TIMES.round(2))
    expected = load(data, bins=bins)
    data = data[np.random.default_rng(2).permutation(CELLS)].copy()[:, GENES[::-1]].copy()
    data.X = storage(data.X)
    data.write_h5ad(tmp_path / "cells.h5ad")
    monkeypatch.setattr(expression_module, "BLOCK_VALUES", 500)
    assert_same(load(tmp_path / "cells.h5ad", bins=bins), expected)


def test_layers(tmp_path):
    data = cells((COUNTS - COUNTS.mean(0)) / COUNTS.std(0))
    data.layers["counts"] = COUNTS
    path = tmp_path / "cells.h5ad"
    data.write_h5ad(path)
    assert "Read the matrix X; --layer picks another (counts)" in summary(load(path))
    assert load(path).preparation.transform.zero is None
    dataset = load(path, layer="counts")
    assert_same(dataset, load(cells()))
    assert load_states(path, dataset).values.min() == 0
    with pytest.raises(InputError, match="It holds X, counts"):
        load(path, layer="spliced")


def test_the_time_column():
    assert "read from dpt_pseudotime" in summary(load(cells(dpt_pseudotime=TIMES, n_genes=5)))
    both = cells(day=TIMES.round(), pseudotime=TIMES)
    with pytest.raises(InputError, match=r"day, pseudotime.*--time-column"):
        load(both)
    assert set(load(both, time_column="day").experiment.times) == {0, 1}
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
        "as conditions": base.assign(condition=BRANCH),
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
    found = table_of(load(table, None, samples)).loc[NAMES]
    expected = pd.Series(BRANCH).replace("trunk", f"left|{prefix}right")
    assert np.mean(found["lineage"].str.removeprefix(prefix).to_numpy() == expected) > 0.99
    assert set(found["condition"]) == {""}
    right = load(table, None, samples, condition=prefix + "right")
    assert right.experiment.times.min() < 0.1
    assert values_of(right).iloc[0].mean() < 0.02
    bins = load(
        table, None, samples, bins=5, condition_column="none" * ("conditions" not in layout) or None
    )
    assert (bins.values[0] * bins.values[1]).max() <= 0.06  # an average of both would give 0.25
    assert_same(
        load(table, None, load(table, None, samples).design.frame()), load(table, None, samples)
    )


def test_a_table_holds_cells_only_where_neighbours_differ_by_noise():
    smooth = pd.DataFrame(5 + np.sin(np.outer(np.arange(1, 13), TIMES)), GENES, NAMES)
    noisy = smooth + np.random.default_rng(3).normal(0, 0.3, smooth.shape)
    samples = pd.DataFrame({"sample": NAMES, "time": TIMES})
    assert load(smooth, None, samples).cells is None
    assert "neighbours differ by noise alone" in summary(load(noisy, None, samples))
    assert load(noisy, None, samples, bins=0).values.shape == (12, CELLS)
    designed = samples.assign(time=np.arange(CELLS) // 4)
    assert load(noisy, None, designed).preparation.replication == "unpaired"


DAYS = np.ceil(4 * TIMES) - 1
ARM = np.resize(["mock", "virus"], CELLS)
RESPONSE = np.random.default_rng(4).poisson(
    3 + 4 * np.outer((ARM == "virus") * DAYS, np.arange(12) < 4)
)


@pytest.mark.parametrize("name", ["genotype", "exposure", "disease_state", "target_gene"])
def test_obs_follows_the_rule_for_sheets(name):
    states = np.where(RESPONSE[:, 0] > 5, "high", "low")
    obs = {name: ARM, "cell_type": states, "n_counts": RESPONSE.sum(1), "day": DAYS}
    libraries = [f"L{day:.0f}{number % 4 // 2}" for number, day in enumerate(DAYS)]
    dataset = load(cells(RESPONSE, **obs, sample=libraries))
    found = table_of(dataset).loc[NAMES]
    assert (found["condition"].tolist(), found["replicate"].tolist()) == (list(ARM), libraries)
    assert "not used: 2 (cell_type, n_counts)" in summary(dataset)


def test_libraries_named_after_their_arm_and_day_give_the_conditions():
    libraries = [f"{arm}_d{day:.0f}" for arm, day in zip(ARM, DAYS, strict=True)]
    dataset = load(cells(RESPONSE, day=DAYS, **{"orig.ident": libraries}))
    assert table_of(dataset).loc[NAMES, "condition"].tolist() == list(ARM)


def test_a_label_of_cells_that_comes_with_time_is_a_question():
    data = cells(RESPONSE, day=DAYS, mark=np.where(DAYS > 1, ARM, "mock"))
    with pytest.raises(InputError, match=r"labels of mark .* may be states, batches"):
        load(data)
    assert len(load(data, condition_column="none").experiment.conditions) == 1
    assert len(load(data, condition_column="mark").experiment.conditions) == 2


def test_velocities_come_for_the_kept_genes_and_need_no_times(tmp_path):
    data = cells(n_genes=5)
    data.layers["velocity"] = np.where(np.arange(12) < 2, np.nan, COUNTS - 1.5)
    data[:, ::-1].copy().write_h5ad(tmp_path / "cells.h5ad")
    dataset = load(
        tmp_path / "cells.h5ad", velocity_layer="velocity", top_genes=6, keep_genes="G00"
    )
    given = pd.DataFrame(data.layers["velocity"].T, GENES, NAMES)
    expected = given.loc[list(dataset.genes), list(dataset.experiment.samples)]
    np.testing.assert_array_equal(dataset.cells.velocities, expected)
    assert np.isnan(dataset.experiment.times).all()
    assert_same(
        load(
            data,
            None,
            dataset.design.frame(),
            velocity_layer="velocity",
            top_genes=6,
            keep_genes="G00",
        ),
        dataset,
    )
    with pytest.raises(InputError, match="choose with --velocity-layer"):
        load(data, velocity_layer="speed")


def test_ordering_from_a_root_group_recovers_the_order():
    waves = np.exp(-(((TIMES[:, None] - np.linspace(0, 1, 12)) / 0.25) ** 2))
    matrix = np.random.default_rng(0).poisson(40 * waves + 1)
    data = cells(matrix, stage=np.where(TIMES < 0.15, "stem", "other"))
    dataset = load(data, order_from="Stage=stem")
    assert spearmanr(table_of(dataset).loc[NAMES, "time"], TIMES)[0] > 0.95
    assert dataset.experiment.pseudotime
    assert_same(load(data, None, dataset.design.frame()), dataset)
    table = pd.DataFrame(matrix.T, GENES, NAMES)
    assert load(table, None, data.obs, order_from="stage=stem").cells is None
    with pytest.raises(InputError, match="no sample whose stage is 'root'"):
        load(data, order_from="stage=root")


def test_ordering_without_scanpy_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "scanpy", None)
    with pytest.raises(PhoenixError, match="pip install scanpy"):
        load(cells(), order_from="sample=cell0")


def test_h5ad_files_that_are_held_open_or_packed_with_zstd(tmp_path):
    path = tmp_path / "cells.h5ad"
    with h5py.File(path, "w") as file:
        anndata.io.write_elem(file, "/", cells(), dataset_kwargs=dict(hdf5plugin.Zstd()))
    hold = "import h5py, sys; file = h5py.File(sys.argv[1], 'r+'); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", hold, path], stdin=-1, stdout=-1) as holder:
        holder.stdout.readline()
        try:
            assert_same(load(path), load(cells()))
        finally:
            holder.communicate(b"\n")


def test_h5ad_files_from_old_anndata_and_from_seurat(tmp_path):
    with h5py.File(tmp_path / "old.h5ad", "w") as file:
        file["X"] = COUNTS.astype(np.float32)
        file["obs"] = np.array(
            list(zip(NAMES, DAYS, strict=True)), [("index", "S9"), ("day", "i1")]
        )
        file["var"] = np.array([(gene, 1) for gene in GENES], [("index", "S9"), ("n", "i8")])
        file["uns/day_categories"] = ["0", "2", "7", "21"]
    expected = load(cells(day=np.array([0, 2, 7, 21])[DAYS.astype(int)]))
    assert_same(load(tmp_path / "old.h5ad"), expected)

    cells()[:, :3].copy().write_h5ad(tmp_path / "seurat.h5ad")
    with h5py.File(tmp_path / "seurat.h5ad", "r+") as file:
        file.pop("raw", None)
        anndata.io.write_elem(file, "raw/X", sparse.csr_matrix(COUNTS))
        file["raw/var/_index"] = GENES
    assert_same(load(tmp_path / "seurat.h5ad", layer="raw"), load(cells()))


@pytest.mark.parametrize("role", ["trajectory", "batch"])
def test_an_option_gives_a_column_called_lineage_another_role(role):
    data = cells(pseudotime=TIMES, lineage=np.resize(["a", "b"], CELLS))
    named = table_of(load(data, **{f"{role}_column": "lineage"}))
    assert (set(named[role]), set(named["lineage"])) == ({"a", "b"}, {""})
    both = table_of(load(data, lineage_column="lineage", **{f"{role}_column": "lineage"}))
    assert set(both[role]) == set(both["lineage"]) == {"a", "b"}
