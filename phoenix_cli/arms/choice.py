"""Find the arm that --condition and --input mean."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

from phoenix_cli.arms import names
from phoenix_cli.arms.controls import reference_arm
from phoenix_cli.arms.names import HasArms, arm_labels, unperturbed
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
    return names.arm_text(model, arm, doses=True, perturbations=True, condition=named)


def find_arm(model: Model, name: str, option: str = "--condition") -> int:
    """Return the place in `model.arms` of an arm's label, or of a condition's plain arm."""
    return _only(model, _named(model, name, option), f"{option} {name}")


def check_control(layout: HasArms, name: str) -> None:
    """Refuse a --control that names no arm."""
    preparation = layout.preparation
    is_start = names.names_start(layout, name) and not preparation.end_points
    if is_start or names.control_arms(layout, name):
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
    if given := _read_inputs(model, inputs or {}):
        return _dosed_arm(model, condition, given)
    return _default_arm(model) if condition is None else model.arms[find_arm(model, condition)]


def plain_arms(model: Model) -> list[Arm]:
    """Return the arms without a perturbation or, if there is none, all."""
    return [model.arms[number] for number in unperturbed(model, range(len(model.arms)))]


def _default_arm(model: Model) -> Arm:
    controls = {replace(arm, perturbations=()) for arm in model.arms}
    if len(controls) == 1 < len(model.arms) and controls.isdisjoint(model.arms):
        logger.info("No arm is unperturbed, so the model's own estimate of one is used.")
        return controls.pop()
    numbers = unperturbed(model, range(len(model.arms)))
    reference = reference_arm(model) if len(numbers) > 1 and model.preparation.end_points else None
    if reference is not None:
        label = arm_labels(model)[reference]
        logger.info("This is for the reference arm, %s. --condition chooses another.", label)
        return model.arms[reference]
    if len({arm.condition for arm in model.arms}) > 1:
        raise _several(model, range(len(model.arms)), "The model")
    return model.arms[_only(model, numbers, "The model")]


def _dosed_arm(model: Model, condition: str | None, given: dict[int, float]) -> Arm:
    time_basis = model.dynamics.time_basis
    if condition is None:
        numbers = unperturbed(model, range(len(model.arms)))
        baselines = {curve.input: curve.baseline for curve in time_basis.dose_curves}
        given = dict.fromkeys(range(len(model.preparation.inputs)), 0.0) | baselines | given
    else:
        numbers = _named(model, condition, "--condition")
    dosed = {number: _with_doses(model.arms[number], given) for number in numbers}
    fitted = [number for number, arm in dosed.items() if arm == model.arms[number]]
    candidates = [model.arms[number] for number in fitted] or list(dosed.values())
    if len({(arm.treatment(time_basis.own_effect), arm.perturbations) for arm in candidates}) > 1:
        subject = "The model" if condition is None else f"--condition {condition}"
        raise _several(model, fitted or numbers, f"{subject}, with these inputs,")
    _note_extrapolation(model, given)
    return candidates[0]


def _named(model: Model, name: str, option: str) -> list[int]:
    if found := names.named_arms(model, name):
        return found
    if model.preparation.start and names.names_start(model, name):
        raise InputError(
            f"{option} is '{name}', but {model.preparation.start} was sampled only at the start, "
            "so it has no course of its own. It is time 0 of each of these: "
            f"{listed_choices(_offered(model))}."
        )
    if len(model.arms) == 1 and not any(model.conditions):
        raise InputError(f"{option} is '{name}', but the model has no conditions.")
    hint = nearest_names(name, _offered(model))
    raise InputError(f"{option} is '{name}', but the model has no such condition. {hint}")


def _offered(model: HasArms, numbers: Sequence[int] = ()) -> list[str]:
    """The labels of these arms or of all, unperturbed ones first."""
    labels, numbers = arm_labels(model), numbers or range(len(model.arms))
    ordered = sorted((bool(model.arms[n].perturbations), labels[n]) for n in numbers)
    return [label for _, label in ordered]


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
    known, units = model.preparation.inputs, model.preparation.input_units
    if isinstance(inputs, Mapping):
        texts = [f"{name}={value}" for name, value in inputs.items()]
    else:
        texts = inputs.split(",") if isinstance(inputs, str) else list(inputs)
    places = {name.casefold(): n for n, name in enumerate(known)}
    places |= {name: n for n, name in enumerate(known)}
    given: dict[int, float] = {}
    for text in texts:
        if not known:
            raise InputError(
                f"--input is '{text}', but the model was fitted without inputs. "
                "Use --condition, or fit again with --input COLUMN."
            )
        number, unit = _number_and_unit(text)
        name, value = parse_assignment("--input", number, f"NAME=VALUE, such as {known[0]}=1")
        place = places.get(name, places.get(name.casefold()))
        if place is None:
            raise InputError(f"The model has no input '{name}'. {nearest_names(name, known)}")
        if unit:
            value = _in_fitted_unit(text, value, unit, units.get(known[place]))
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
        theirs = f"are in {fitted}." if fitted else "had no unit. Give a bare number."
        raise InputError(f"--input is '{text}', but the model's doses {theirs}")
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
            asked = f"{model.preparation.inputs[place]}={value:g}"
            span = f"{min(doses):g} to {max(doses):g}"
            logger.warning(
                "%s is outside the fitted range, %s, so the result extrapolates.", asked, span
            )
