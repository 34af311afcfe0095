"""What kind of experiment a model is of, and what each of its arms is, in words."""

from collections import defaultdict
from typing import Literal

import numpy as np

from phoenix_cli.experiment.arms import Arm, Doses
from phoenix_cli.model import Model
from phoenix_cli.report.answers import scores_cells
from phoenix_cli.report.comparisons import Comparison
from phoenix_cli.report.figures import Labels
from phoenix_cli.report.selection import MANY
from phoenix_cli.result_columns import sheet_times
from phoenix_cli.wording import count

Kind = Literal["cells", "screen", "doses", "compendium", "arms"]
DoseSeries = tuple[int, list[Comparison]]  # an input's place; the comparisons, by rising dose

SMALLEST_SCREEN = 6
_DONE = {"ko": "knocked out", "kd": "knocked down", "oe": "over-expressed"}


def kind_of(model: Model, comparisons: list[Comparison]) -> Kind:
    """This chooses the first pictures of the page, and nothing else."""
    perturbed = sum(bool(model.arms[each.arms[0]].perturbations) for each in comparisons)
    dosed = sum(len(each) for _, each in dose_series(model, comparisons))
    if scores_cells(model):
        return "cells"
    if perturbed >= max(SMALLEST_SCREEN, len(model.arms) / 2):
        return "screen"
    if dosed >= len(model.arms) / 2:
        return "doses"
    return "compendium" if len(model.arms) > len(MANY) else "arms"


def title_of(model: Model, comparisons: list[Comparison]) -> str:
    arms, inputs = model.arms, model.preparation.inputs
    dosed = dict.fromkeys(inputs[place] for place, _ in dose_series(model, comparisons))
    conditions = sorted(filter(None, model.conditions))
    plain = f"Regulation in {len(arms)} arms" if len(arms) > 1 else "Regulation over time"
    between = [each.name for each in comparisons if each.arms[1] is not None]
    if len(arms) == 2 and between:
        plain = between[0]
    elif 0 < len(conditions) <= 4:
        plain = ", ".join(conditions)
    perturbations = {arm.perturbations for arm in arms} - {()}
    return {
        "cells": "Regulation in single cells",
        "screen": f"A screen of {count(len(perturbations), 'perturbation')}",
        "doses": f"Dose series of {', '.join(dosed)}",
        "compendium": f"A compendium of {len(arms):,} arms",
        "arms": plain,
    }[kind_of(model, comparisons)]


def dose_series(model: Model, comparisons: list[Comparison]) -> list[DoseSeries]:
    """Find the arms that differ from one control only in two or more doses of one input."""
    found, own_effect = defaultdict(list), model.dynamics.time_basis.own_effect
    for each in comparisons:
        target, reference = model.arms[each.arms[0]], each.arms[1]
        if reference is None or target.perturbations or len(target.schedule) > 1:
            continue
        raised = np.flatnonzero(np.not_equal(doses_of(target), doses_of(model.arms[reference])))
        if len(raised) == 1:
            found[int(raised[0]), reference, target.treatment(own_effect)[0]].append(each)
    return [
        (place, sorted(series, key=lambda each: doses_of(model.arms[each.arms[0]])))
        for (place, *_), series in found.items()
        if len({doses_of(model.arms[each.arms[0]]) for each in series}) > 1
    ]


def doses_of(arm: Arm) -> Doses:
    return arm.schedule[-1][1]


def describe_arm(model: Model, number: int) -> str:
    """Such as "3 samples at each of 6 times from 0 h to 8 h, with MYC knocked out"."""
    arm, names = model.arms[number], model.preparation.readable_names
    parts = [_samples(model, number)]
    condition, factors = (model.conditions or ("",))[arm.condition], model.preparation.factors
    if condition and factors and factors != ["condition"]:
        parts[0] += f" whose {' and '.join(factors)} {'are' if factors[1:] else 'is'} {condition}"
    elif condition and len(model.conditions) < len(model.arms):
        parts[0] += f" in the condition {condition}"
    genes = [(model.names[each.regulator], each.mode) for each in arm.perturbations]
    if genes:
        parts.append("with " + " and ".join(f"{names.get(g, g)} {_DONE[how]}" for g, how in genes))
    elif any(each.perturbations for each in model.arms):
        parts.append("with no gene perturbed")
    for begin, doses in arm.schedule if model.preparation.inputs else ():
        time = Labels.of(model).at(sheet_times(model, np.array([begin]))[0])
        parts.append(f"{f'and after {time}' if begin else 'given'} {_doses(model, doses)}")
    return ", ".join(parts)


def _doses(model: Model, doses: Doses) -> str:
    inputs, units = model.preparation.inputs, model.preparation.input_units
    given = [
        f"{name} at {dose:.4g} {units.get(name, '')}".strip()
        for name, dose in zip(inputs, doses, strict=True)
        if dose
    ]
    return " and ".join(given) or f"no {' or '.join(inputs)}"


def _samples(model: Model, number: int) -> str:
    preparation, profiles = model.preparation, model.profiles
    if profiles is None or not len(preparation.times):
        return "cells" if preparation.replication == "cells" else "samples"
    groups = profiles.groups_of(number)
    times, sizes = sheet_times(model, profiles.times[groups]), profiles.sizes[groups]
    if preparation.replication == "cells":
        what, each = "cells", ""
    else:
        nouns = ("pool of cells", "pools of cells") if preparation.pooled else ("sample", None)
        least = f"{sizes.min()} to " if sizes.min() < sizes.max() else ""
        what, each = least + count(int(sizes.max()), *nouns), "each of "
    if preparation.end_points:
        return what
    if preparation.pseudotime:
        return f"{'samples' if each else 'cells'} along a pseudotime"
    at = Labels.of(model).at
    if len(times) == 1:
        return f"{what} at {at(times[0])}"
    return f"{what} at {each}{len(times)} times from {at(times[0])} to {at(times[-1])}"
