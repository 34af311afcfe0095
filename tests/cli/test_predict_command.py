from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import phoenix_cli
from phoenix_cli.expression.transform import Transform


@pytest.fixture(scope="module")
def starts(data):
    return pd.read_csv(data / "starts.tsv", sep="\t", index_col=0)


@pytest.fixture
def predict(phoenix, data, model_file):
    def run(*options, model=model_file):
        return phoenix("predict", model, "--initial", data / "starts.tsv", *options)

    return run


def transformed(model, transform):
    return replace(model, preparation=replace(model.preparation, transform=transform))


def test_a_knock_out_has_the_simulator_s_effect(predict, data, starts):
    truth = pd.read_csv(data / "truth.tsv", sep="\t")
    hub = truth.source[~truth.source.isin(truth.target)].mode()[0]
    system = {"network": truth, "rules": data / "rules.tsv", "times": [0, 5]}
    free, silenced = (
        phoenix_cli.simulate(initial=initial, **system).expression.filter(like="_t5")
        for initial in (starts, starts.mul(starts.index != hub, axis=0))
    )
    table = predict("--times", 5, "--knockout", hub).table()
    others = (table.gene != hub).to_numpy()
    effect = (silenced - free).to_numpy().T.ravel()
    assert (table.value[~others] == 0).all()
    np.testing.assert_allclose(table.change, table.value - table.unperturbed, atol=1e-6)
    assert np.corrcoef(table.change[others], effect[others])[0, 1] > 0.8


def test_counts_go_in_and_come_out_as_counts(model, starts):
    counts = transformed(model, Transform("counts", pseudocount=1.0))
    logged = phoenix_cli.predict(model, starts, [2], hold={"G01": 0.5}, knockout="G02")
    linear = phoenix_cli.predict(
        counts, 2**starts - 1, [2], hold={"G01": 2**0.5 - 1}, knockout="G02"
    )
    np.testing.assert_allclose(linear.value, np.maximum(2**logged.value - 1, 0), atol=1e-3)


def test_without_a_true_zero_a_knock_out_is_the_lowest_value(predict, model):
    phoenix_cli.save_model(transformed(model, Transform("log", zero=None)), "ratios")
    result = predict("--times", 1, "--knockout", "G01", model="ratios")
    assert "lowest observed value" in result.err
    held = result.table().query("gene == 'G01'").value
    np.testing.assert_allclose(held, model.scaling.lowest[0], atol=1e-6)


def test_intervals_cover_new_noisy_samples(predict, data):
    table = predict("--times", "2,3,7,9").table()
    clean = pd.read_csv(data / "test_expression.tsv", sep="\t", index_col=0).filter(regex="t[1-9]")
    noisy = clean.to_numpy().T.ravel() + np.random.default_rng(0).normal(0, 0.03, len(table))
    assert ((table.lower < noisy) & (noisy < table.upper)).mean() > 0.88
    assert (table.upper - table.lower).mean() < 0.4

    held = predict("--times", 2, "--hold", "G01=0.25", "--plot", "f.svg").table()
    assert (held.query("gene == 'G01'")[["lower", "value", "upper"]] - 0.25).abs().max(
        axis=None
    ) < 1e-6
    assert ((held.change_lower <= held.change) & (held.change <= held.change_upper)).all()
    assert "<svg" in Path("f.svg").read_text()


def test_a_gene_that_regulates_nothing_is_held_and_said_to_do_nothing(predict, model):
    gene = min(set(model.genes) - set(model.regulator_names))
    result = predict("--times", 3, "--knockout", gene)
    assert f"no other gene follows: {gene}" in result.err
    table = result.table()
    assert ((table.change != 0) == (table.gene == gene)).all()


def test_h5ad_holds_the_table_with_a_cell_for_each_start_and_time(predict, starts):
    import anndata

    options = ["--times", "1,steady", "--knockout", "G01"]
    table = predict(*options).table()
    assert predict(*options, "-o", "cells.h5ad", "--plot", "f.svg").status == 0
    cells = anndata.read_h5ad("cells.h5ad")
    assert cells.obs["time"].tolist() == ["1", "steady"] * starts.shape[1]
    assert cells.obs["sample"].tolist() == table["sample"][:: len(starts)].tolist()
    np.testing.assert_allclose(cells.X.ravel(), table.value, atol=1e-6)
    np.testing.assert_allclose(cells.layers["change"].ravel(), table.change, atol=1e-6)


def test_extrapolation_is_finite_and_noted(predict):
    assert "extrapolates" not in predict("--times", 9).err
    result = predict("--times", "1e6", "--hold", "G01=1000")
    assert np.isfinite(result.table().value).all()
    assert "beyond the longest training series" in result.err
    assert "outside the training range for 1 gene (G01)" in result.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--times=-1"], "negative"),
        (["--times=1", "--hold", "G01"], "GENE=VALUE"),
        (["--times=1", "--hold", "G01=1e40"], "cannot be held"),
        (["--times=1", "--hold", "G01=1", "--knockout", "G01"], "twice"),
        (["--times=1", "--knockout", "G99"], "G99"),
        (["--times=1", "--plot", "figure.bmp"], ".png"),
    ],
)
def test_bad_options_are_refused(predict, options, message):
    result = predict(*options, "-o", "out.tsv")
    assert (result.status, list(Path().iterdir())) == (2, [])
    assert message in result.err
