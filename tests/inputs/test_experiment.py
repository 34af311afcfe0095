"""The experiment table, and the one rule for a sheet's columns."""

import numpy as np
import pandas as pd
import pytest

import phoenix_cli
from phoenix_cli.api.inputs import InputOptions
from phoenix_cli.api.model_inputs import find_perturbations, load_course
from phoenix_cli.api.planning import dataset_for
from phoenix_cli.data.experiment import Perturbation
from phoenix_cli.errors import InputError
from tests.inputs.small_inputs import (
    as_model,
    assert_same,
    experiment,
    load,
    prior,
    summary,
    table_of,
    with_offsets,
)

TABLE, FULL = experiment()
BARE = FULL[["sample", "time"]]
ARM, NUMBER, TIME = FULL["arm"], FULL["number"].astype(str), FULL["time"].astype(str)
CULTURE = ARM + "_r" + NUMBER
PLAIN, ONE = experiment(["wt"], replicates=6)


def read(samples, table=TABLE, **options):
    return table_of(load(table, None, samples, **options))


@pytest.mark.parametrize(
    "columns",
    [
        {"condition": ARM},
        {"Strain": ARM},
        {"anything": ARM},
        {"experiment": ARM},
        {"growth factor": ARM, "RNA concentration": np.arange(24) % 17 * 7 % 17},
        {"anything": ARM, "trajectory": CULTURE},
        {"Characteristics[background]": ARM, "Comment[file]": FULL["sample"] + ".fq"},
        {"genotype": ARM, "condition": np.where(FULL["time"] > 0, "treated", "untreated")},
        {"group": ARM + "_" + TIME + "h"},
        {"wt": (ARM == "wt") * 1, "ko": (ARM == "ko") * 1, "Replicate": ARM + TIME},
        {"condition": ARM.mask(ARM.duplicated(), "")},
    ],
)
def test_a_column_that_divides_the_samples_gives_the_conditions(columns):
    assert read(BARE.assign(**columns))["condition"].tolist() == ARM.tolist()


@pytest.mark.parametrize("paired", [False, True])
def test_arms_without_replicates_under_an_unknown_name(paired):
    table, samples = experiment(["wt", "mutA", "mutB"], replicates=1)
    samples = samples.drop(columns="number").rename(columns={"arm": "background"})
    samples = samples.assign(trajectory=samples["background"]) if paired else samples
    assert read(samples, table)["condition"].tolist() == samples["background"].tolist()


@pytest.mark.parametrize("seed", range(10))
def test_columns_that_change_nothing_are_named_as_unused(seed):
    table, samples = experiment(["wt"], replicates=4, seed=seed)
    generator = np.random.default_rng(seed)
    samples = samples[["sample", "time"]].assign(
        shelf=np.where(samples["number"] > 2, "top", "bottom"),
        operator=generator.choice(["AB", "CD"], 16),
        weight=generator.random(16),
        species="mouse",
    )
    dataset = load(table, None, samples)
    assert_same(dataset, load(table, None, samples[["sample", "time"]]))
    assert "Columns not used: 3 (operator, shelf, weight)" in summary(dataset)


@pytest.mark.parametrize("seed", range(5))
def test_trajectories_that_differ_do_not_make_a_column_of_theirs_matter(seed):
    samples = ONE[["sample", "time"]].assign(
        trajectory=ONE["number"], shelf=np.where(ONE["number"] > 3, "top", "bottom")
    )
    table = with_offsets(PLAIN, ONE["number"], seed=seed)
    assert set(read(samples, table)["condition"]) == {""}


@pytest.mark.parametrize(("name", "size"), [("batch", 0), ("Sequencing run", 0.5)])
def test_batches(name, size):
    labels = np.where(ONE["number"] > 3, "A", "B")
    samples, table = (
        ONE[["sample", "time"]].assign(**{name: labels}),
        with_offsets(PLAIN, labels, size),
    )
    assert read(samples, table)["batch"].tolist() == list(labels)
    assert set(read(samples, table, batch_column="none")["batch"]) == {""}


def test_a_batch_that_is_the_time_itself_is_not_used():
    dataset = load(TABLE, None, BARE.assign(condition=ARM, batch=TIME))
    assert dataset.experiment.batch_names == ()
    assert "Columns not used: 1 (batch)" in summary(dataset)


@pytest.mark.parametrize("name", ["patient", "Donor ID", "trajectory"])
def test_a_donor_is_followed_in_each_arm_and_is_one_replicate(name):
    found = read(BARE.assign(condition=ARM, **{name: "P" + NUMBER}))
    assert found["trajectory"].tolist() == found["replicate"].tolist() == list("P" + NUMBER)


def test_a_donors_own_replicates_do_not_take_its_place():
    donors = np.where(ONE["number"] > 3, "P1", "P2")
    samples = ONE[["sample", "time"]].assign(donor=donors, replicate=ONE["number"] % 3)
    assert read(samples, PLAIN)["replicate"].tolist() == list(donors)


@pytest.mark.parametrize("name", ["replicate", "litter"])
def test_replicate_labels_count_only_where_they_show_in_the_values(name):
    samples = BARE.assign(condition=ARM, **{name: NUMBER})
    assert set(read(samples)["replicate"]) == {""}
    found = read(samples, with_offsets(TABLE, NUMBER))
    assert found["trajectory"].tolist() == found["replicate"].tolist() == NUMBER.tolist()


def test_a_measure_that_changes_expression_is_a_question():
    amounts = np.random.default_rng(0).uniform(0, 1, len(ONE))
    table = PLAIN + np.outer(np.linspace(-2, 2, 40), amounts)
    samples = ONE[["sample", "time"]].assign(amount=amounts)
    with pytest.raises(InputError, match="--input 'amount'"):
        load(table, None, samples)
    np.testing.assert_allclose(read(samples, table, inputs=["amount"])["amount"], amounts)
    assert "not used: 1 (amount)" in summary(load(table, None, samples, condition_column="none"))


def test_geo_characteristics_go_by_their_keys_and_titles_count_too(saved):
    def matrix(*lines):
        rows = ("\t".join([name, *(f'"{cell}"' for cell in cells)]) for name, cells in lines)
        return saved("\n".join([*rows, TABLE.to_csv(sep="\t")]))

    key, times = "!Sample_characteristics_ch1", "time: " + TIME + " h"
    shifted = (
        np.where(ARM == "wt", ["agent: wt"], "dose: 1 nM"),
        np.where(ARM == "wt", "", "agent: ko"),
    )
    titles = "!Sample_title", ARM + ", " + TIME + "h, rep" + NUMBER
    for lines in ([(key, times), (key, shifted[0]), (key, shifted[1])], [titles, (key, times)]):
        assert read(None, matrix(*lines))["condition"].tolist() == ARM.tolist()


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


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("G001", "G001:ko"),
        ("g001 : KD", "G001:kd"),
        ("G002:oe + G001", "G001:ko+G002:oe"),
        ("G001_KO", "G001:ko"),
        ("siG001", "G001:kd"),
        ("sgG001_2", "G001:ko"),
        ("G001+ctrl", "G001:ko"),
        ("Hidden:kd", "Hidden:kd"),
    ],
)
@pytest.mark.parametrize("control", ["", "WT", "non-targeting_1"])
def test_perturbations(text, expected, control):
    samples = BARE.assign(perturbation=np.where(ARM == "ko", text, control), genotype=ARM)
    found = read(samples)
    assert found["perturbation"].tolist() == list(np.where(ARM == "ko", expected, ""))
    assert set(found["condition"]) == {""}


def test_a_perturbed_gene_is_kept_and_is_a_regulator():
    table = TABLE.copy()
    table.loc["G001"] = 3.0
    samples = BARE.assign(guide=np.where(ARM == "ko", "G001+Zeb1", ""))
    network = prior([("G005", f"G0{number}", 1) for number in range(10, 40)])
    dataset = load(table, network, samples, perturbation_column="guide", top_genes=10)
    names = dataset.genes + dataset.unmeasured
    assert [names[gene] for gene in dataset.regulators] == ["G001", "G005", "Zeb1"]
    model = as_model(dataset)
    (typed,) = find_perturbations(["zeb1+G001:oe"], model, dataset.unmeasured)
    assert typed == (Perturbation(0, "oe"), Perturbation(len(dataset.genes), "ko"))
    with pytest.raises(InputError, match="not measured: Zeb1"):
        dataset_for("paper", table, network, samples, InputOptions(perturbation_column="guide"))


def test_a_perturbation_column_of_drugs_holds_conditions():
    labels = np.where(ARM == "ko", "nutlin", "DMSO")
    assert read(BARE.assign(perturbation=labels))["condition"].tolist() == list(labels)


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"perturbation": "G001:up"}, {}, "unknown mode"),
        ({"perturbation": "G001+G001:oe"}, {}, "two modes"),
        ({"dose": np.where(ARM == "ko", "1 uM", "10 nM")}, {"inputs": ["dose"]}, "in one unit"),
        ({"dose": np.where(ARM == "ko", "high", "0")}, {"inputs": ["dose"]}, "has high in"),
        ({}, {"inputs": ["dose"]}, "no column 'dose', which --input"),
    ],
)
def test_refused_treatments(columns, options, message):
    with pytest.raises(InputError, match=message):
        load(TABLE, None, BARE.assign(**columns), **options)


def test_doses_given_to_one_donor_get_a_series_each():
    samples = BARE.assign(donor=NUMBER, dose=np.where(ARM == "ko", "2,5 uM", "0"))
    found = read(samples, inputs=["dose"])
    assert found["dose"].tolist() == list((ARM == "ko") * 2.5)
    assert not found.duplicated(["condition", "trajectory", "time"]).any()


def everything():
    """A sheet with every part of a design, and the options that read it."""
    table, samples = factorial()
    late, second = samples["time"] == 4, samples["donor"] == 2
    return table, samples.assign(
        time=(samples["time"].astype(str) + "h").mask(late & second, "steady"),
        perturbation=np.where(late & (samples["donor"] == 3), "G003:kd+Hidden", ""),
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
    dataset = load(table, None, samples, inputs=["light"])
    few = samples[(samples["donor"] == 3) & (samples["genotype"] == "ko")]
    course = load_course(table, few, as_model(dataset), unmeasured=dataset.unmeasured)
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
