"""Which regulators each condition switches on or off, and when."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from phoenix_cli.analysis.activities import sheet_times, sign_names
from phoenix_cli.analysis.contrast import Contrast, at_peak
from phoenix_cli.analysis.statistics import FDR_LEVEL, false_discovery_rates
from phoenix_cli.data.experiment.labels import CONTROL
from phoenix_cli.data.experiment.perturbations import NOT_PERTURBED
from phoenix_cli.data.wording import count
from phoenix_cli.design.arms import Arm
from phoenix_cli.model import Model

# In the fit's own standard errors, which allow for doubt about whose targets are whose.
CLEAR, CLEAR_UNTESTED = 2.5, 4.0
COLUMNS = (
    "condition", "reference", "regulator", "direction", "change", "onset", "peak_time", "fdr",
    "sign_from",
)  # fmt: skip
START = "start"
CONDITIONS_SHOWN, REGULATORS_SHOWN = 4, 8


def evident_pairs(model: Model) -> list[tuple[int, int | None]]:
    """Pair each arm with its control, or else with None for its own start.

    A control gets no pair of its own, and neither does an arm that has nothing to compare with.
    """
    if (profiles := model.profiles) is None:
        return []
    pairs = []
    for number, arm in enumerate(model.arms):
        options = [*(each for each in _controls(model, arm) if each != number), None]
        usable = (each for each in options if len(Contrast.of_arms(profiles, number, each).target))
        if (reference := next(usable, number)) != number:
            pairs.append((number, reference))
    references = {reference for _, reference in pairs}
    pairs = [pair for pair in pairs if pair[1] is not None or pair[0] not in references]
    return sorted(pairs, key=lambda pair: bool(model.arms[pair[0]].perturbations))


def _controls(model: Model, arm: Arm) -> list[int]:
    """Return the one arm without this one's perturbation, doses or treatment, if there is one."""
    own_effect = model.dynamics.course.own_effect
    plain = [n for n, other in enumerate(model.arms) if not other.perturbations]
    treatments = {n: model.arms[n].treatment(own_effect) for n in plain}
    kind = arm.treatment(own_effect)[0]
    alike = [n for n in plain if arm.perturbations and treatments[n] == arm.treatment(own_effect)]
    undosed = [
        n
        for n in plain
        if treatments[n][0] == kind
        and model.arms[n].schedule != arm.schedule
        and not np.any([doses for _, doses in model.arms[n].schedule])
    ]
    names = {n: model.conditions[model.arms[n].condition] for n in plain}
    named = [n for n in plain if CONTROL.fullmatch(names[n]) or NOT_PERTURBED.fullmatch(names[n])]
    return next((found for found in (alike, undosed, named) if len(found) == 1), [])


def activity_changes(model: Model, labels: Sequence[str]) -> pd.DataFrame:
    """Return the clear changes, the clearest first within each condition.

    `onset` is the first sampled time at which half of the largest change is reached.
    """
    tables = [
        _changes(model, target, reference).assign(
            condition=labels[target], reference=START if reference is None else labels[reference]
        )
        for target, reference in evident_pairs(model)
    ]
    tables = [table[list(COLUMNS)] for table in tables if len(table)]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=list(COLUMNS))


def _changes(model: Model, target: int, reference: int | None) -> pd.DataFrame:
    assert model.profiles is not None
    contrast = Contrast.of_arms(model.profiles, target, reference)
    differences, times = contrast.of(model.profiles.activities), sheet_times(model, contrast.times)
    peak = at_peak(differences)
    changes = differences[peak]
    clarity = np.abs(changes) / (contrast.activity_errors[peak] + 1e-12)
    p_values = contrast.p_values(model.profiles.regulators)
    rates = np.nan if p_values is None else false_discovery_rates(p_values)
    clear = (
        clarity > CLEAR_UNTESTED if p_values is None else (clarity > CLEAR) & (rates < FDR_LEVEL)
    )
    table = pd.DataFrame(
        {
            "regulator": model.regulator_names,
            "direction": np.where(changes > 0, "on", "off"),
            "change": model.scaling.spread * changes,
            "onset": times[(differences * changes[:, None] >= changes[:, None] ** 2 / 2).argmax(1)],
            "peak_time": times[peak[1]],
            "fdr": rates,
            "sign_from": sign_names(model),
        }
    )
    order = np.argsort(-clarity, kind="stable")
    return table.iloc[order[clear[order]]]


def describe_changes(table: pd.DataFrame, time_unit: str | None) -> list[str]:
    """Return a sentence for each of the first few conditions of `activity_changes`."""
    conditions = list(table.groupby(["condition", "reference"], sort=False))
    sentences, unsure = [], False
    for (condition, reference), rows in conditions[:CONDITIONS_SHOWN]:
        parts = []
        for direction in ("on", "off"):
            found = rows[rows["direction"] == direction]
            shown, more = found.head(REGULATORS_SHOWN), len(found) - REGULATORS_SHOWN
            unsure |= bool((shown["sign_from"] == "none").any())
            if len(shown):
                names = _by_onset(shown, time_unit) + f"; and {more:,} more" * (more > 0)
                parts.append(f"Switched {direction}: {names}.")
        against = "its start" if reference == START else reference
        untested = ", without replicates to test it" * bool(rows["fdr"].isna().all())
        sentences.append(f"{condition} against {against}{untested}. {' '.join(parts)}")
    if (more := len(conditions) - CONDITIONS_SHOWN) > 0:
        sentences.append(f"Activities change in {count(more, 'more condition')}.")
    return sentences + ["* Nothing fixes this activity's sign: it may be the reverse."] * unsure


def _by_onset(rows: pd.DataFrame, time_unit: str | None) -> str:
    names = rows["regulator"] + np.where(rows["sign_from"] == "none", "*", "")
    parts = []
    for time in np.unique(rows["onset"]):
        when = f"by {time:.4g} {time_unit}" if time_unit else f"by time {time:.4g}"
        listed = ", ".join(names[rows["onset"] == time])
        parts.append(f"{listed} {'at steady state' if np.isinf(time) else when}")
    return "; ".join(parts)
