from dataclasses import replace

import numpy as np
import pandas as pd

from phoenix_cli import load_model, save_model

COLUMNS = ["gene", "strength_target", "strength_reference", "log2_fold_change", "p_value", "fdr"]


def test_twice_the_rates_are_twice_the_strengths(phoenix, model, model_file, tmp_path):
    faster, edges, plot = (tmp_path / name for name in ("fast.safetensors", "edges.tsv", "a.svg"))
    save_model(replace(model, field=replace(model.field, rate=2 * model.field.rate)), faster)
    result = phoenix("diff-grn", faster, model_file, "--edges", edges, "--plot", plot)
    table = result.table()
    assert list(table.columns) == [*COLUMNS, "rewiring"]
    np.testing.assert_allclose(table["strength_target"], 2 * table["strength_reference"])
    np.testing.assert_allclose(table["log2_fold_change"][:5], 1)
    assert table["p_value"].isna().all()
    assert "--members" in result.err
    assert "Not tested" in plot.read_text()

    network = phoenix("extract-grn", model_file, "--all").table()
    both = pd.read_csv(edges, sep="\t").merge(network, on=["source", "target"])
    assert len(both) == np.count_nonzero(network["weight"])
    np.testing.assert_allclose(both["difference"], both["weight"], rtol=1e-3, atol=1e-7)


def test_an_ensemble_does_not_differ_from_itself(phoenix, ensemble_file):
    table = phoenix("diff-grn", ensemble_file, ensemble_file).table()
    assert (table["log2_fold_change"] == 0).all()
    assert table["p_value"].min() > 0.5


def test_models_scaled_apart_are_refused_and_nothing_is_written(phoenix, model_file, tmp_path):
    model, other = load_model(model_file), tmp_path / "other.safetensors"
    save_model(replace(model, scaling=replace(model.scaling, spread=9.0)), other)
    result = phoenix("diff-grn", other, model_file, "-o", tmp_path / "out.tsv")
    assert result.status == 2
    assert "--condition" in result.err
    assert list(tmp_path.iterdir()) == [other]
