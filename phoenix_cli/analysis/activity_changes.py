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

    Treatments against their controls come first, and perturbations last.
    """
    if (profiles := model.profiles) is None:
        return []
    pairs = []
    for number, arm in enumerate(model.arms):
        options = [*(each for each in _controls(model, arm) if each != number), None]
        usable = (each for each in options if len(Contrast.of_arms(profiles, number, each).target))
        if (reference := next(usable, number)) != number:
            pairs.append((number, reference))
    return sorted(pairs, key=lambda pair: _precedence(model, *pair))


def _precedence(model: Model, target: int, reference: int | None) -> tuple[bool, bool]:
    return bool(model.arms[target].perturbations), reference is None


def _controls(model: Model, arm: Arm) -> list[int]:
    """Return the arm without this one's perturbation, doses or treatment, or else the stillest."""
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
    evident = [found for found in (alike, undosed, named) if len(found) == 1]
    if evident or arm.perturbations:
        return evident[0] if evident else []
    return sorted(plain, key=lambda n: (_movement(model, n), names[n]))[:1]


def _movement(model: Model, arm: int) -> float:
    """How far an arm's activities get from its start; infinite if it was sampled once."""
    assert model.profiles is not None
    changes = Contrast.of_arms(model.profiles, arm, None).of(model.profiles.activities)
    return float(np.square(changes).mean(0).max()) if changes.size else np.inf


def activity_changes(model: Model, labels: Sequence[str]) -> pd.DataFrame:
    """Return the clear changes, the clearest first within each condition.

    `onset` is the first sampled time at which the change is clear, and half its largest.
    """
    found = {pair: _changes(model, *pair) for pair in evident_pairs(model)}
    pairs = sorted(found, key=lambda pair: (_precedence(model, *pair), -len(found[pair])))
    tables = [
        found[target, reference].assign(
            condition=labels[target], reference=START if reference is None else labels[reference]
        )[list(COLUMNS)]
        for target, reference in pairs
        if len(found[target, reference])
    ]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=list(COLUMNS))


def _changes(model: Model, target: int, reference: int | None) -> pd.DataFrame:
    assert model.profiles is not None
    contrast = Contrast.of_arms(model.profiles, target, reference)
    differences, times = contrast.of(model.profiles.activities), sheet_times(model, contrast.times)
    peak = at_peak(differences)
    changes = differences[peak]
    scores = differences * np.sign(changes)[:, None] / (contrast.activity_errors + 1e-12)
    clarity = scores[peak]
    begun = (scores > CLEAR) & (np.abs(differences) >= np.abs(changes)[:, None] / 2)
    p_values = contrast.activity_p_values()
    rates = np.nan if p_values is None else false_discovery_rates(p_values)
    clear = (
        clarity > CLEAR_UNTESTED if p_values is None else (clarity > CLEAR) & (rates < FDR_LEVEL)
    )
    table = pd.DataFrame(
        {
            "regulator": model.regulator_names,
            "direction": np.where(changes > 0, "on", "off"),
            "change": model.scaling.spread * changes,
            "onset": times[begun.argmax(1)],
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
        against = f"{condition} against {'its start' if reference == START else reference}"
        against = "Against the start" if (condition, reference) == ("all", START) else against
        untested = ", without replicates to test it" * bool(rows["fdr"].isna().all())
        sentences.append(f"{against}{untested}. {' '.join(parts)}")
    if (more := len(conditions) - CONDITIONS_SHOWN) > 0:
        sentences.append(f"Activities change in {count(more, 'more condition')}.")
    return sentences + ["* Nothing fixes this activity's sign: it may be the reverse."] * unsure


def _by_onset(rows: pd.DataFrame, time_unit: str | None) -> str:
    names = rows["regulator"] + np.where(rows["sign_from"] == "none", "*", "")
    parts = []
    for time in np.unique(rows["onset"]):
        when = f"by {time:.4g} {time_unit}" if time_unit else f"by time {time:.4g}"
        listed = ", ".join(names[rows["onset"] == time])
        when = {0: "from the start", np.inf: "at steady state"}.get(time, when)
        parts.append(f"{listed} {when}")
    return "; ".join(parts)
