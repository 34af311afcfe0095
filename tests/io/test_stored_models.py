"""Files that released versions wrote, with the tables that they gave. Never regenerate them."""

import numpy as np
import pandas as pd
import pytest

import phoenix_cli
from phoenix_cli.io.model_file import FORMAT_VERSION, fingerprint
from tests.io.store_models import STORED, TABLES


@pytest.mark.parametrize(
    ("name", "table"), [(name, table) for name in TABLES for table in TABLES[name]]
)
def test_a_stored_model_still_gives_its_tables(phoenix, name, table):
    command, *options = TABLES[name][table]
    found = phoenix(command, STORED / f"{name}.safetensors", *options).table()
    expected = pd.read_csv(STORED / f"{name}.{table}.tsv", sep="\t")
    if (name, table) == ("format2_cells", "network"):
        # Its verdict was a "no", by which that release multiplied every probability with 0.4.
        found["probability"] *= 0.4
        found["score"] = -np.log1p(-found["probability"])
    if name == "format2_mutants":  # a knock-out's intervals are now for a new measurement
        expected = expected.drop(columns=["lower", "upper", "change_lower", "change_upper"])
    for column in expected:
        # An interval multiplies the solver's error in each member by a t quantile.
        rtol = 5e-3 if column.endswith(("lower", "upper")) else 1e-3
        pd.testing.assert_series_equal(
            found[column], expected[column], rtol=rtol, atol=2e-4, check_dtype=False
        )


def test_every_format_has_a_stored_model():
    assert {name.split("_")[0] for name in TABLES} == {
        f"format{version + 1}" for version in range(FORMAT_VERSION)
    }


def test_format_1_keeps_its_default_slice_and_claims_no_probability():
    network = phoenix_cli.extract_grn(STORED / "format1_full.safetensors")
    assert len(network) == 3 * 60
    assert network["probability"].isna().all()


def test_a_migrated_model_is_saved_whole_in_today_s_format(tmp_path):
    model = phoenix_cli.load_model(STORED / "format1_mixed.safetensors")
    phoenix_cli.save_model(model, tmp_path / "model")
    assert fingerprint(phoenix_cli.load_model(tmp_path / "model")) == fingerprint(model)


@pytest.mark.parametrize(
    "command",
    [
        "activity",
        "diff-grn --target stimulated --reference control",
        "extract-grn",
        "perturb --condition stimulated",
        "report -o page.html",
    ],
)
def test_activities_of_release_0_2_0_come_with_a_warning(phoenix, stimulus_file, tmp_path, command):
    name, *options = command.split()
    for model, warned in (
        (STORED / "format2_experiment.safetensors", True),
        (stimulus_file, False),
    ):
        result = phoenix(name, model, *options)
        assert result.status == 0, result.err
        shown = (tmp_path / "page.html").read_text() if name == "report" else result.err
        assert ("activities may be reversed: fit it again" in shown) == warned
