"""Experiments with one time or none: how they are read, fitted and asked about."""

import json
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest

import phoenix_cli
from phoenix_cli.errors import InputError
from phoenix_cli.report.answers import held_out_errors
from tests.inputs.small_inputs import assert_same, load, summary, table_of

GENES = pd.Index([f"G{number:02}" for number in range(60)], name="gene")
ARMS = ["control"] * 4 + ["treated"] * 4
DONORS = ["ann", "bob", "cy", "di"] * 2


def measured(effects=None, **columns):
    """Log values and their sheet. `effects` is samples x programmes, of 20 genes each."""
    sheet, generator = pd.DataFrame(columns), np.random.default_rng(0)
    sheet.insert(0, "sample", [f"lib{number:02}" for number in range(len(sheet))])
    values = generator.uniform(6, 10, (len(GENES), 1)) + generator.normal(0, 0.1, (60, len(sheet)))
    if effects is None:
        effects = pd.factorize(sheet.iloc[:, 1])[0][:, None]
    for number, column in enumerate(np.asarray(effects, float).T):
        values[20 * number : 20 * number + 20] += 2 * column
    return pd.DataFrame(values.round(3), GENES, sheet["sample"].to_numpy()), sheet


def regulons(*sources):
    rows = [(name, gene, 1) for n, name in enumerate(sources) for gene in GENES[20 * n :][:20]]
    return pd.DataFrame(rows, columns=["source", "target", "weight"])


def level(model, programme=0, **options):
    return phoenix_cli.predict(model, **options)["value"][20 * programme :][:20].mean()


@pytest.mark.parametrize("time", [None, "", "24h", 0, "steady"])
def test_no_time_one_time_and_steady_states_are_the_same_end_points(time):
    table, sheet = measured(condition=ARMS, donor=DONORS)
    dataset = load(table, None, sheet if time is None else sheet.assign(time=time))
    read = table_of(dataset)
    assert read["condition"].tolist() == ARMS and read["replicate"].tolist() == DONORS
    assert np.isinf(read["time"]).all() and (read["trajectory"] == "").all()
    assert "8 samples as end points of 2 arms" in summary(dataset)
    assert "  treated: 4 samples" in summary(dataset)
    assert_same(dataset, load(table, None, sheet))
    assert_same(dataset, load(table, None, dataset.design.frame()))


def test_a_factorial_with_doses_mutants_and_batches_survives_its_design_file():
    table, sheet = measured(
        genotype=["wt", "mutant"] * 6,
        dose=[0, 0, 1, 1, 10, 10] * 2,
        perturbation=[""] * 10 + ["G59"] * 2,
        batch=["a"] * 6 + ["b"] * 6,
    )
    dataset = load(table, None, sheet, inputs=["dose"])
    assert len(dataset.preparation.design) == 8 and len(dataset.experiment.batch_names) == 2
    assert_same(dataset, load(table, None, dataset.design.frame()))


def test_columns_of_unknown_names_become_arms_and_a_question_about_pairs():
    table, sheet = measured(dex=["untrt"] * 4 + ["trt"] * 4, who=DONORS)
    with pytest.raises(InputError, match=r"--donor-column 'who'.*'dex,who'.*column 'dex'"):
        load(table, None, sheet)
    read = table_of(load(table, None, sheet, trajectory_column="who"))
    assert read["condition"].tolist() == sheet["dex"].tolist()
    assert read["replicate"].tolist() == DONORS


def test_a_condition_that_was_sampled_once_is_a_set_of_end_points():
    table, sheet = measured(
        condition=["course"] * 4 + ["screen"] * 4,
        time=[0, 1, 2, 4, 2, 2, 2, 2],
        perturbation=[""] * 6 + ["G59"] * 2,
    )
    assert not load(table, None, sheet).preparation.end_points
    assert load(table, None, sheet, condition="screen").preparation.end_points
    with pytest.raises(InputError, match="one arm for screen, so there is nothing to compare"):
        load(table, None, sheet.drop(columns="perturbation"), condition="screen")


@pytest.mark.parametrize("form", ["{arm}_{n}", "{arm}{n}", "{arm}-rep{n}", "{arm}.{running}"])
def test_numbered_names_give_conditions(form):
    names = [form.format(arm=arm, n=n % 4 + 1, running=n + 1) for n, arm in enumerate(ARMS)]
    dataset = load(measured(condition=ARMS)[0].set_axis(names, axis=1))
    assert table_of(dataset)["condition"].tolist() == ARMS and dataset.preparation.end_points


@pytest.mark.parametrize(
    ("column", "labels", "message"),
    [
        ("stage", ["0h", "2h", "4h", "8h"], "--time-column 'stage'"),
        ("group", ["D0", "D1", "D3", "D7"], "--time-column 'group'"),
        ("stage", [0, 2, 4, 8], "--time-column 'stage'.*--input 'stage'"),
        ("group", ["wt_0h", "wt_2h", "ko_0h", "ko_2h"], "labels of group seem to hold"),
        ("group", ["wt_D0", "wt_D3", "ko_D0", "ko_D3"], "labels of group seem to hold"),
    ],
)
def test_times_under_another_name_are_a_question(column, labels, message):
    table, sheet = measured(**{column: labels * 3})
    with pytest.raises(InputError, match=message):
        load(table, None, sheet)
    assert len(load(table, None, sheet, time_column="none").experiment.conditions) == 4


def test_times_in_the_samples_names_are_a_question():
    table, sheet = measured(condition=ARMS)
    names = [f"{arm}_{n % 4}h" for n, arm in enumerate(ARMS)]
    with pytest.raises(InputError, match="samples' names seem to hold"):
        load(table.set_axis(names, axis=1), None, sheet.assign(sample=names))


def test_a_table_with_its_own_arms_is_still_searched_for_times():
    table = measured(condition=ARMS)[0].T.assign(treatment=ARMS).rename_axis("sample")
    assert load(table.reset_index(), genes_in="columns").preparation.end_points
    names = [f"{arm}_{time}" for arm, time in zip(ARMS, [0, 10, 30, 60] * 2, strict=True)]
    timed = load(table.reset_index().assign(sample=names), genes_in="columns")
    assert set(timed.experiment.times) == {0, 10, 30, 60}


def test_cells_and_undivided_samples_still_need_an_order():
    table, sheet = measured(condition=ARMS * 10)
    cells = anndata.AnnData(table.T.to_numpy(), obs=sheet.set_index("sample"))
    with pytest.raises(InputError, match=r"--order-from.*seem to be cells"):
        load(cells)
    assert load(table, None, sheet).preparation.end_points
    with pytest.raises(InputError, match=r"--order-from.*End points need arms"):
        load(table, None, sheet[["sample"]])


def test_every_command_answers_at_the_steady_state(phoenix):
    table, sheet = measured(condition=ARMS)
    table.to_csv("e.csv"), sheet.to_csv("s.csv", index=False)
    regulons("unseen", "hidden").to_csv("p.csv", index=False)
    fit = ["fit", "e.csv", "--samples", "s.csv", "--prior", "p.csv"]
    refused = phoenix(*fit, "--control", "contrl", "--dry-run")
    assert refused.status == 2 and "Choose from control, treated" in refused.err
    assert phoenix(*fit, "--metrics", "m.json", "--report", "r.html").status == 0
    metrics, model = json.loads(Path("m.json").read_text()), "e.safetensors"
    assert metrics["validation"]["beats_baselines"] is False
    assert metrics["verdict"][0]["answer"] == "untested"
    assert "no rate was estimated" in Path("r.html").read_text()

    for command in ("predict", "perturb --all", "activity"):
        assert set(phoenix(*command.split(), model).table()["time"]) == {"steady"}
    assert phoenix("influence", model).table()["influence"].max() > 0
    assert phoenix("extract-grn", model, "--top", "5").table()["weight"].abs().min() > 0.1
    for arm, means in table.T.groupby(ARMS).mean().iterrows():
        forecast = phoenix("predict", model, "--condition", arm).table()
        np.testing.assert_allclose(forecast["value"], means, atol=0.3)
    scores = phoenix("evaluate", model, "--expression", "e.csv", "--samples", "s.csv").table()
    assert scores["model"][0] < scores["gene_mean"][0] / 10 and scores["no_change"].isna().all()
    for command in ("predict", "perturb", "influence"):
        refused = phoenix(command, model, "--times", "2h")
        assert refused.status == 2 and "fitted on end points" in refused.err


def test_arms_without_replicates_fit():
    table, sheet = measured(np.eye(3), condition=["a", "b", "c"])
    model = phoenix_cli.fit(table, None, sheet)
    assert level(model, condition="a") > level(model, condition="b") + 0.5
    with pytest.raises(InputError, match="several arms"):  # none of them is a control
        phoenix_cli.predict(model)


def test_whole_doses_are_held_out_against_their_neighbours():
    doses = np.repeat([0, 0.1, 1, 10, 100], 3)
    table, sheet = measured((doses / (doses + 30))[:, None], dose=doses)
    model = phoenix_cli.fit(table, regulons("unseen"), sheet, inputs=["dose"])
    means = table.T.groupby(doses).mean().to_numpy()
    assert held_out_errors(model)[1][-1][0] == "the mean of the neighbouring doses"
    between = np.repeat((means[:-2] + means[2:]) / 2, 3, axis=0)
    expected = np.square(table.T[3:-3] - between).mean(axis=None)
    assert model.validation.time_mean_mse == pytest.approx(expected, rel=0.1)
    answer = phoenix_cli.fit_metrics(model)["verdict"][0]
    assert answer["answer"] == "yes" and "3 whole doses" in answer["words"]
    assert level(model, inputs={"dose": 30}) - level(model) == pytest.approx(1, abs=0.25)

    noise = phoenix_cli.fit(measured(np.zeros((15, 1)), dose=doses)[0], None, sheet, inputs="dose")
    assert phoenix_cli.fit_metrics(noise)["verdict"][0]["answer"] == "no"


@pytest.mark.parametrize(
    ("column", "arms"),
    [
        ("treatment", [("dmso", 0), ("a", 10), ("b", 10)]),
        ("treatment", [("dmso", 0), ("a", 1), ("a", 10), ("b", 5), ("b", 50)]),
        ("treatment", [("a", 0), ("a", 10), ("b", 0), ("b", 10)]),
        ("drug", [("dmso", 0), ("a", 10), ("b", 50)]),
    ],
)
def test_a_drug_has_its_own_effect_and_none_at_dose_0(column, arms):
    drugs, doses = map(np.array, zip(*arms * 3, strict=True))
    effects = (drugs[:, None] == ["a", "b"]) * (doses / (doses + 2))[:, None]
    table, sheet = measured(effects, **{column: drugs, "dose": doses})
    model = phoenix_cli.fit(table, regulons("unseen", "hidden"), sheet, inputs=["dose"])
    for programme, full in enumerate([2 * 10 / 12, 0]):
        rest = table.loc[:, doses == 0][20 * programme :][:20].mean(axis=None)
        found = [level(model, programme, condition="a", inputs={"dose": d}) for d in (0, 10)]
        assert found == pytest.approx([rest, rest + full], abs=0.15)


def test_a_genotype_keeps_its_effect_where_its_drug_is_taken_away():
    rows = [(drug, kind) for drug in ("dmso", "a", "b") for kind in ("wt", "ko")] * 3
    drugs, kinds = map(np.array, zip(*rows, strict=True))
    effects = np.column_stack([drugs == "a", kinds == "ko"])
    table, sheet = measured(effects, drug=drugs, genotype=kinds, dose=10 * (drugs != "dmso"))
    model = phoenix_cli.fit(table, regulons("unseen", "hidden"), sheet, inputs=["dose"])
    for programme in (0, 1):
        undosed = level(model, programme, condition="ko_a", inputs={"dose": 0})
        assert undosed == pytest.approx(level(model, programme, condition="ko_dmso"), abs=0.1)
    assert undosed > level(model, 1, condition="wt_dmso") + 1.5
