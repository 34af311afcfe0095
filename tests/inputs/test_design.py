import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from phoenix_cli.errors import InputError
from tests.inputs.small_inputs import assert_same, counts, expression, load, prior, sheet, summary

TABLE, SHEET = expression(), sheet()
TWO = sheet(["wt_r1", "wt_r2", "ko_r1", "ko_r2"])
TWO["condition"] = TWO["trajectory"].str[:2]


@pytest.mark.parametrize(
    "text",
    [
        SHEET.iloc[::-1, ::-1].assign(batch="b1", note="kept, thawed").to_csv(index=False),
        SHEET.rename(columns=str.upper).to_csv(sep=";", index=False),
        SHEET.set_index("sample").to_csv(sep="\t", index_label=False),
        SHEET.rename(columns={"sample": "library", "time": "Time (h)"}).to_csv(),
        "Sample sheet, second run\n\n" + SHEET.to_csv(index=False) + ",,\n",
        "Samples, second run, March\n" + SHEET.to_csv(index=False),
        SHEET.assign(trajectory=["r1", "R1"] * 2 + ["r2"] * 4).to_csv(index=False),
        SHEET.assign(condition=SHEET["time"].astype(str) + "h").to_csv(index=False),
    ],
)
def test_sheets_as_people_save_them(text, saved):
    assert_same(load(TABLE, None, saved(text)), load(TABLE, None, SHEET))


@pytest.mark.parametrize(
    ("typed", "times", "unit"),
    [
        (["0", "30min", "2 h", "1d"], [0, 30, 120, 1440], "min"),
        (["D0", "D3", "day 5", "d10"], [0, 3, 5, 10], "d"),
        (["-1", "0,5", "1.5", "t2"], [-1, 0.5, 1.5, 2], None),
        (["0 hrs", "1h30min", "2H", "3 hours"], [0, 90, 120, 180], "min"),
    ],
)
def test_times_with_units(typed, times, unit):
    dataset = load(TABLE, None, SHEET.assign(time=typed * 2))
    assert (dataset.course.times.tolist(), dataset.preparation.time_unit) == (times * 2, unit)


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (SHEET.assign(time=["early", "late"] * 4), "not numbers: early, late"),
        (SHEET.assign(time=["0", "30", "1h", "2h"] * 2), "with a unit.*without one"),
        (SHEET.assign(time=0), "one time point"),
        (SHEET.drop(columns="time"), "no column of times.*--time-column"),
        (pd.concat([SHEET, SHEET[:1].assign(time=9)]), "more than one time to r1_0h"),
        (SHEET.replace({"r1_2h": "r1_2hr"}), "only in the sheet: r1_2hr.*only in the data: r1_2h"),
        (SHEET.assign(trajectory=["r1", "r1", "", ""] + ["r2"] * 4), "no trajectory to r1_2h"),
        (SHEET.assign(condition=["a", "a", "", ""] + ["b"] * 4), "no condition to r1_2h"),
    ],
)
def test_refused_sheets(samples, message):
    with pytest.raises(InputError, match=message):
        load(TABLE, None, samples)


def test_a_label_merged_down_a_workbook(tmp_path):
    SHEET.set_index(["trajectory", "sample"]).to_excel(tmp_path / "sheet.xlsx", startrow=1)
    assert_same(load(TABLE, None, tmp_path / "sheet.xlsx"), load(TABLE, None, SHEET))


def test_options_pick_the_columns():
    renamed = SHEET.set_axis(["library", "flask", "age"], axis=1)
    options = {"sample_column": "library", "trajectory_column": "flask", "time_column": "age"}
    assert_same(load(TABLE, None, renamed, **options), load(TABLE, None, SHEET))


@pytest.mark.parametrize("template", ["X{time}h.{number}", "/data/{time}h-{number}.sorted.bam"])
def test_names_that_r_or_an_aligner_changed(template):
    places = [{"time": time, "number": number} for number in (1, 2) for time in (0, 1, 2, 4)]
    samples = SHEET.assign(sample=["{time}h-{number}".format(**place) for place in places])
    table = TABLE.set_axis([template.format(**place) for place in places], axis=1)
    assert_same(load(table, None, samples), load(TABLE, None, SHEET))


def test_missing_replicates_and_different_grids():
    samples = SHEET.assign(time=[0, 1, 2, 4, 0, 3, 5, np.nan])
    dataset = load(TABLE.drop(columns="r1_1h"), None, samples)
    assert dataset.course.times.tolist() == [0, 2, 4, 0, 3, 5]
    assert "not measured: 1 (r1_1h)" in summary(dataset)
    assert "without a finite time, left out: 1 (r2_4h)" in summary(dataset)


@pytest.mark.parametrize(
    ("names", "times", "replication"),
    [
        (["0", "10", "2.5"], [0, 2.5, 10], "trajectories"),
        (["0", "0", "5", "5"], [0, 5, 0, 5], "unpaired"),
        (["X0", "X2.5", "X10"], [0, 2.5, 10], "trajectories"),
        (["rep1_15min", "rep1_0min", "rep2_0min", "rep2_1h"], [0, 15, 0, 60], "trajectories"),
        (["ko_0h_r1", "ko_0h_r2", "ko_2h_r1", "ko_2h_r3"], [0, 2, 0, 2], "unpaired"),
        (["X0h.1", "X0h.2", "X0.5h.1", "X0.5h.2"], [0, 0.5, 0, 0.5], "unpaired"),
        (["s1_t0", "s1_t2.5", "s2_t0", "s2_t3"], [0, 2.5, 0, 3], "trajectories"),
        (["D1_0h", "D1_2h", "D2_0h", "D2_2h"], [0, 2, 0, 2], "trajectories"),
        (["day0_A", "day0_B", "day3_A", "day3_B"], [0, 3, 0, 3], "unpaired"),
        (["heat_0", "heat_15", "heat_60"], [0, 15, 60], "trajectories"),
        (["s1_t-1", "s1_t0", "s1_t1e-05"], [-1, 0, 1e-5], "trajectories"),
    ],
)
def test_times_from_names(names, times, replication, saved):
    dataset = load(saved(expression(names).to_csv()))
    assert (dataset.course.times.tolist(), dataset.course.replication) == (times, replication)
    assert "read from the samples' names" in summary(dataset)


@pytest.mark.parametrize(
    "names",
    [
        ["early", "mid", "late"],
        ["S1", "S2", "S3"],
        ["sample_0", "sample_1", "sample_2"],
        ["wt_1", "wt_2", "ko_1", "ko_2"],
        ["0_1", "0_2", "5_1", "5_2"],
        ["0", "0.1", "5", "5.1"],
        ["a_0h", "a_1h", "b_0h", "b_1h"],
        ["D1_0", "D1_5", "D2_0", "D2_5"],
        ["2h_1d", "4h_1d", "2h_2d"],
    ],
)
def test_ambiguous_names_get_a_draft_sheet(names):
    with pytest.raises(InputError, match=f"sample,time,trajectory,condition\n{names[0]},,,"):
        load(expression(names))


def test_labels_after_the_time_pair_samples_only_if_the_values_agree():
    names = [f"{time}h_r{number}" for number in (1, 2) for time in (0, 1, 2, 4)]
    table = expression(names)
    assert load(table).course.replication == "unpaired"
    table.iloc[:, :4] += 10 * np.resize([1, -1], (10, 1))
    assert load(table).course.replication == "trajectories"


@pytest.mark.parametrize("table", [TABLE, counts([1, 2, 3, 4] * 2)])
@pytest.mark.parametrize("seed", range(3))
def test_order_and_unpaired_labels_do_not_matter(table, seed):
    generator = np.random.default_rng(seed)
    network = prior([(table.index[0], gene, 1) for gene in table.index[1:]])
    unpaired = SHEET.drop(columns="trajectory")
    labels = unpaired.groupby("time")["sample"].transform(generator.permutation)
    relabelled = table.set_axis(list(labels), axis=1)

    def shuffled(frame, axis=0):
        return frame.sample(frac=1, axis=axis, random_state=generator)

    for samples, other in ((SHEET, table), (unpaired, relabelled)):
        mixed = load(shuffled(shuffled(other), 1), shuffled(network), shuffled(samples))
        assert_same(mixed, load(table, network, samples))


def test_the_hash_seed_does_not_matter(root):
    code = (
        "from tests.inputs.small_inputs import *;"
        "print(load(expression(), prior(), sheet().drop(columns='trajectory'), top_genes=5))"
    )
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", code], cwd=root, env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert first == second


@pytest.mark.parametrize("factor", [3600, 60, 1 / 24])
def test_model_time_does_not_depend_on_the_unit(factor):
    dataset = load(TABLE, None, SHEET.assign(time=SHEET["time"] * factor))
    assert np.float32(dataset.course.times / dataset.scaling.time_unit).tolist() == [0, 1, 2, 4] * 2


@pytest.mark.parametrize("samples", [TWO, TWO.rename(columns={"condition": "Strain"}), None])
def test_conditions_share_genes_and_scaling_and_are_not_pooled(samples):
    table = expression(TWO["sample"])
    with pytest.raises(InputError, match=r"ko, wt.*--condition ko"):
        load(table, None, samples)
    with pytest.raises(InputError, match="no condition 'mut'"):
        load(table, None, samples, condition="mut")
    wild, mutant = (load(table, None, samples, condition=c, top_genes=5) for c in ("WT", "ko"))
    assert wild.course.samples + mutant.course.samples == tuple(TWO["sample"])
    assert wild.course.genes == mutant.course.genes
    np.testing.assert_equal(vars(wild.scaling), vars(mutant.scaling))


def test_conditions_are_pooled_on_request():
    assert (
        load(expression(TWO["sample"]), None, TWO, condition_column="none").course.series[-1] == 3
    )


@pytest.mark.parametrize("paired", [True, False])
@pytest.mark.parametrize("labels", [[""], ["baseline"], ["wt", "ko"]])
def test_one_start_shared_by_conditions(labels, paired):
    start = pd.DataFrame({"sample": "start", "trajectory": "", "time": 0, "condition": labels})
    samples = pd.concat([start, TWO[TWO["time"] > 0]])
    table = expression(samples["sample"].unique())
    samples = samples if paired else samples.drop(columns="trajectory")
    for condition in ("wt", "ko"):
        course = load(table, None, samples, condition=condition).course
        assert course.samples[0] == "start"
        assert np.sum(course.times == 0) == (2 if paired else 1)


def test_only_a_control_lends_its_start():
    samples = TWO[(TWO["time"] > 0) | (TWO["condition"] == "wt")]
    table = expression(samples["sample"])
    assert load(table, None, samples, condition="ko").course.times.min() == 1
    dataset = load(table, None, samples.replace({"wt": "untreated"}), condition="ko")
    np.testing.assert_allclose(
        dataset.course.values[:, 0], table[["wt_r1_0h", "wt_r2_0h"]].mean(axis=1), rtol=1e-6
    )
