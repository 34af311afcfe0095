from dataclasses import replace

import pytest

from phoenix_cli import InputError
from phoenix_cli.arms.choice import arm_label, choose_arm, find_arm
from phoenix_cli.arms.names import arm_labels
from phoenix_cli.experiment.arms import Arm
from phoenix_cli.experiment.table import Perturbation
from tests.models.cascade import cascade_model

MODEL = cascade_model()
NO_A = (Perturbation(0, "ko"),)


def dosed(condition, dose, perturbations=()):
    return Arm(condition, perturbations, ((0.0, (dose,)),))


def with_arms(conditions, arms, own_effect=()):
    course = replace(MODEL.dynamics.time_basis, own_effect=own_effect)
    dynamics = replace(MODEL.dynamics, time_basis=course)
    return replace(MODEL, conditions=conditions, arms=tuple(arms), dynamics=dynamics)


WASHED = Arm(0, (), ((0.0, (10.0,)), (1.5, (0.0,))))
STRAINS = with_arms(
    ("wt", "mutant"),
    [dosed(0, 0), dosed(0, 10), WASHED, dosed(0, 10, NO_A), dosed(1, 10)],
    own_effect=(0, 1),
)


def test_every_arm_has_a_label_of_its_own_that_finds_it():
    labels = arm_labels(STRAINS)
    assert labels[2:] == ["wt dose=10 from 3 dose=0", "wt dose=10 A:ko", "mutant"]
    assert [find_arm(STRAINS, label.upper()) for label in labels] == list(range(5))


def test_doses_and_names_choose_fitted_and_unseen_arms():
    assert choose_arm(MODEL, " Treated") == choose_arm(MODEL, inputs=["DOSE=10"]) == MODEL.arms[1]
    unseen = choose_arm(MODEL, inputs={"dose": 3})
    assert (unseen.schedule, arm_label(MODEL, unseen)) == (((0, (3,)),), "dose=3")
    assert choose_arm(STRAINS, "wt", "dose=10") == dosed(0, 10)
    assert choose_arm(STRAINS, "mutant", "dose=2") == dosed(1, 2)


def test_a_lone_condition_s_unperturbed_arm_needs_no_name():
    model = with_arms(("",), [dosed(0, 0, NO_A), dosed(0, 0)])
    assert (choose_arm(model), arm_labels(model)) == (dosed(0, 0), ["A:ko", "control"])


def test_a_dose_beyond_the_fitted_ones_gets_a_warning(caplog):
    choose_arm(MODEL, inputs="dose=5")
    assert not caplog.text
    choose_arm(MODEL, inputs="dose=50")
    assert "outside the fitted range, 0 to 10" in caplog.text


@pytest.mark.parametrize(
    ("model", "condition", "inputs", "message"),
    [
        (MODEL, None, None, "several arms.*control, treated.*--input"),
        (MODEL, "treatd", None, r"Did you mean treated\?"),
        (MODEL, None, "dosis=1", r"Did you mean dose\?"),
        (MODEL, None, "dose", "NAME=VALUE"),
        (MODEL, None, "dose=inf", "NAME=VALUE"),
        (MODEL, None, "dose=-1", "negative"),
        (MODEL, None, ["dose=1", "dose=2"], "two values"),
        (STRAINS, "wt", None, "several arms.*wt dose=0, wt dose=10"),
        (STRAINS, None, "dose=3", "several arms.*mutant"),
    ],
)
def test_what_is_unclear_is_refused_with_the_choices(model, condition, inputs, message):
    with pytest.raises(InputError, match=message):
        choose_arm(model, condition, inputs)
