"""The names of an experiment's arms, which are the same before and after its fit."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from phoenix_cli.dataset.record import Dataset, Preparation
from phoenix_cli.experiment.arms import Arm, group_samples
from phoenix_cli.experiment.perturbations import NOT_PERTURBED, alleles_in_words, perturbation_text
from phoenix_cli.experiment.table import Perturbation
from phoenix_cli.expression.transform import Scaling
from phoenix_cli.model import Model

START = "start"
_ONE_WORD = re.compile(r"\b(wild|non?|un|empty) (?=type|treat|target|vector|stim|infect)")


@dataclass(frozen=True)
class ArmLayout:
    """What names the arms of a model that is yet to be fitted."""

    names: tuple[str, ...]
    conditions: tuple[str, ...]
    arms: tuple[Arm, ...]
    scaling: Scaling
    preparation: Preparation

    @classmethod
    def of(cls, dataset: Dataset) -> "ArmLayout":
        return cls(
            dataset.genes + dataset.unmeasured,
            tuple(condition.name for condition in dataset.experiment.conditions),
            group_samples(dataset.experiment, dataset.scaling.time_unit).arms,
            dataset.scaling,
            dataset.preparation,
        )


HasArms = Model | ArmLayout


def arm_labels(model: HasArms) -> list[str]:
    """Return a distinct name for each of `model.arms`. --condition takes any of them."""
    dosed = {(arm.condition, arm.schedule) for arm in model.arms}
    perturbed = {(arm.condition, arm.perturbations) for arm in model.arms}
    schedules = Counter(condition for condition, _ in dosed)
    kinds = Counter(condition for condition, _ in perturbed)
    plain = "control" if len(model.arms) > 1 else "all"
    return [
        arm_text(model, arm, schedules[arm.condition] > 1, kinds[arm.condition] > 1) or plain
        for arm in model.arms
    ]


def arm_text(
    model: HasArms, arm: Arm, doses: bool, perturbations: bool, condition: bool = True
) -> str:
    parts = [model.conditions[arm.condition]] if condition and model.conditions else []
    for begin, values in arm.schedule if doses else ():
        if begin > 0:
            parts.append(f"from {begin * model.scaling.time_unit:.4g}")
        named = zip(model.preparation.inputs, values, strict=True)
        parts += [f"{name}={value:.10g}" for name, value in named]
    if perturbations:
        parts.append(perturbation_label(model, arm.perturbations))
    return " ".join(filter(None, parts))


def perturbation_label(model: HasArms, perturbations: Sequence[Perturbation]) -> str:
    return "+".join(f"{model.names[each.regulator]}:{each.mode}" for each in perturbations)


def named_arms(model: HasArms, name: str) -> list[int]:
    """Return the arm with this label, or else the unperturbed arms of this condition."""
    conditions = [arm_text(model, arm, doses=False, perturbations=False) for arm in model.arms]
    labels = arm_labels(model)
    for spell in (str.strip, lambda text: text.strip().casefold()):
        for names in (labels, conditions):
            if found := [n for n, each in enumerate(names) if each and spell(each) == spell(name)]:
                return unperturbed(model, found)
    return []


def control_arms(model: HasArms, name: str) -> list[int]:
    """--control also takes a part of the arms' labels: `dmso`, `dose=0`, or a perturbation."""
    if found := named_arms(model, name):
        return found
    wanted, names = set(words_in(name)), model.names
    for number, arm in enumerate(model.arms):
        own = words_in(arm_text(model, arm, doses=True, perturbations=False))
        made = perturbation_text((names[each.regulator], each.mode) for each in arm.perturbations)
        if (wanted and wanted <= set(own)) or (made and made.casefold() == name.casefold()):
            found.append(number)
    if not found and NOT_PERTURBED.fullmatch(name) and any(a.perturbations for a in model.arms):
        return [number for number, arm in enumerate(model.arms) if not arm.perturbations]
    return unperturbed(model, found)


def words_in(label: str) -> list[str]:
    """Return `wildtype` and `dex` for `Wild-type_DEX`. A hyphen on its own is a word."""
    spaced = re.sub(r"[_,;/]|(?<=[^\W_])[-+](?=[^\W_])", " ", alleles_in_words(label).casefold())
    return _ONE_WORD.sub(r"\1", spaced).split()


def unperturbed(model: HasArms, numbers: Sequence[int]) -> list[int]:
    """Those of these arms that have no perturbation or, if there is none, all."""
    return [number for number in numbers if not model.arms[number].perturbations] or list(numbers)


def names_start(model: HasArms, name: str) -> bool:
    """Whether this is `start`, or the name of a control that was sampled only then."""
    meant = name.strip().casefold() in (START, start_label(model).casefold())
    return meant and not named_arms(model, name)


def start_label(model: HasArms) -> str:
    return model.preparation.start or START
