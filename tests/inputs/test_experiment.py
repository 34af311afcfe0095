"""The experiment table: factors, shared starts and the design file."""

import numpy as np
import pandas as pd
import pytest

import phoenix_cli
from phoenix_cli.api.model_inputs import load_experiment
from phoenix_cli.errors import InputError
from phoenix_cli.options.input_files import InputOptions
from tests.inputs.small_inputs import (
    assert_same,
    experiment,
    load,
    summary,
    table_of,
    with_offsets,
)

TABLE, FULL = experiment()
BARE = FULL[["sample", "time"]]
ARM, NUMBER, TIME = FULL["arm"], FULL["number"].astype(str), FULL["time"].astype(str)
CULTURE = ARM + "_r" + NUMBER


def read(samples, table=TABLE, **options):
    return table_of(load(table, None, samples, **options))


def factorial():
    """Two genotypes, each with one untreated start for its two drugs, in three donors."""
    table, samples = experiment(["wt a", "wt b", "ko a", "ko b"])
    samples[["genotype", "treatment"]] = samples.pop("arm").str.split(expand=True)
    samples = samples[(samples["time"] > 0) | (samples["treatment"] == "a")]
    treatment = samples["treatment"].where(samples["time"] > 0, "untreated")
    samples = samples.assign(treatment=treatment).rename(columns={"number": "donor"})
    return table[samples["sample"]], samples


def test_factors_combine_and_a_start_serves_only_the_arms_that_it_matches():
    table, samples = factorial()
    dataset = load(table, None, samples)
    found, conditions = table_of(dataset), dataset.experiment.conditions
    assert {each.name: each.factors for each in conditions}["a_ko"] == {
        "genotype": "ko",
        "treatment": "a",
    }
    assert set(found["condition"][found["time"] == 0]) == {"a_ko|b_ko", "a_wt|b_wt"}
    assert np.sum(dataset.experiment.condition == -1) == 6
    assert set(read(samples, table, condition="WT")["condition"]) == {"a_wt", "b_wt", "a_wt|b_wt"}


@pytest.mark.parametrize("samples", [BARE.assign(condition=ARM), None])
def test_one_condition_keeps_the_genes_and_scaling_of_all(samples):
    table = TABLE.set_axis(CULTURE + "_" + TIME + "h", axis=1) if samples is None else TABLE
    whole = load(table, None, samples, top_genes=5)
    for name in ("WT", "ko"):
        part = load(table, None, samples, condition=name, top_genes=5)
        assert [each.name for each in part.experiment.conditions] == [name.lower()]
        assert (len(part.experiment.samples), part.genes) == (12, whole.genes)
        np.testing.assert_equal(vars(part.scaling), vars(whole.scaling))
    with pytest.raises(InputError, match=r"no condition 'mut'\. Choose from ko, wt"):
        load(table, None, samples, condition="mut")


def test_pooled_arms_keep_their_series_apart():
    dataset = load(
        TABLE, None, BARE.assign(condition=ARM, trajectory=NUMBER), condition_column="none"
    )
    assert (len(dataset.experiment.conditions), len(dataset.experiment.trajectory_names)) == (1, 6)
    assert "pooled, as --condition-column asks: 1 (condition)" in summary(dataset)


@pytest.mark.parametrize("paired", [True, False])
@pytest.mark.parametrize("labels", [[""], ["baseline"], ["wt", "ko"]])
def test_a_shared_start_is_one_sample(labels, paired):
    samples = BARE.assign(condition=ARM, trajectory=CULTURE)
    starts = samples[(samples["time"] == 0) & (ARM == "wt")]
    listed = [starts.assign(condition=name, trajectory=name + "_r" + NUMBER) for name in labels]
    samples = pd.concat([*listed, samples[samples["time"] > 0]])
    found = read(samples if paired else samples.drop(columns="trajectory"))
    assert found["condition"][found["time"] == 0].tolist() == ["ko|wt"] * 3
    if paired and len(labels) == 2:
        assert found.groupby("trajectory").size().tolist() == [7] * 3


def test_only_a_control_lends_its_start():
    samples = BARE.assign(condition=ARM)[(FULL["time"] > 0) | (ARM == "wt")]
    assert read(samples, condition="ko")["time"].min() == 1
    assert read(samples.replace({"wt": "untreated"}), condition="ko")["time"].min() == 0


def everything():
    """A sheet with every part of a design, and the options that read it."""
    table, samples = factorial()
    late, second = samples["time"] == 4, samples["donor"] == 2
    return table, samples.assign(
        time=(samples["time"].astype(str) + "h").mask(late & second, "steady"),
        perturbation=np.where(late & (samples["donor"] == 3), "G003:kd+G004", ""),
        batch=np.where(second, "x", "y"),
        light=np.where(samples["time"].between(1, 2), 0.1, 0),
    )


@pytest.mark.parametrize("name", ["design.tsv", "design.csv", "design.parquet"])
def test_a_design_file_reads_back_to_the_same_fit(phoenix, name):
    table, samples = everything()
    table.rename(columns={"S001": "=S1"}).to_csv("expression.csv")
    samples.replace("S001", "=S1").to_csv("sheet.csv", index=False)
    options = "--samples sheet.csv --input light --dry-run --design"
    assert phoenix("fit", "expression.csv", *options.split(), name).status == 0
    expected = load("expression.csv", None, "sheet.csv", inputs=["light"])
    for inputs in ([], ["light"]):
        again = load("expression.csv", None, name, inputs=inputs)
        assert_same(again, expected)
        assert again.experiment.conditions == expected.experiment.conditions
        assert again.experiment.time_unit == "h"
        assert again.design.frame().to_csv() == expected.design.frame().to_csv()


def test_nothing_in_a_design_file_is_guessed():
    design = load(TABLE, None, BARE.assign(condition=ARM)).design.frame()
    edited = design.assign(condition=ARM.replace("wt", "control"), note=NUMBER, batch=TIME)
    found = read(edited[(FULL["time"] > 0) | (ARM == "wt")], with_offsets(TABLE, NUMBER))
    assert set(found["condition"]) == {"control", "ko"}
    assert (set(found["trajectory"]), set(found["batch"])) == ({""}, set(TIME))


def test_a_design_file_tells_samples_of_one_name_apart():
    table = TABLE.set_axis(TIME, axis=1)
    assert_same(load(table, None, load(table).design.frame()), load(table))


@pytest.mark.parametrize("seed", range(3))
def test_no_label_and_no_order_changes_the_numbers(seed):
    table, samples = everything()
    generator = np.random.default_rng(seed)

    def renamed(labels):
        distinct = labels.unique()
        return labels.map(
            dict(zip(distinct, generator.permutation(len(distinct)), strict=True))
        ).map("n{}".format)

    other = samples.assign(
        **{name: renamed(samples[name]) for name in ("sample", "donor", "batch", "genotype")}
    )
    mixed = table.set_axis(other["sample"].to_numpy(), axis=1).sample(
        frac=1, axis=1, random_state=generator
    )
    other = other.sample(frac=1, random_state=generator).sample(
        frac=1, axis=1, random_state=generator
    )
    assert_same(
        load(mixed, None, other, inputs=["light"]), load(table, None, samples, inputs=["light"])
    )


def test_a_test_course_takes_the_fits_columns_and_regulators():
    table, samples = everything()
    samples = samples.replace("G003:kd+G004", "G003:kd+Hidden")
    dataset = load(table, None, samples, inputs=["light"], perturbation_mode="ko")
    few = samples[(samples["donor"] == 3) & (samples["genotype"] == "ko")]
    course = load_experiment(table, few, dataset)
    assert {each.name for each in course.experiment.conditions} == {"a_ko", "b_ko"}
    assert course.experiment.perturbations == dataset.experiment.perturbations
    assert (course.experiment.input_names, course.unmeasured) == (("light",), ("Hidden",))


def test_keywords_are_the_options_and_no_others(model, data):
    assert InputOptions.of({"input": "dose"}) == InputOptions(inputs=["dose"])
    with pytest.raises(TypeError, match="top_gene"):
        phoenix_cli.fit(TABLE, top_gene=5)
    with pytest.raises(TypeError, match="top_genes"):
        phoenix_cli.predict(model, data / "starts.tsv", [1], top_genes=5)
    with pytest.raises(TypeError, match="gene"):
        phoenix_cli.influence(model, gene="G01")
