import numpy as np
import pandas as pd
import pytest

from phoenix_cli.api.inputs import find_genes, load_course, load_states
from phoenix_cli.errors import InputError
from tests.inputs.small_inputs import as_model, counts, expression, load, sheet, summary

DEPTHS = np.array([1, 4, 0.25, 2, 0.5, 1, 8, 0.125])
COUNTS = counts(DEPTHS)
LOGS = np.log2(COUNTS)
NOISE = np.random.default_rng(1).normal(size=COUNTS.shape)
FRACTIONS = (LOGS - 3).clip(0, 10) / 10


@pytest.mark.parametrize(
    ("table", "scale", "zero"),
    [
        (COUNTS, "counts", 0),
        (COUNTS + 0.37 * (NOISE > 0), "counts", 0),
        (COUNTS / COUNTS.sum() * 1e6, "linear", 0),
        (COUNTS * 1.01 - 100, "linear", 0),
        (LOGS, "log", None),
        ((LOGS - 6).clip(lower=0), "log", 0),
        (LOGS - 6, "log", None),
        (0 * LOGS + 0.2 * NOISE, "centred", None),
        (0 * LOGS + NOISE, "centred", None),
        (FRACTIONS**3 + 0.1 * NOISE, "unit", 0),
    ],
)
def test_scales_are_recognised_and_nothing_is_logged_twice(table, scale, zero):
    dataset = load(table)
    transform = dataset.preparation.transform
    assert (transform.scale, transform.zero) == (scale, zero)
    assert transform.describe() in summary(dataset)
    if scale not in ("counts", "linear"):
        np.testing.assert_array_equal(dataset.course.values, table.to_numpy(np.float32))


def test_the_scale_can_be_overridden():
    np.testing.assert_array_equal(load(COUNTS, scale="log").course.values, COUNTS)
    with pytest.raises(InputError, match="does not hold counts"):
        load(LOGS - 6, scale="counts")


def test_size_factors_recover_depth_where_the_median_of_ratios_drifts():
    responses = (0.7 + NOISE) * np.tile([0, 1, 1, 1], 2)
    responses[:15] = 0
    table = (COUNTS * 2**responses).round()
    assert np.median(responses, axis=0).max() > np.log2(1.2)
    model = as_model(load(table))
    factors = load_course(table, None, model)[1]
    np.testing.assert_allclose(factors / factors[0], DEPTHS, rtol=0.1)


def test_new_samples_are_transformed_as_in_training_and_come_back():
    dataset = load(COUNTS, top_genes=20)
    states = load_states(COUNTS.iloc[::-1], as_model(dataset))
    starts = dataset.course.times == 0
    np.testing.assert_allclose(
        states.values[:, starts], dataset.course.values[:, starts], rtol=1e-6
    )
    course = load_course(COUNTS, None, as_model(dataset))[0]
    np.testing.assert_allclose(course.values, dataset.course.values, rtol=1e-6)
    back = dataset.preparation.transform.invert(states.values, states.size_factors)
    np.testing.assert_allclose(back, COUNTS.loc[list(dataset.course.genes)], rtol=1e-5)
    deeper = load_states(10 * COUNTS.iloc[:, :1], as_model(dataset))
    np.testing.assert_allclose(deeper.values, states.values[:, :1], rtol=1e-6)


def test_starting_states(saved):
    table = expression()
    model = as_model(load(table))
    start = table.iloc[:, :1].set_axis(["start"], axis=1)
    for text in (start.to_csv(), start.T.to_csv(), start.to_csv(index_label=False)):
        states = load_states(saved(text), model)
        assert states.samples == ("start",)
        np.testing.assert_array_equal(states.values, start.to_numpy(np.float32))
    start.loc["MYC"] = np.nan
    assert load_states(start, model).values[4, 0] == pytest.approx(table.loc["MYC"].mean())
    with pytest.raises(InputError, match=r"lacks 1 of the model's 10 genes \(MYC\)"):
        load_states(start.drop("MYC"), model)


def test_a_test_course_is_put_in_the_models_time_unit():
    minutes = sheet().assign(time=[f"{60 * time}min" for time in sheet()["time"]])
    dataset = load(COUNTS)
    course, factors = load_course(COUNTS, minutes, as_model(dataset))
    np.testing.assert_allclose(course.times, dataset.course.times)
    np.testing.assert_allclose(factors, DEPTHS, rtol=0.05)


def test_unexpressed_genes_and_failed_libraries_are_dropped_and_counted():
    table = COUNTS.copy()
    table.loc["G000"], table["r2_1h"] = 0, 0
    dataset = load(table)
    assert dataset.course.values.shape == (59, 7)
    assert "nearly so: 1 (r2_1h)" in summary(dataset)
    assert "every sample): 1 (G000)" in summary(dataset)
    with pytest.raises(InputError, match=r"G000 was filtered out.*unexpressed.*--keep-genes G000"):
        find_genes("G000", as_model(dataset))
    assert "G000" in load(table, keep_genes="G000").course.genes


def test_repeated_genes_are_summed_as_counts_and_averaged_as_logs():
    split = pd.concat([COUNTS - COUNTS // 3, COUNTS // 3])
    np.testing.assert_array_equal(load(split).course.values, load(COUNTS).course.values)
    dataset = load(pd.concat([LOGS, LOGS.iloc[:1] + 2]))
    np.testing.assert_allclose(dataset.course.values[0], LOGS.iloc[0] + 1, rtol=1e-6)
    assert "averaged: 1 (G000)" in summary(dataset)


@pytest.mark.parametrize("table", [COUNTS, LOGS])
def test_blank_cells_are_missing_and_counted(table, saved):
    table = table.astype(object)
    table.iloc[0, 1], table.iloc[1, 2], table.iloc[2] = "", "NA", ""
    dataset = load(saved(table.to_csv()))
    assert np.argwhere(np.isnan(dataset.course.values)).tolist() == [[0, 1], [1, 2]]
    assert np.isfinite(dataset.scaling.means).all()
    assert "out of the loss: 2" in summary(dataset)
    assert "no values: 1 (G002)" in summary(dataset)


def test_scaling_and_constant_genes():
    table = expression()
    spread = 4 * np.sqrt(table.var(axis=1, ddof=0).mean())
    table.loc["ZERO"], table.loc["ZFLAT"] = 0, 3.3
    dataset = load(table)
    assert dataset.scaling.spread == pytest.approx(spread)
    np.testing.assert_array_equal(dataset.scaling.to_state(dataset.course.values)[-2:], 0.5)
    with pytest.raises(InputError, match="no gene that changes"):
        load(0 * table)
