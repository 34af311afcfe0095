"""Doses and their units."""

import numpy as np
import pytest

import phoenix_cli
from phoenix_cli.api.model_inputs import load_experiment
from phoenix_cli.arms.choice import choose_arm
from phoenix_cli.arms.of_samples import arms_of_cells
from phoenix_cli.errors import InputError
from tests.inputs.small_inputs import (
    assert_same,
    experiment,
    load,
    table_of,
)

TABLE, FULL = experiment()
BARE = FULL[["sample", "time"]]
ARM, NUMBER, TIME = FULL["arm"], FULL["number"].astype(str), FULL["time"].astype(str)
HIGH = ARM == "ko"


def read(samples, table=TABLE, **options):
    return table_of(load(table, None, samples, **options))


def both(low, high):
    return np.where(HIGH, high, low)


@pytest.mark.parametrize(
    ("columns", "doses", "unit"),
    [
        ({"dose": both("10 nM", "1 uM")}, (10, 1000), "nM"),
        ({"dose": both("100nm", "0.1 \u00b5M")}, (100, 100), "nm"),
        ({"dose": both("0", "2,5 mM")}, (0, 2.5), "mM"),
        ({"dose": both("5 ng/mL", "1 mg/l")}, (5, 1000), "ng/mL"),
        ({"dose": both("1 umol/L", "1 mM")}, (1, 1000), "umol/L"),
        ({"dose": both("1%", "21 %")}, (1, 21), "%"),
        ({"dose": both(10, 1), "x": "y", "Dose Unit": both("nM", "\u03bcM")}, (10, 1000), "nM"),
        ({"dose_unit": both("nM", "uM"), "dose_value": both(10, 1)}, (10, 1000), "nM"),
        (
            {"dose": both(10, 1), "Unit[conc]": both("nanomolar", "micromolar")},
            (10, 1000),
            "nanomolar",
        ),
        ({"dose (nM)": both("10", "1 uM")}, (10, 1000), "nM"),
        ({"dose": both(1, 2), "time_unit": "h"}, (1, 2), None),
        ({"dose": both(1, 2), "age": 5, "age unit": "ky"}, (1, 2), None),
    ],
)
def test_units_in_the_cell_beside_it_or_in_its_header(columns, doses, unit):
    name = next(name for name in columns if "unit" not in name)
    dataset = load(TABLE, None, BARE.assign(**columns), inputs=[name])
    assert table_of(dataset)[name].tolist() == list(both(*doses))
    assert len(dataset.experiment.conditions) == 1
    again = load(TABLE, None, dataset.design.frame())
    assert_same(again, dataset)
    assert [each.preparation.input_units.get(name) for each in (dataset, again)] == [unit] * 2


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"dose": both("1 uM", "10 ng/ml")}, "cannot be converted"),
        (
            {"dose": both("1 uM", "10")},
            "has 10 in the column dose, which cannot be converted to uM",
        ),
        ({"dose": both("0", "high")}, "has high in"),
        ({}, "no column 'dose', which --input"),
    ],
)
def test_refused_doses(columns, message):
    with pytest.raises(InputError, match=message):
        load(TABLE, None, BARE.assign(**columns), inputs=["dose"])


def test_a_molar_dose_gives_the_times_no_unit():
    dataset = load(TABLE, None, BARE.assign(dose=both(1, 2), dose_unit="M"), inputs=["dose"])
    assert (dataset.experiment.time_unit, dataset.preparation.input_units) == (None, {"dose": "M"})


def test_doses_given_to_one_donor_get_a_series_each():
    found = read(BARE.assign(donor=NUMBER, dose=both("0", "2,5 uM")), inputs=["dose"])
    assert found["dose"].tolist() == list(HIGH * 2.5)
    assert not found.duplicated(["condition", "trajectory", "time"]).any()


def test_later_commands_take_doses_to_the_fits_unit(tmp_path):
    samples = BARE.assign(dose=both("10 nM", "1 uM"))
    model = phoenix_cli.fit(TABLE, None, samples, inputs="dose", regulators="G000,G001")
    phoenix_cli.save_model(model, tmp_path / "model.safetensors")
    model = phoenix_cli.load_model(tmp_path / "model.safetensors")
    assert set(load_experiment(TABLE, samples[HIGH], model).experiment.inputs[:, 0]) == {1000}
    high = choose_arm(model, None, "dose=1000")
    assert (
        choose_arm(model, None, "dose=1uM") == choose_arm(model, None, {"dose": "0.001 mM"}) == high
    )
    assert arms_of_cells(model, samples[HIGH], None, None) == [high] * 12
    with pytest.raises(InputError, match="doses are in nM"):
        choose_arm(model, None, "dose=1 ng/ml")
