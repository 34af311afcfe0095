from dataclasses import replace

import numpy as np
import pytest

import phoenix_cli
from phoenix_cli.arms.controls import Controls, evident_pairs
from phoenix_cli.arms.names import arm_labels, names_start, start_label
from phoenix_cli.experiment.arms import Arm
from phoenix_cli.experiment.table import Perturbation
from tests.inputs.small_inputs import experiment, load
from tests.models.cascade import cascade_model

MODEL = cascade_model()


def controls(names, control=None, arms=None):
    """Each arm's label and its control's, where it has one."""
    conditions = tuple(names.split())
    arms = arms or [(number, 0) for number in range(len(conditions))]
    course = replace(MODEL.dynamics.time_basis, own_effect=tuple(range(len(conditions))))
    model = replace(
        MODEL,
        conditions=conditions,
        arms=tuple(Arm(n, tuple(made), ((0.0, (dose,)),)) for n, dose, *made in arms),
        dynamics=replace(MODEL.dynamics, time_basis=course),
        preparation=replace(MODEL.preparation, control=control),
        profiles=None,
    )
    labels = arm_labels(model)
    found = {label: Controls(model).of(number) for number, label in enumerate(labels)}
    return {label: labels[number] for label, number in found.items() if number is not None}


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("TGF CTR IR", {"TGF": "CTR", "IR": "CTR"}),
        ("naive IFNg IFNg_SL", {"IFNg": "naive", "IFNg_SL": "naive"}),
        ("a_dmso a_nut b_dmso b_nut", {"a_nut": "a_dmso", "b_nut": "b_dmso"}),
        (
            "E2_WT veh_WT veh_Y537S E2_Y537S",
            {"E2_WT": "veh_WT", "veh_Y537S": "veh_WT", "E2_Y537S": "veh_Y537S"},
        ),
        (
            "sgCTRL_Norm sgA_Norm sgCTRL_Hyp",
            {"sgA_Norm": "sgCTRL_Norm", "sgCTRL_Hyp": "sgCTRL_Norm"},
        ),
        ("untreated DMSO drug", {"drug": "DMSO"}),
        ("Wild-type mutant", {"mutant": "Wild-type"}),
        ("a_dmso b_nut", {}),
        ("DMSO PBS drug", {}),
        ("glucose acetate", {}),
    ],
)
def test_an_arm_is_paired_with_the_one_that_has_a_controls_word(names, expected):
    assert controls(names) == expected


def test_doses_go_against_the_lowest_and_perturbations_against_their_treatment():
    arms = [(0, 1), (0, 10), (1, 1), (1, 10), (1, 10, Perturbation(0, "ko"))]
    assert controls("wt mut", arms=arms) == {
        "wt dose=10": "wt dose=1",
        "mut dose=1": "wt dose=1",
        "mut dose=10": "mut dose=1",
        "mut dose=10 A:ko": "mut dose=10",
    }
    assert controls("x a b", arms=[(0, 0), (1, 5), (2, 5)]) == {"a": "x", "b": "x"}


def test_the_user_names_an_arm_or_a_word():
    assert controls("control a b", "A") == {"control": "a", "b": "a"}
    assert controls("a_x a_y b_x b_y", "x") == {"a_y": "a_x", "b_y": "b_x"}


def test_a_control_that_has_only_the_start_keeps_its_name():
    table, sheet = experiment(arms=("IL4", "IFNg"), times=(0, 2, 4))
    sheet = sheet.drop(columns="number").assign(
        arm=np.where(sheet["time"] == 0, "UT", sheet["arm"])
    )
    model = phoenix_cli.fit(table, None, sheet, control="ut")
    assert start_label(model) == "UT" and evident_pairs(model) == [(0, None), (1, None)]
    assert [names_start(model, name) for name in ("ut", "Start", "IL4")] == [True, True, False]
    assert load(table, None, load(table, None, sheet).design.frame()).preparation.start == "UT"
    with pytest.raises(phoenix_cli.InputError, match="UT was sampled only at the start"):
        phoenix_cli.predict(model, times=2, condition="UT")
    with pytest.raises(phoenix_cli.InputError, match="UT only at the start"):
        load(table, None, sheet, condition="UT")
    assert not names_start(replace(model, conditions=("start", "IL4")), "start")


def test_an_end_point_without_a_control_is_compared_with_nothing():
    table, sheet = experiment(arms=("a", "b"), times=(4,))
    assert evident_pairs(phoenix_cli.fit(table, None, sheet.drop(columns="number"))) == []
