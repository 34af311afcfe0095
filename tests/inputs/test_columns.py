"""The one rule for a sheet's columns: arms are never pooled in silence."""

import numpy as np
import pytest

import phoenix_cli
from phoenix_cli.api.fit import dataset_for
from phoenix_cli.errors import InputError
from phoenix_cli.options.commands import FitOptions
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
def test_arms_without_replicates_need_a_control_or_an_answer(paired):
    table, samples = experiment(["wt", "mutA", "mutB"], replicates=1)
    samples = samples.drop(columns="number").rename(columns={"arm": "background"})
    samples = samples.assign(trajectory=samples["background"]) if paired else samples
    assert read(samples, table)["condition"].tolist() == samples["background"].tolist()
    with pytest.raises(
        InputError, match=r"--donor-column 'background'.*column 'background'.*'none'"
    ):
        load(table, None, samples.replace("wt", "mutC"))


def test_a_column_is_a_factor_though_it_changes_nothing():
    shelf = np.where(ONE["number"] > 3, "top", "bottom")
    samples = ONE[["sample", "time"]].assign(shelf=shelf)
    assert read(samples, PLAIN)["condition"].tolist() == list(shelf)
    assert set(read(samples, PLAIN, condition_column="none")["condition"]) == {""}


def test_names_measures_and_remarks_are_named_as_unused():
    generator = np.random.default_rng(0)
    samples = BARE.assign(
        condition=ARM,
        file=FULL["sample"] + ".fq",
        weight=generator.random(24),
        RIN=generator.choice([9.5, 10], 24),
        notes=["thawed twice", "", "", "low yield", *[""] * 20],
        species="mouse",
    )
    dataset = load(TABLE, None, samples)
    assert_same(dataset, load(TABLE, None, BARE.assign(condition=ARM)))
    assert "Columns not used: 4 (RIN, file, notes, weight)" in summary(dataset)


@pytest.mark.parametrize(
    "columns",
    [
        {"x": ARM + TIME.map({"0": "a", "1": "b", "2": "c", "4": "d"})},
        {"x": np.where(FULL["time"].isin([0, 2]), "on", "off")},
        {"x": np.where((FULL["time"] < 2) == (ARM == "wt"), "on", "off"), "trajectory": CULTURE},
    ],
)
def test_labels_that_change_with_time_are_a_question(columns):
    with pytest.raises(InputError, match=r"labels of x .* change with time.*--batch-column 'x'"):
        load(TABLE, None, BARE.assign(**columns))


def test_arms_that_share_no_time_are_not_pooled():
    samples = BARE.assign(x=ARM, time=FULL["time"] + 0.5 * (ARM == "ko"))
    with pytest.raises(InputError, match="--condition-column 'x'"):
        load(TABLE, None, samples)


@pytest.mark.parametrize("name", ["batch", "Sequencing run", "operator"])
def test_technical_columns_are_batches(name):
    labels = np.where(ONE["number"] > 3, "A", "B")
    samples = ONE[["sample", "time"]].assign(**{name: labels})
    assert read(samples, PLAIN)["batch"].tolist() == list(labels)
    assert set(read(samples, PLAIN, batch_column="none")["batch"]) == {""}


@pytest.mark.parametrize(
    ("batch", "warned"),
    [
        (ARM.map({"wt": "b1", "ko": "b2"}), True),
        (ARM.map({"wt": "a", "ko": "b"}) + (NUMBER == "1").astype(str), True),
        (ARM.map({"wt": "b1", "ko": "b2"}).where(TIME != "0", "b1"), True),
        ("b" + NUMBER, False),
    ],
)
def test_a_batch_that_coincides_with_a_condition_is_a_warning(batch, warned, caplog):
    dataset_for(TABLE, FitOptions(samples=BARE.assign(condition=ARM, batch=batch)))
    assert ("Batch and condition cannot be told apart" in caplog.text) == warned


def test_a_comparison_across_such_batches_warns_again(caplog):
    samples = BARE.assign(condition=ARM, plate=ARM.map({"wt": "p1", "ko": "p2"}))
    model = phoenix_cli.fit(TABLE, None, samples, regulators="G000,G001")
    phoenix_cli.diff_grn(model, target="ko", reference="wt")
    assert "ko against wt also compares their batches" in caplog.text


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


@pytest.mark.parametrize(("name", "labels"), [("replicate", NUMBER), ("x", "rep" + NUMBER)])
def test_replicate_labels_count_only_where_they_show_in_the_values(name, labels):
    samples = BARE.assign(condition=ARM, **{name: labels})
    assert set(read(samples)["replicate"]) == {""}
    found = read(samples, with_offsets(TABLE, NUMBER))
    assert found["trajectory"].tolist() == found["replicate"].tolist() == labels.tolist()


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


NAMES = [
    "infected", "x", "V3", "type", "state", "size", "factor", "gene", "count", "site", "pool",
    "status", "sex", "class", "label", "notes", "group", "stage", "target", "guide", "knockdown",
    "perturbation", "cluster", "total", "Sample type",
]  # fmt: skip
LABELS = [
    ["no", "yes", "twice"], ["A", "B", "C"], ["0", "1", "2"], ["10", "25", "37"],
    ["x1", "x2", "x3"], ["control", "heat", "cold"], ["FALSE", "TRUE", "both"], ["e", "k", "q"],
]  # fmt: skip


def random_design(generator):
    """A table, a sheet, each sample's true arm, and the columns that name the arms."""
    draw = generator.integers
    sizes = [(2,), (3,), (2, 2), (3, 2)][draw(4)]
    arms = [" ".join(map(str, levels)) for levels in np.ndindex(*sizes)]
    times = [(0, 1, 2, 4), (0, 2, 8), (0, 6), (6,)][draw(4)]
    replicates = draw(1 + (len(times) == 1), 4)
    table, full = experiment(arms, replicates, times, draw(1000))
    flat = table.T.groupby(full["time"].to_numpy()).transform("mean").T
    noise = generator.normal(0, 0.15, table.shape)
    table = flat + generator.choice([0, 0.1, 0.5, 2]) * (table - flat) + noise
    names = generator.choice(NAMES, len(sizes), replace=False).tolist()
    sheet = full[["sample", "time"] if len(times) > 1 else ["sample"]].copy()
    for name, levels in zip(names, full["arm"].str.split(expand=True).T.to_numpy(), strict=True):
        sheet[name] = np.array(LABELS[draw(len(LABELS))])[levels.astype(int)]
    extras = {
        "file": [f"file{number}.fq" for number in generator.permutation(len(full))],
        "weight": generator.random(len(full)),
        "replicate": full["number"],
        "trajectory": full["arm"] + full["number"].astype(str),
        "donor": full["number"],
        "lane": generator.choice(["L1", "L2"], len(full)),
    }
    sheet = sheet.assign(**{name: cells for name, cells in extras.items() if draw(3) == 0})
    kept = generator.random(len(full)) > 0.1 * draw(2) * (replicates > 2)
    return (
        table,
        sheet[kept].sample(frac=1, axis=1, random_state=generator),
        full["arm"][kept],
        names,
    )


def same_groups(first, second):
    return len(set(zip(first, second, strict=True))) == len(set(first)) == len(set(second))


@pytest.mark.parametrize("seed", range(4))
def test_any_names_and_effects_give_the_true_arms_or_a_question(seed):
    generator, answered = np.random.default_rng(seed), 0
    for _ in range(20):
        table, sheet, arms, names = random_design(generator)
        try:
            found = read(sheet, table, sample_column="sample")
            answered += 1
        except InputError as question:
            assert "--condition-column" in str(question)
            assert any(name in str(question) for name in sheet.columns.drop("sample"))
            found = read(sheet, table, sample_column="sample", condition_column=",".join(names))
        assert same_groups(found["condition"], arms), sheet
    assert answered >= 8


def test_a_column_that_is_named_twice_counts_once():
    once, twice = (load(TABLE, None, FULL, condition_column=name) for name in ("arm", "arm,arm"))
    assert_same(once, twice)
