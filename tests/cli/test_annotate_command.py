"""`annotate`, and the other commands on a model of single cells."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import phoenix_cli
from phoenix_cli.api import annotate as annotating

VELOCITY, ACTIVITY = "phoenix_velocity", "phoenix_activity"


@pytest.fixture(scope="module")
def cells(branching):
    return anndata.read_h5ad(branching / "cells.h5ad")


@pytest.fixture(scope="module")
def annotated(branching_file, cells):
    return phoenix_cli.annotate(branching_file, cells)


def test_the_input_is_unchanged_and_all_of_it_carries_over(
    phoenix, branching_file, cells, tmp_path
):
    given = cells[::3].copy()
    given.layers["spliced"], given.raw, given.uns["note"] = given.X * 2, given, {"by": "a lab"}
    given.var["kind"], given.obsp["connectivities"] = "coding", sparse.identity(500, format="csr")
    given.write_h5ad("in.h5ad")
    before = (tmp_path / "in.h5ad").read_bytes()
    result = phoenix("annotate", branching_file, "in.h5ad", "-o", "out.h5ad", "--plot", "flow.png")
    assert result.status == 0, result.err
    assert (tmp_path / "in.h5ad").read_bytes() == before
    assert (tmp_path / "flow.png").stat().st_size
    found = anndata.read_h5ad("out.h5ad")
    pd.testing.assert_frame_equal(found.obs.drop(columns="phoenix_pseudotime"), given.obs)
    assert (found.layers["spliced"] != given.X * 2).nnz == (found.raw.X != given.X).nnz == 0
    assert found.uns["note"] == {"by": "a lab"}
    assert (found.var["kind"] == "coding").all()
    assert found.obsp["connectivities"].nnz == 500
    assert found.obsm[f"{VELOCITY}_tsne"].shape == (500, 2)
    assert list(found.obsm[ACTIVITY]) == phoenix_cli.load_model(branching_file).regulator_names
    assert phoenix("annotate", branching_file, "out.h5ad", "-o", "again.h5ad").status == 0


def test_velocities_are_the_forecasts_slopes_in_normalised_counts(branching_file, cells, annotated):
    early = cells.obs.day == 2
    table = phoenix_cli.predict(branching_file, cells[early].copy(), [0.001, 0.101])
    means = table.pivot_table("value", "gene", "time").loc[cells.var_names].to_numpy()
    slopes, found = np.diff(means)[:, 0] / 0.1, annotated[early].layers[VELOCITY].mean(0)
    assert np.corrcoef(slopes, found)[0, 1] > 0.9
    assert np.linalg.norm(found) == pytest.approx(np.linalg.norm(slopes), rel=0.35)
    assert VELOCITY not in cells.layers


def test_other_genes_in_any_order_get_a_sparse_layer(
    branching_file, cells, annotated, tmp_path, monkeypatch
):
    monkeypatch.setattr(annotating, "MOST_DENSE_VALUES", 0)
    monkeypatch.setattr("phoenix_cli.fates.annotation.batch_width", lambda _: 400)
    extra = anndata.AnnData(sparse.csr_matrix((cells.n_obs, 300), dtype=np.float32), cells.obs)
    wide = anndata.concat([extra, cells[:, ::-1]], axis=1)
    phoenix_cli.annotate(branching_file, wide, tmp_path / "wide.h5ad")
    found = anndata.read_h5ad(tmp_path / "wide.h5ad")
    assert found.layers[VELOCITY][:, :300].nnz == 0
    assert found.var[f"{VELOCITY}_genes"].sum() == cells.n_vars
    own = found[:, cells.var_names].layers[VELOCITY].toarray()
    np.testing.assert_allclose(own, annotated.layers[VELOCITY], atol=0.02)
    assert (found.obsp["distances"].getnnz(1) == 29).all()


def test_a_table_and_a_bulk_model_can_be_annotated(phoenix, model_file, data):
    assert phoenix("annotate", model_file, data / "test_expression.tsv", "-o", "a.h5ad").status == 0
    assert np.isfinite(anndata.read_h5ad("a.h5ad").layers[VELOCITY]).all()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["-o", "in.h5ad"], "also an input"),
        (["-o", "out.tsv"], "ends in .h5ad"),
        (["-o", "out.h5ad", "--embedding", "umap"], "X_tsne"),
    ],
)
def test_bad_requests_write_nothing(phoenix, branching_file, cells, tmp_path, arguments, words):
    cells[:50].copy().write_h5ad("in.h5ad")
    result = phoenix("annotate", branching_file, "in.h5ad", *arguments)
    assert result.status == 2
    assert words in result.err
    assert [path.name for path in tmp_path.iterdir()] == ["in.h5ad"]


def test_the_verdict_supports_a_regulated_lineage(branching_file, branching):
    validation = phoenix_cli.load_model(branching_file).validation
    assert validation.beats_simple_baselines and validation.mse < 0.6 * validation.time_mean_mse
    # On five held-out times, that lead over the times' means is significant in three fits of four.
    files = branching / "cells.h5ad", branching / "prior.tsv"
    others = (phoenix_cli.fit(*files, seed=seed).validation for seed in (1, 2, 3))
    assert validation.beats_baselines or any(each.beats_baselines for each in others)
    assert validation.regulation_supported


def test_the_fate_screen_finds_the_true_changes(phoenix, branching_file, branching, cells):
    options = "--initial", branching / "cells.h5ad", "--groups", "Cell type"
    table = phoenix("perturb", branching_file, *options).table()
    np.testing.assert_allclose(table.groupby("regulator").share.sum(), 1, atol=1e-3)
    truth = pd.read_csv(branching / "test_fates.tsv", sep="\t", index_col=0)
    changes = table.pivot(index="regulator", columns="group", values="change").reindex_like(truth)
    assert np.corrcoef(changes.stack(), truth.stack())[0, 1] > 0.5
    plain = (table.share - table.change).groupby(table.group).mean()
    last = cells.obs.cell_type[cells.obs.day == 12].value_counts(normalize=True)
    np.testing.assert_allclose(plain[last.index], last, atol=0.15)


def test_fates_need_groups_and_a_model_of_cells(phoenix, branching_file, branching):
    given = "perturb", branching_file, "--initial", branching / "cells.h5ad"
    assert "cell_type" in phoenix(*given, "--groups", "cluster").err
    assert "fate_a" in phoenix(*given, "--toward", "cell_type=fate_x").err


def test_velocities_read_from_raw_go_to_the_file_s_own_genes(branching_file, cells, annotated):
    given = cells.copy()
    given.raw = given
    given = given[:, ::-2].copy()
    found = phoenix_cli.annotate(branching_file, given, layer="raw")
    expected = annotated.to_df(VELOCITY)[given.var_names]
    pd.testing.assert_frame_equal(found.to_df(VELOCITY), expected)


def test_one_knock_out_s_shift_is_drawn_on_the_cells(phoenix, branching_file, branching, tmp_path):
    options = "--initial", branching / "cells.h5ad", "--genes", "G031", "--plot", "shift.svg"
    result = phoenix("perturb", branching_file, *options)
    assert result.status == 0, result.err
    figure = (tmp_path / "shift.svg").read_text()
    assert "G031" in figure and "t-SNE" in figure
