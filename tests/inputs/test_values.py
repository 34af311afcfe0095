import numpy as np
import pandas as pd
import pytest

from phoenix_cli.api.model_inputs import find_model_genes, load_experiment, load_states
from phoenix_cli.errors import InputError
from phoenix_cli.options.input_files import MatrixOptions, SheetOptions
from tests.inputs.small_inputs import (
    counts,
    experiment,
    expression,
    load,
    sheet,
    summary,
    values_of,
)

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
        (LOGS + 18, "log", None),
        (2 ** (0.8 * NOISE * np.tile([0.2, 1, 1, 1], 2) + 0 * LOGS), "linear", np.log2(0.01)),
        (2 ** (np.abs(NOISE) * np.tile([0, 1, 1, 1], 2) + 0 * LOGS), "linear", np.log2(0.01)),
        (FRACTIONS**3 + 0.1 * NOISE, "unit", 0),
    ],
)
def test_scales_are_recognised_and_nothing_is_logged_twice(table, scale, zero):
    dataset = load(table)
    transform = dataset.preparation.transform
    assert (transform.scale, transform.zero) == (scale, zero)
    assert transform.describe() in summary(dataset)
    if scale not in ("counts", "linear"):
        np.testing.assert_array_equal(values_of(dataset)[table.columns], table.to_numpy(np.float32))


def test_the_scale_can_be_overridden():
    np.testing.assert_array_equal(values_of(load(COUNTS, scale="log"))[COUNTS.columns], COUNTS)
    with pytest.raises(InputError, match="does not hold counts"):
        load(LOGS - 6, scale="counts")


def test_size_factors_recover_depth_where_the_median_of_ratios_drifts():
    responses = (0.7 + NOISE) * np.tile([0, 1, 1, 1], 2)
    responses[:15] = 0
    table = (COUNTS * 2**responses).round()
    assert np.median(responses, axis=0).max() > np.log2(1.2)
    factors = factors_of(load(table))[table.columns]
    np.testing.assert_allclose(factors / factors.iloc[0], DEPTHS, rtol=0.1)


def test_a_transcriptome_is_levelled_by_all_its_genes_and_not_by_the_most_abundant():
    generator = np.random.default_rng(0)
    levels = np.sort(generator.lognormal(6, 1, (8000, 1)), axis=0)
    expected = levels * np.asarray(DEPTHS)
    expected[-2000:] *= np.tile([1, 2, 2, 2], 2)  # a programme of the most abundant, as growth is
    table = pd.DataFrame(generator.poisson(expected), columns=COUNTS.columns).rename("g{}".format)
    factors = factors_of(load(table))[table.columns]
    np.testing.assert_allclose(factors / factors.iloc[0], DEPTHS, rtol=0.1)


def factors_of(dataset):
    return pd.Series(dataset.size_factors, dataset.experiment.samples)


def panel(replicates, depth=0.0, seed=0):
    """Genes that were picked because all of them rise, each at a time of its own."""
    generator = np.random.default_rng(seed)
    table, samples = experiment(["wt"], replicates, (0, 1, 2, 4, 7, 15), seed, 60)
    onsets, heights = generator.uniform(0.5, 8, (2, 60, 1))
    rises = (0.5 + heights / 4) * np.tanh(samples["time"].to_numpy() / onsets)
    logs = table.iloc[:, :1].to_numpy() + rises + generator.normal(0, 0.15, rises.shape)
    depths = generator.lognormal(0, depth, len(samples))
    table = pd.DataFrame(2**logs * depths, table.index, table.columns)
    return table, samples[["sample", "time"]], depths


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("replicates", "decimals"), [(1, 2), (3, 2)])
def test_a_normalised_panel_keeps_the_trend_that_its_genes_share(replicates, decimals, seed):
    table, samples, _ = panel(replicates, seed=seed)
    dataset = load(table.round(decimals), None, samples)
    assert set(dataset.size_factors) == {1}
    assert "normalised already" in summary(dataset)


def test_counts_get_size_factors_unless_they_are_turned_off():
    table, samples = experiment(["wt"], replicates=6, genes=80)
    depths = np.where(samples["number"] > 3, 3, 1)
    table = (2**table * depths).round()
    samples = samples[["sample", "time"]].assign(condition=np.where(depths > 1, "deep", "usual"))
    factors = factors_of(load(table, None, samples))[table.columns]
    assert factors[depths == 3].median() / factors[depths == 1].median() == pytest.approx(3, 0.1)
    assert set(load(table, None, samples, size_factors=False).size_factors) == {1}


@pytest.mark.parametrize("replicates", [1, 3])
def test_linear_values_whose_level_jumps_about_get_size_factors(replicates):
    table, samples, depths = panel(replicates, depth=0.6)
    factors = factors_of(load(table, None, samples))[table.columns]
    assert np.corrcoef(np.log(factors), np.log(depths))[0, 1] > 0.7


def test_new_samples_are_transformed_as_in_training_and_come_back():
    table = (COUNTS * 2 ** (NOISE * (np.arange(60) >= 20)[:, None])).round()
    dataset = load(table, top_genes=20)
    fitted, model = values_of(dataset)[table.columns], dataset
    states = load_states(table.iloc[::-1], model)
    np.testing.assert_array_equal(states.values, fitted)
    np.testing.assert_array_equal(load_experiment(table, None, model).values, dataset.values)
    back = dataset.preparation.transform.invert(states.values, states.size_factors)
    np.testing.assert_allclose(back, table.loc[list(dataset.genes)], rtol=1e-5)
    deeper = load_states(10 * table.iloc[:, 3:4], model)
    np.testing.assert_allclose(deeper.values, states.values[:, 3:4], rtol=1e-6)
    only_modelled = load_states(table.loc[list(dataset.genes)], model)
    np.testing.assert_allclose(only_modelled.size_factors, states.size_factors, rtol=0.5)


@pytest.mark.parametrize(
    ("fitted", "start"), [(COUNTS, LOGS), (COUNTS * 1.01, LOGS), (LOGS, COUNTS), (COUNTS, LOGS - 9)]
)
def test_starts_on_another_scale_are_refused(fitted, start):
    with pytest.raises(InputError, match="on another scale"):
        load_states(start.iloc[:, :1], load(fitted))


def test_the_user_can_vouch_for_the_scale_of_starts():
    states = load_states(LOGS, load(COUNTS), MatrixOptions(scale="counts"))
    assert np.isfinite(states.values).all()


def with_cell(table, value):
    table = table.astype(float)
    table.loc["G007", "r1_2h"] = value
    return table


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (LOGS.assign(r1_2h=COUNTS["r1_2h"] * 1.01), "1 sample that is not logged.*: r1_2h"),
        (COUNTS.assign(r2_1h=np.log10(COUNTS["r2_1h"])), "1 sample that is logged.*: r2_1h"),
        (with_cell(LOGS, -999), "-999 for gene G007 in sample r1_2h"),
        (with_cell(LOGS, 9999), "9999 for gene G007 in sample r1_2h"),
        (with_cell(FRACTIONS, -9), "-9 for gene G007"),
        (with_cell(COUNTS, -1), "-1 for gene G007"),
        (COUNTS.mask(COUNTS >= 1000, COUNTS / 1000), "point may mark thousands"),
    ],
)
def test_values_that_would_wreck_a_fit_are_named(table, message):
    with pytest.raises(InputError, match=message):
        load(table)


def test_an_odd_sample_can_be_left_out_of_the_sheet():
    table = LOGS.assign(r1_2h=COUNTS["r1_2h"] * 1.01)
    assert load(table, None, sheet().drop(2)).values.shape == (60, 7)


def test_ct_values_are_stated_as_logs_and_can_be_turned_round():
    cycles = 36 - LOGS
    assert "Scale: log values" in summary(load(cycles))
    assert "pass --scale ct" in summary(load(cycles))
    dataset = load(cycles, scale="ct")
    values = values_of(dataset)[LOGS.columns]
    np.testing.assert_allclose(values, LOGS + 4, rtol=1e-5)
    np.testing.assert_allclose(dataset.preparation.transform.invert(values), cycles, rtol=1e-5)


@pytest.mark.parametrize("replicates", [1, 3])
def test_top_genes_are_those_that_respond_and_not_those_with_few_counts(replicates):
    generator = np.random.default_rng(0)
    table, samples = experiment(["wt"], replicates, (0, 1, 2, 3, 4, 5), genes=1000)
    responds = np.arange(1000) < 100
    levels = np.where(responds, generator.uniform(6, 10, 1000), generator.uniform(1.5, 10, 1000))
    slopes = responds * generator.choice([-0.3, 0.3], 1000)
    table.iloc[:] = generator.poisson(2 ** (levels[:, None] + np.outer(slopes, samples["time"])))
    kept = load(table, None, samples[["sample", "time"]], top_genes=100).genes
    assert len(set(kept) & set(table.index[responds])) >= 85


def test_starting_states(saved):
    table = expression()
    model = load(table)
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
    course = load_experiment(COUNTS, minutes, dataset)
    np.testing.assert_allclose(course.experiment.times, dataset.experiment.times)
    np.testing.assert_allclose(factors_of(course)[COUNTS.columns], DEPTHS, rtol=0.05)


def test_a_unit_on_one_side_only_is_a_question():
    hours, minutes = sheet(), sheet().assign(time=60 * sheet()["time"])
    marked = minutes.assign(time=minutes["time"].astype(str) + "min")
    for fitted, tested, unit in (
        (hours, marked, "h"),
        (marked, hours, "h"),
        (None, minutes, "min"),
    ):
        dataset = load(COUNTS, None, fitted)
        with pytest.raises(InputError, match="--time-unit"):
            load_experiment(COUNTS, tested, dataset)
        course = load_experiment(COUNTS, tested, dataset, SheetOptions(time_unit=unit))
        np.testing.assert_allclose(course.experiment.times, dataset.experiment.times)


def test_unexpressed_genes_and_failed_libraries_are_dropped_and_counted():
    table = COUNTS.copy()
    table.loc["G000"], table["r2_1h"] = 0, 0
    dataset = load(table)
    assert dataset.values.shape == (59, 7)
    assert "nearly so: 1 (r2_1h)" in summary(dataset)
    assert "every sample): 1 (G000)" in summary(dataset)
    with pytest.raises(InputError, match=r"G000 was filtered out.*unexpressed.*--keep-genes G000"):
        find_model_genes("G000", dataset)
    assert "G000" in load(table, keep_genes="G000").genes


def test_repeated_genes_are_summed_as_counts_and_averaged_as_logs():
    split = pd.concat([COUNTS - COUNTS // 3, COUNTS // 3])
    np.testing.assert_array_equal(load(split).values, load(COUNTS).values)
    dataset = load(pd.concat([LOGS, LOGS.iloc[:1] + 2]))
    np.testing.assert_allclose(
        values_of(dataset).iloc[0][LOGS.columns], LOGS.iloc[0] + 1, rtol=1e-6
    )
    assert "averaged: 1 (G000)" in summary(dataset)


@pytest.mark.parametrize("table", [COUNTS, LOGS])
def test_blank_cells_are_missing_and_counted(table, saved):
    table = table.astype(object)
    table.iloc[0, 1], table.iloc[1, 2], table.iloc[2] = "", "NA", ""
    dataset = load(saved(table.to_csv()))
    assert np.argwhere(np.isnan(values_of(dataset)[table.columns])).tolist() == [[0, 1], [1, 2]]
    assert np.isfinite(dataset.scaling.means).all()
    assert "out of the loss: 2" in summary(dataset)
    assert "no values: 1 (G002)" in summary(dataset)


def test_scaling_and_constant_genes():
    table = expression()
    spread = 4 * np.sqrt(table.var(axis=1, ddof=0).mean())
    table.loc["ZERO"], table.loc["ZFLAT"] = 0, 3.3
    dataset = load(table)
    assert dataset.scaling.spread == pytest.approx(spread)
    np.testing.assert_array_equal(dataset.scaling.to_state(dataset.values)[-2:], 0.5)
    with pytest.raises(InputError, match="no gene that changes"):
        load(0 * table)
