import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from phoenix_cli.errors import InputError
from phoenix_cli.experiment.times import SECONDS, parse_times
from tests.inputs.small_inputs import (
    assert_same,
    counts,
    expression,
    load,
    prior,
    sheet,
    summary,
    table_of,
    times_of,
)

TABLE, SHEET = expression(), sheet()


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
        (["Day-0", "Day-1", "day-2", "Day-6"], [0, 1, 2, 6], "d"),
        (["T-1", "T-2", "T-4", "T-8"], [1, 2, 4, 8], None),
        (["0", "6-h", "Hour 12", "1d6h"], [0, 6, 12, 30], "h"),
        (["Day -2", "Day -1", "Day 0", "Day 6"], [-2, -1, 0, 6], "d"),
        (["D-1", "D0", "D1", "D2"], [-1, 0, 1, 2], "d"),
        (["0", "1h", "2h", "Steady state"], [0, 1, 2, np.inf], "h"),
    ],
)
def test_times_with_units(typed, times, unit):
    dataset = load(TABLE, None, SHEET.assign(time=typed * 2))
    assert (dataset.experiment.times.tolist(), dataset.experiment.time_unit) == (times * 2, unit)


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (SHEET.assign(time=["early", "late"] * 4), "not numbers: early, late"),
        (SHEET.assign(time=["0", "30", "1h", "2h"] * 2), "with a unit.*without one"),
        (SHEET.assign(time=0), "one time point"),
        (SHEET.drop(columns="time"), "no column of times.*--time-column"),
        (pd.concat([SHEET, SHEET[:1].assign(time=9)]), "more than one time to r1_0h"),
        (SHEET.replace({"r1_2h": "r1_2hr"}), "only in the sheet: r1_2hr.*only in the data: r1_2h"),
        (SHEET.assign(time=["D0", "D-1", "D-2", "D-6"] * 2), "hyphen may be a minus"),
        (SHEET.assign(time=["Day 0", "Day-1", "Day 2", "Day 6"] * 2), "hyphen may be a minus"),
        (SHEET.assign(hours=[0, 5, 6, 7] * 2), "several columns.*--time-column"),
        (SHEET.assign(time=[1, 2, 3, 4] * 2, elapsed=[0, 5, 6, 24] * 2), "time, elapsed"),
        (SHEET.assign(time=["0", "1", "", "", "", "1", "2", "4"]), "many samples blank"),
        (SHEET.assign(condition=["a", "a", "b", "b"] + ["a"] * 4), "changes the condition.*r1"),
        (SHEET.assign(condition=["a", "a", "", ""] + ["b"] * 4), "no condition to r1_2h"),
    ],
)
def test_refused_sheets(samples, message):
    with pytest.raises(InputError, match=message):
        load(TABLE, None, samples)


@pytest.mark.parametrize(
    "columns",
    [
        {"time": ["T1", "T2", "T3", "T4"], "hours": [0, 0.5, 2, 24]},
        {"time": [1, 2, 3, 4], "harvest": ["0h", "30min", "2h", "1d"]},
        {"time": ["a", "b", "c", "d"], "Time (h)": [0, 0.5, 2, 24]},
        {"time": [0, 30, 2, 1], "unit": ["min", "min", "hour", "day"]},
        {
            "Factor Value[time]": [0, 30, 2, 1],
            "Unit[time unit]": ["minute", "minute", "hour", "day"],
        },
        {"hours after infection": [0, 0.5, 2, 24]},
        {"minutes": [0, 30, 120, 1440], "hours": [0, 0.5, 2, 24]},
    ],
)
def test_a_second_column_of_times_or_units_is_used(columns):
    samples = SHEET.drop(columns="time").assign(
        **{name: 2 * cells for name, cells in columns.items()}
    )
    found = load(TABLE, None, samples).experiment
    assert (found.times * SECONDS[found.time_unit] / 60).tolist() == [0, 30, 120, 1440] * 2


def test_blanks_that_mean_as_above(saved):
    by_time = SHEET.sort_values("time", kind="stable")
    for full, column in ((by_time, "time"), (SHEET, "trajectory")):
        short = full.assign(
            **{column: full[column].astype(str).mask(full[column].duplicated(), "")}
        )
        dataset = load(TABLE, None, saved(short.to_csv(index=False)))
        assert_same(dataset, load(TABLE, None, SHEET))
        assert "as above" in summary(dataset)


def test_typed_times():
    assert parse_times("30min,2 h 1d, 4 steady", "min") == [30, 120, 1440, 4, np.inf]
    assert parse_times([1, "90min"], "h") == [1, 1.5]
    for text, message in (
        ("4h", "had none"),
        ("soon", "no time"),
        (",", "No time"),
        ("nan", "no time"),
    ):
        with pytest.raises(InputError, match=message):
            parse_times(text, None)


def test_a_label_merged_down_a_workbook(tmp_path):
    SHEET.set_index(["trajectory", "sample"]).to_excel(tmp_path / "sheet.xlsx", startrow=1)
    assert_same(load(TABLE, None, tmp_path / "sheet.xlsx"), load(TABLE, None, SHEET))


def test_options_pick_the_columns():
    renamed = SHEET.set_axis(["library", "flask", "age"], axis=1)
    options = {"sample_column": "library", "trajectory_column": "flask", "time_column": "age"}
    assert_same(load(TABLE, None, renamed, **options), load(TABLE, None, SHEET))


@pytest.mark.parametrize(
    "template",
    [
        "X{time}h.{number}",
        "/data/{time}h-{number}.sorted.bam",
        "star/{time}h-{number}/Aligned.sortedByCoord.out.bam",
        "{time}h-{number}/quant.sf",
        "{time}h-{number}/reads.bam",
    ],
)
def test_names_that_r_or_an_aligner_changed(template):
    places = [{"time": time, "number": number} for number in (1, 2) for time in (0, 1, 2, 4)]
    samples = SHEET.assign(sample=["{time}h-{number}".format(**place) for place in places])
    table = TABLE.set_axis([template.format(**place) for place in places], axis=1)
    assert_same(load(table, None, samples), load(TABLE, None, SHEET))


def test_missing_replicates_and_different_grids():
    samples = SHEET.assign(time=[0, 1, 2, 4, 0, 3, 5, np.nan])
    dataset = load(TABLE.drop(columns="r1_1h"), None, samples)
    assert table_of(dataset)["time"].tolist() == [0, 2, 4, 0, 3, 5]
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
        (["Day-0", "Day-2", "Day-6"], [0, 2, 6], "trajectories"),
        (["start_0h", "dose_10_2h", "dose_10_4h"], [0, 2, 4], "trajectories"),
        (["heat_0", "heat_15", "heat_60"], [0, 15, 60], "trajectories"),
        (["s1_t-1", "s1_t0", "s1_t1e-05"], [-1, 0, 1e-5], "trajectories"),
    ],
)
def test_times_from_names(names, times, replication, saved):
    dataset = load(saved(expression(names).to_csv()))
    assert (times_of(dataset), dataset.preparation.replication) == (sorted(times), replication)
    assert "read from the samples' names" in summary(dataset)


@pytest.mark.parametrize(
    "names",
    [
        ["early", "mid", "late"],
        ["S1", "S2", "S3"],
        ["sample_0", "sample_1", "sample_2"],
        ["wt_1", "wt_4", "ko_1", "ko_4"],
        ["0_1", "0_2", "5_1", "5_2"],
        ["0", "0.1", "5", "5.1"],
        ["a_0h", "a_1h", "b_0h", "b_1h"],
        ["D1_0", "D1_5", "D2_0", "D2_5"],
        ["0h_rep1", "0_5h_rep1", "1h_rep1"],
        ["wt_1h", "wt_1_5h", "wt_2h"],
        ["2h_1d", "4h_1d", "2h_2d"],
    ],
)
def test_ambiguous_names_get_a_draft_sheet(names):
    with pytest.raises(InputError, match=f"sample,time,trajectory,condition\n{names[0]},,,"):
        load(expression(names))


def test_labels_after_the_time_pair_samples_only_if_the_values_agree():
    names = [f"{time}h_r{number}" for number in (1, 2) for time in (0, 1, 2, 4)]
    table = expression(names)
    assert load(table).preparation.replication == "unpaired"
    table.iloc[:, :4] += 10 * np.resize([1, -1], (10, 1))
    assert load(table).preparation.replication == "trajectories"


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
    assert (
        np.float32(dataset.experiment.times / dataset.scaling.time_unit).tolist()
        == [0, 1, 2, 4] * 2
    )
