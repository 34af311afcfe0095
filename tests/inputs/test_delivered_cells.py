"""Cells as tools deliver them: 10x, MuData, other features beside the genes, scVelo's marks."""

import gzip
import sys

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

import phoenix_cli
from phoenix_cli.errors import InputError, PhoenixError
from phoenix_cli.expression import matrix as expression_module
from tests.inputs.small_inputs import assert_same, load, prior, summary

DAYS = np.resize([0, 1, 2, 4], 240)
BARCODES = [f"AC{number:03}-1" for number in range(240)]
GENES = [f"G{number:02}" for number in range(12)]
COUNTS = np.random.default_rng(0).poisson(1 + np.outer(DAYS, np.linspace(0.2, 3, 12)))
ANTIBODIES = np.random.default_rng(1).poisson(300, (240, 2))
MATRIX = np.insert(COUNTS, [0, 5], ANTIBODIES, axis=1)
FEATURES = pd.DataFrame(
    {
        "id": [f"ENSG{number:011}" for number in range(14)],
        "name": np.insert(np.array(GENES, object), [0, 5], ["CD3", "G07"]),
        "feature_type": np.insert(
            np.array(["Gene Expression"] * 12, object), [0, 5], "Antibody Capture"
        ),
    }
)
SHEET = pd.DataFrame({"barcode": BARCODES, "day": DAYS})


def genes_only():
    obs = pd.DataFrame({"day": DAYS}, BARCODES)
    return anndata.AnnData(sparse.csr_matrix(COUNTS), obs, pd.DataFrame(index=GENES))


def with_antibodies(storage=sparse.csr_matrix):
    var = pd.DataFrame(
        {"feature_types": FEATURES["feature_type"].to_numpy()}, list(FEATURES["name"])
    )
    with pytest.warns(UserWarning, match="not unique"):
        return anndata.AnnData(storage(MATRIX), genes_only().obs, var)


def tenx_folder(folder, prefix=""):
    with gzip.open(folder / f"{prefix}matrix.mtx.gz", "wb") as file:
        io.mmwrite(file, sparse.coo_matrix(MATRIX.T))
    for name, table in (("features", FEATURES), ("barcodes", SHEET["barcode"])):
        table.to_csv(folder / f"{prefix}{name}.tsv.gz", sep="\t", header=False, index=False)
    return folder / f"{prefix}matrix.mtx.gz"


def tenx_h5(path):
    matrix = sparse.csc_matrix(MATRIX.T.astype(np.int32))
    with h5py.File(path, "w") as file:
        for name in ("data", "indices", "indptr", "shape"):
            file[f"matrix/{name}"] = getattr(matrix, name)
        file["matrix/barcodes"] = np.array(BARCODES, "S")
        for name, cells in FEATURES.assign(genome="GRCh38").items():
            file[f"matrix/features/{name}"] = np.array(list(cells), "S")
    return path


def mudata(path, name="rna"):
    """As muon writes it: a text header, and the cells' own columns apart from the modalities'."""
    rna = genes_only()
    rna.obs = rna.obs[[]]
    with h5py.File(path, "w", userblock_size=512) as file:
        anndata.io.write_elem(file, "mod", {name: rna, "prot": anndata.AnnData(ANTIBODIES)})
        obs = genes_only().obs.assign(**{"prot:hashtag": DAYS % 2})[::-1]
        anndata.io.write_elem(file, "obs", obs)
    with path.open("r+b") as file:
        file.write(b"MuData (format-version=0.1.0;creator=mudata)")
    return path


@pytest.mark.parametrize("storage", [np.array, sparse.csr_matrix, sparse.csc_matrix])
def test_only_gene_expression_counts(storage, tmp_path, monkeypatch):
    with_antibodies(storage).write_h5ad(tmp_path / "cells.h5ad")
    monkeypatch.setattr(expression_module, "BLOCK_VALUES", 600)
    dataset = load(tmp_path / "cells.h5ad")
    assert_same(dataset, load(genes_only()))
    assert "not gene expression, left out: 2 (CD3, G07)" in summary(dataset)


def test_a_10x_folder_its_matrix_and_its_h5_file(tmp_path):
    (tmp_path / "geo").mkdir()
    tenx_folder(tmp_path)
    for source in (tmp_path, tenx_folder(tmp_path / "geo", "GSM1_"), tenx_h5(tmp_path / "c.h5")):
        assert_same(load(source, None, SHEET), load(genes_only()))


def test_parts_of_a_10x_folder_are_named_for_what_they_are(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="folder with 0 files called matrix"):
        load(tmp_path)
    matrix = tenx_folder(tmp_path)
    (tmp_path / "features.tsv.gz").unlink()
    with pytest.raises(InputError, match="no whole 10x matrix"):
        load(tmp_path)
    (tmp_path / "barcodes.tsv.gz").unlink()
    with pytest.raises(InputError, match="Matrix Market matrix, which names no genes"):
        load(matrix)
    matrix.write_bytes(
        gzip.compress(b"%%MatrixMarket matrix coordinate integer general\n9 6794880 0\n")
    )
    with pytest.raises(InputError, match="5,000,000"):
        load(matrix)
    monkeypatch.setitem(sys.modules, "scanpy", None)
    with pytest.raises(PhoenixError, match="pip install scanpy"):
        load(tenx_h5(tmp_path / "c.h5"))


def test_mudata_gives_its_rna_and_the_cells_columns(tmp_path):
    assert_same(load(mudata(tmp_path / "m.h5mu")), load(genes_only()))
    with pytest.raises(InputError, match="modalities atac, prot"):
        load(mudata(tmp_path / "m.h5mu", "atac"))


def test_only_trusted_velocities_count():
    cells = genes_only()
    cells.layers["velocity"], cells.var["velocity_genes"] = COUNTS - 1.5, np.arange(12) % 3 > 0
    dataset = load(cells, velocity_layer="velocity")
    expected = pd.DataFrame(np.where(cells.var["velocity_genes"], COUNTS - 1.5, np.nan), BARCODES)
    np.testing.assert_array_equal(
        dataset.cells.velocities.T, expected.loc[list(dataset.experiment.samples)]
    )
    assert "not among velocity_genes: 4" in summary(dataset)


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
def test_annotating_keeps_other_features_and_a_name_with_a_slash(tmp_path):
    tenx_folder(tmp_path)
    network = prior([("EWSR1/FLI1", gene, 1) for gene in GENES])
    model = phoenix_cli.fit(tmp_path, network, SHEET, bins=4)
    with anndata.settings.override(disallow_forward_slash_in_h5ad=True):
        phoenix_cli.annotate(model, tmp_path, tmp_path / "out.h5ad")
        phoenix_cli.annotate(model, mudata(tmp_path / "m.h5mu")).write_h5ad(tmp_path / "rna.h5ad")
    mixed, plain = (anndata.read_h5ad(tmp_path / name) for name in ("out.h5ad", "rna.h5ad"))
    assert list(mixed.obsm["phoenix_activity"]) == ["EWSR1|FLI1"]
    assert list(mixed.uns["phoenix_activity"]["regulators"]) == ["EWSR1/FLI1"]
    expected = np.insert(plain.layers["phoenix_velocity"], [0, 5], 0, axis=1)
    assert expected.any()
    np.testing.assert_allclose(mixed.layers["phoenix_velocity"], expected, 1e-5)
