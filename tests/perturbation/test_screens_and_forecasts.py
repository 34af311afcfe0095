from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import phoenix_cli
from phoenix_cli import InputError
from phoenix_cli.api import predict
from phoenix_cli.expression.transform import Transform
from phoenix_cli.perturbation import origins
from tests.models.cascade import GENES, REGULATORS, SPREAD, cascade_model, solved, true_changes

MODEL = cascade_model()


def wide(table, column):
    return table.pivot(index="gene", columns="time", values=column)


def random_starts(count, seed=0):
    logs = np.random.default_rng(seed).uniform(6, 10, (len(GENES), count))
    return logs, pd.DataFrame(np.round(2**logs - 1), GENES).add_prefix("s")


@pytest.mark.parametrize("dose", [0, 3, 10])
def test_a_forecast_is_the_equations_solution_at_any_dose(dose):
    table = phoenix_cli.predict(MODEL, times="0,30min,7", inputs={"dose": dose})
    assert set(table["sample"]) == {"start"}
    np.testing.assert_allclose(
        np.log2(wide(table, "value") + 1), solved([0, 0.5, 7], dose), atol=3e-3
    )
    assert ((table["lower"] < table["value"]) & (table["value"] < table["upper"])).all()


def test_the_steady_state_is_the_limit_and_is_called_steady():
    table = phoenix_cli.predict(MODEL, times=[1, "steady"], condition="treated")
    assert list(table["time"].unique()) == ["1", "steady"]
    np.testing.assert_allclose(np.log2(wide(table, "value") + 1), solved([1, 300]), atol=3e-3)


def test_given_starts_are_followed_in_any_block_size(monkeypatch):
    monkeypatch.setattr(predict, "block_length", lambda *_: 2)
    logs, starts = random_starts(5)
    table = phoenix_cli.predict(MODEL, starts, [3], condition="treated", knockout="U")
    assert list(table["sample"].unique()) == list(starts)
    for column, done in {"value": {"U": "ko"}, "unperturbed": None}.items():
        expected = [solved([3], perturbed=done, start=start) for start in logs.T]
        np.testing.assert_allclose(np.log2(table[column] + 1), np.ravel(expected), atol=0.01)


@pytest.mark.parametrize(
    ("genes", "mode", "done"),
    [
        ("U", "ko", {"U": "ko"}),
        ("a", "oe", {"A": "oe"}),
        ("U+B", None, {"U": "ko", "B": "ko"}),
        ("A:oe+U", None, {"A": "oe", "U": "ko"}),
    ],
)
def test_changes_are_the_equations(genes, mode, done):
    table = phoenix_cli.perturb(MODEL, genes, mode=mode, condition="treated", times="1,6", all=True)
    others = [gene not in done for gene in GENES]
    np.testing.assert_allclose(
        wide(table, "change")[others], true_changes([1, 6], done)[others], atol=3e-3
    )
    assert (table.query("gene == 'E'")["change"] == 0).all()


def test_predict_and_perturb_agree_on_a_knock_out():
    forecast = phoenix_cli.predict(MODEL, times=[4], condition="treated", knockout="A")
    changes = phoenix_cli.perturb(MODEL, "A", times=4, condition="treated", all=True)
    ratios = np.log2((forecast["value"] + 1) / (forecast["unperturbed"] + 1))
    np.testing.assert_allclose(changes["change"], ratios, atol=1e-3)
    assert forecast.loc[0, ["value", "lower", "upper"]].tolist() == [0, 0, 0]
    assert (forecast[["value", "lower"]] >= 0).all(axis=None)


def test_the_default_screen_lists_the_genes_downstream_at_the_last_time():
    table = phoenix_cli.perturb(MODEL, condition="treated")
    assert list(table)[:6] == ["regulator", "time", "gene", "change", "lower", "upper"]
    assert set(table["time"]) == {10}
    reached = table.groupby("regulator")["gene"].agg(lambda genes: "".join(sorted(genes)))
    assert reached.to_dict() == {"A": "BC", "B": "C", "U": "ABCD"}
    assert (table["lower"] * table["upper"] > 0).all()


def test_a_screen_averages_over_starts_whatever_their_order_and_the_batches(monkeypatch):
    logs, starts = random_starts(7)
    asked = {"condition": "control", "times": 2, "all": True}
    table = phoenix_cli.perturb(MODEL, initial=starts, **asked)
    expected = np.mean([true_changes([2], {"U": "ko"}, dose=0, start=x) for x in logs.T], axis=0)
    np.testing.assert_allclose(table["change"][-5:], expected[:, 0], atol=5e-3)
    monkeypatch.setattr(origins, "batch_width", lambda _: 3)
    again = phoenix_cli.perturb(MODEL, initial=starts.iloc[:, ::-1], **asked)
    pd.testing.assert_frame_equal(again, table, atol=2e-3)


def test_progress_is_the_share_of_the_squared_distance_that_goes():
    table = phoenix_cli.perturb(MODEL, condition="control", toward="treated")
    assert table.loc[0, ["regulator", "mode"]].tolist() == ["U", "oe"]
    assert len(table) == 2 * len(REGULATORS)
    assert table["progress"].is_monotonic_decreasing
    goal = solved([10]) - solved([10], dose=0)
    change, strengths = true_changes([10], {"U": "oe"}, dose=0), np.linspace(0, 1, 1001)
    progress = 1 - np.square(goal - strengths * change).sum(axis=0) / np.square(goal).sum()
    best = table.loc[0, ["progress", "strength"]].tolist()
    assert best == pytest.approx([progress.max(), strengths[progress.argmax()]], abs=3e-3)
    assert table.iloc[-1][["regulator", "mode"]].tolist() == ["U", "ko"]
    assert -1 <= table["progress"].min() < -0.9


@pytest.mark.parametrize("name", REGULATORS)
@pytest.mark.parametrize("mode", ["ko", "oe"])
def test_a_perturbation_s_own_signature_ranks_it_first(name, mode):
    goal = pd.DataFrame({"gene": GENES, "change": true_changes([10], {name: mode})[:, 0]})
    best = phoenix_cli.perturb(MODEL, condition="treated", toward=goal).iloc[0]
    assert (best["regulator"], best["mode"]) == (name, mode)
    assert best["progress"] == pytest.approx(1, abs=1e-3)


def test_influence_is_the_mean_size_of_a_knock_out_s_changes():
    table = phoenix_cli.influence(MODEL, genes="all").set_index("gene")
    for name in REGULATORS:
        sizes = np.abs([true_changes([2, 4, 6, 8, 10], {name: "ko"}, dose=d) for d in (0, 10)])
        assert table["influence"][name] == pytest.approx(sizes.mean() / SPREAD, rel=3e-3)
    alone = (replace(MODEL, dynamics=member.dynamics, intervals=None) for member in MODEL.members)
    first, second = (phoenix_cli.influence(each, genes="B")["influence"][0] for each in alone)
    assert table["standard_error"]["B"] == pytest.approx(abs(first - second) / 2, rel=0.02)
    assert (table["influence"][["C", "D", "E"]] == 0).all()


def test_knock_outs_are_scored_beside_their_baselines(caplog):
    true = pd.DataFrame({n: true_changes([10], {n: "ko"})[:, 0] for n in ("A", "U")}, GENES)
    true.loc["A", "A"] = -20  # the gene itself never counts
    given = true.assign(nothing=1.0).rename(index=str.lower)
    found = phoenix_cli.evaluate_knockouts(MODEL, given, condition="treated")
    assert "left out: 1 of 3 (nothing)" in caplog.text
    overall = found.overall.set_index("measure")
    assert overall["model"].tolist() == pytest.approx([1, 0], abs=1e-3)
    of_a, others = found.per_knockout.set_index(["regulator", "measure"]).loc["A"], true.drop("A")
    assert of_a["no_change"].tolist() == pytest.approx([0, (others["A"] ** 2).mean()], rel=1e-5)
    assert of_a["others_mean"]["r"] == pytest.approx(others["A"].corr(others["U"]), abs=1e-5)
    assert of_a["prior"]["r"] == pytest.approx(np.corrcoef(others["A"], [1, 0, 0, 0])[0, 1])
    with pytest.raises(InputError, match="names a regulator"):
        phoenix_cli.evaluate_knockouts(MODEL, given[["nothing"]], condition="treated")


def test_a_whole_experiment_is_scored_in_each_sample_s_arm():
    """It has series in one arm, unpaired samples in another, and a mutant's end point."""
    hours, unlogged = [0, 2, 6], replace(MODEL.preparation, transform=Transform("log", zero=None))
    values = np.hstack(
        [solved(hours, 3), solved(hours, 0), solved(hours, 0), solved([6], 10, {"U": "ko"})]
    )
    sheet = pd.DataFrame(
        {
            "sample": [f"s{number}" for number in range(10)],
            "time": [*hours * 3, 6],
            "trajectory": ["one"] * 3 + [""] * 7,
            "condition": ["low"] * 3 + ["control"] * 6 + ["mutant"],
            "dose": [3] * 3 + [0] * 6 + [10],
            "perturbation": [""] * 9 + ["U"],
        }
    )
    expression = pd.DataFrame(values, GENES, sheet["sample"].tolist())
    model = replace(MODEL, preparation=unlogged)
    overall = phoenix_cli.evaluate_forecast(model, expression, sheet).overall.set_index("measure")
    assert overall["model"][2:].tolist() == pytest.approx([0, 1], abs=1e-4)
    assert overall["model"]["step_mse"] < overall["no_change"]["step_mse"] / 50
    # The two controls are averaged, and so count once at each time.
    expected = np.square(values[:, [1, 2, 4, 5, 9]] - values[:, :1]).mean()
    assert overall["no_change"]["whole_mse"] == pytest.approx(expected, rel=1e-4)


def test_a_field_that_never_rests_is_said_to_have_no_steady_state(caplog):
    phoenix_cli.predict(MODEL, times="steady", condition="control")
    assert "no rest" not in caplog.text
    field = MODEL.dynamics.field
    one = np.float32([1, 1, 1])
    # A and B chase each other round, and lag enough to keep going.
    gains = type(field.direct.gains).of(np.array([0, 1]), np.array([1, 0]), np.array([4, -4]), 5)
    lagging = replace(field.activity, mrna=0 * one, lagged=one, level=0.1 * one)
    field = replace(field, activity=lagging, direct=replace(field.direct, gains=gains))
    cycling = replace(MODEL, dynamics=replace(MODEL.dynamics, field=field), intervals=None)
    phoenix_cli.predict(cycling, times="steady", condition="control")
    assert "no rest" in caplog.text
