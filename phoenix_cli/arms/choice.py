"""Find the arm that --condition and --input mean."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

from phoenix_cli.arms.controls import reference_arm
from phoenix_cli.arms.names import (
    HasArms,
    arm_labels,
    arm_text,
    control_arms,
    named_arms,
    names_start,
    start_label,
    unperturbed,
)
from phoenix_cli.errors import InputError
from phoenix_cli.experiment.arms import Arm
from phoenix_cli.experiment.doses import AMOUNT, converted
from phoenix_cli.model import Model
from phoenix_cli.options.commands import InputValues
from phoenix_cli.options.declaration import parse_assignment
from phoenix_cli.wording import examples, listed_choices, nearest_names

logger = logging.getLogger(__name__)


def arm_label(model: Model, arm: Arm) -> str:
    """Name any arm, fitted or not."""
    if arm in model.arms:
        return arm_labels(model)[model.arms.index(arm)]
    named = arm.condition in model.dynamics.time_basis.own_effect
    return arm_text(model, arm, doses=True, perturbations=True, condition=named)


def find_arm(model: Model, name: str, option: str = "--condition") -> int:
    """Return the place in `model.arms` of an arm's label, or of a condition's plain arm."""
    return _only(model, _named(model, name, option), f"{option} {name}")


def check_control(layout: HasArms, name: str) -> None:
    """Refuse a --control that names no arm."""
    preparation = layout.preparation
    if control_arms(layout, name) or (names_start(layout, name) and not preparation.end_points):
        return
    choices = [*filter(None, [preparation.start]), *_offered(layout)]
    raise InputError(
        f"--control is '{name}', but there is no such arm. {nearest_names(name, choices)}"
    )


def choose_arm(
    model: Model, condition: str | None = None, inputs: InputValues | None = None
) -> Arm:
    """Return the arm that is meant, which may have doses that no fitted one had.

    Given inputs act from time 0 on. The others are the condition's or, without one, at baseline.
    """
    given = _read_inputs(model, inputs or {})
    numbers = unperturbed(model, range(len(model.arms)))
    controls = {replace(arm, perturbations=()) for arm in model.arms}
    if (
        condition is None
        and not given
        and len(controls) == 1 < len(model.arms)
        and controls.isdisjoint(model.arms)
    ):
        logger.info("No arm is unperturbed, so the model's own estimate of one is used.")
        return controls.pop()
    unsaid = condition is None and not given and len(numbers) > 1
    if unsaid and model.preparation.end_points and (reference := reference_arm(model)) is not None:
        label = arm_labels(model)[reference]
        logger.info("This is for the reference arm, %s. --condition chooses another.", label)
        return model.arms[reference]
    if condition is not None:
        numbers = _named(model, condition, "--condition")
    elif not given and len({arm.condition for arm in model.arms}) > 1:
        raise _several(model, range(len(model.arms)), "The model")
    subject = "The model" if condition is None else f"--condition {condition}"
    if not given:
        return model.arms[_only(model, numbers, subject)]

    arms = [model.arms[number] for number in numbers]
    if condition is None:
        baselines = {curve.input: curve.baseline for curve in model.dynamics.time_basis.dose_curves}
        given = dict.fromkeys(range(len(model.preparation.inputs)), 0.0) | baselines | given
    dosed = [_with_doses(arm, given) for arm in arms]
    fitted = [n for n, arm, new in zip(numbers, arms, dosed, strict=True) if arm == new]
    candidates = [model.arms[number] for number in fitted] or dosed
    own_effect = model.dynamics.time_basis.own_effect
    if len({(arm.treatment(own_effect), arm.perturbations) for arm in candidates}) > 1:
        raise _several(model, fitted or numbers, f"{subject}, with these inputs,")
    _note_extrapolation(model, given)
    return candidates[0]


def plain_arms(model: Model) -> list[Arm]:
    """Return the arms without a perturbation or, if there is none, all."""
    return [model.arms[number] for number in unperturbed(model, range(len(model.arms)))]


def _named(model: Model, name: str, option: str) -> list[int]:
    if found := named_arms(model, name):
        return found
    if model.preparation.start and names_start(model, name):
        raise InputError(
            f"{option} is '{name}', but {start_label(model)} was sampled only at the start, so it "
            "has no course of its own. It is time 0 of each of these: "
            f"{listed_choices(_offered(model))}."
        )
    if len(model.arms) == 1 and not any(model.conditions):
        raise InputError(f"{option} is '{name}', but the model has no conditions.")
    raise InputError(
        f"{option} is '{name}', but the model has no such condition. "
        + nearest_names(name, _offered(model))
    )


def _offered(model: HasArms, numbers: Sequence[int] = ()) -> list[str]:
    labels = arm_labels(model)
    ordered = sorted(
        numbers or range(len(labels)), key=lambda n: (bool(model.arms[n].perturbations), labels[n])
    )
    return [labels[number] for number in ordered]


def _only(model: Model, numbers: Sequence[int], subject: str) -> int:
    if len(numbers) > 1:
        raise _several(model, numbers, subject)
    return numbers[0]


def _several(model: Model, numbers: Sequence[int], subject: str) -> InputError:
    inputs = model.preparation.inputs
    by_dose = f" Or give --input NAME=VALUE, for {examples(inputs)}." if inputs else ""
    return InputError(
        f"{subject} has several arms. Say which is meant with --condition: "
        f"{listed_choices(_offered(model, numbers))}.{by_dose}"
    )


def _read_inputs(model: Model, inputs: InputValues) -> dict[int, float]:
    """Return each given input's value by its place."""
    names = model.preparation.inputs
    if isinstance(inputs, Mapping):
        texts = [f"{name}={value}" for name, value in inputs.items()]
    else:
        texts = inputs.split(",") if isinstance(inputs, str) else list(inputs)
    places = {name.casefold(): n for n, name in enumerate(names)}
    places |= {name: n for n, name in enumerate(names)}
    given: dict[int, float] = {}
    for text in texts:
        if not names:
            raise InputError(
                f"--input is '{text}', but the model was fitted without inputs. "
                "Use --condition, or fit again with --input COLUMN."
            )
        number, unit = _number_and_unit(text)
        name, value = parse_assignment("--input", number, f"NAME=VALUE, such as {names[0]}=1")
        place = places.get(name, places.get(name.casefold()))
        if place is None:
            raise InputError(f"The model has no input '{name}'. {nearest_names(name, names)}")
        if unit:
            value = _in_fitted_unit(
                text, value, unit, model.preparation.input_units.get(names[place])
            )
        if given.setdefault(place, value) != value:
            raise InputError(f"--input gives {name} two values. Keep one.")
        if value < 0 <= min(_fitted_doses(model, place)):
            raise InputError(f"--input is '{text}', but no fitted {name} was negative.")
    return given


def _number_and_unit(text: str) -> tuple[str, str]:
    name, equals, amount = text.rpartition("=")
    match = AMOUNT.fullmatch(amount.strip())
    return (name + equals + match[1], match[2].strip()) if match else (text, "")


def _in_fitted_unit(text: str, value: float, unit: str, fitted: str | None) -> float:
    if (dose := converted(value, unit, fitted or "")) is None:
        raise InputError(
            f"--input is '{text}', but the model's doses "
            + (f"are in {fitted}." if fitted else "had no unit. Give a bare number.")
        )
    return dose


def _fitted_doses(model: Model, place: int) -> list[float]:
    return [doses[place] for arm in model.arms for _, doses in arm.schedule]


def _with_doses(arm: Arm, given: dict[int, float]) -> Arm:
    steps = [
        (begin, tuple(given.get(place, dose) for place, dose in enumerate(doses)))
        for begin, doses in arm.schedule
    ]
    changes = (step for n, step in enumerate(steps) if not n or step[1] != steps[n - 1][1])
    return replace(arm, schedule=tuple(changes))


def _note_extrapolation(model: Model, given: dict[int, float]) -> None:
    for place, value in given.items():
        doses = _fitted_doses(model, place)
        if not min(doses) <= value <= max(doses):
            logger.warning(
                "%s=%g is outside the fitted range, %g to %g, so the result extrapolates.",
                model.preparation.inputs[place],
                value,
                min(doses),
                max(doses),
            )
