"""The drivers of each evident comparison, as a table and in words."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from phoenix_cli.analysis.arm_comparison import ArmComparison, Shared
from phoenix_cli.analysis.controls import evident_pairs
from phoenix_cli.data.wording import count
from phoenix_cli.design.labels import START, arm_labels, start_label
from phoenix_cli.model import Model

CONDITIONS_SHOWN, REGULATORS_SHOWN = 4, 6
EVIDENCE = {"perturbed": "perturbed", "mrna": "by its mRNA alone"}


def evident_comparisons(model: Model) -> Iterator[ArmComparison]:
    """Set each arm against its control or its start, where they have a time to compare.

    One at a time, since each holds a table of all groups, and a screen has hundreds.
    """
    if pairs := evident_pairs(model):
        shared = Shared(model)
        comparisons = (ArmComparison(model, *pair, shared) for pair in pairs)
        yield from (each for each in comparisons if len(each.contrast.target))


def describe_drivers(model: Model) -> list[str]:
    """Return a sentence for each of the first few comparisons, those with most to say first."""
    labels, found = arm_labels(model), []
    for each in evident_comparisons(model):
        target, reference = each.arms
        drivers, from_start = each.drivers(), each.contrast.from_start
        against = start_label(model) if from_start else labels[reference]
        title = f"{labels[target]} against {'its start' if against == START else against}"
        quiet = not drivers["called"].any()
        order = quiet, bool(model.arms[target].perturbations), from_start, -drivers["share"].sum()
        found.append((order, "Against the start" if labels == ["all"] else title, drivers))
    if not found:
        advice = (
            "No arm is evidently the control, so none is compared here. Name it with --control, "
            "or give --target and --reference to `phoenix diff-grn`."
        )
        return [advice] * (model.profiles is not None and len(labels) > 1)
    found.sort(key=lambda each: each[0])
    shown, more = found[:CONDITIONS_SHOWN], found[CONDITIONS_SHOWN:]
    names, unit = model.preparation.readable_names, model.preparation.time_unit
    sentences = [_sentence(title, drivers, names, unit) for _, title, drivers in shown]
    if further := sum(not order[0] for order, _, _ in more):
        sentences.append(f"There are drivers in {count(further, 'more comparison')}.")
    loose = any((_named(drivers)["sign_from"] == "none").any() for _, _, drivers in shown)
    return sentences + ["* Nothing fixes this activity's sign: it may be the reverse."] * loose


def _named(drivers: pd.DataFrame) -> pd.DataFrame:
    return drivers[drivers["called"]].head(REGULATORS_SHOWN)


def _sentence(title: str, drivers: pd.DataFrame, names: dict[str, str], unit: str | None) -> str:
    title += ", without replicates to test it" * bool(drivers["activity_fdr"].isna().all())
    rows = _named(drivers)
    if rows.empty:
        return f"{title}. No regulator stands out as a driver."
    off = set(drivers["gene"][drivers["activity_change"] < 0])
    parts = [_driver(row, row["induced_by"] in off, names, unit) for _, row in rows.iterrows()]
    more = drivers["called"].sum() - len(rows)
    return f"{title}. Drivers: {'; '.join(parts)}" + f"; and {more:,} more" * int(more > 0) + "."


def _driver(row: pd.Series, cause_is_off: bool, names: dict[str, str], unit: str | None) -> str:
    name, cause = (names.get(row[column], row[column]) for column in ("gene", "induced_by"))
    when = f" by {row['onset']:.4g} {unit}" if unit else f" by time {row['onset']:.4g}"
    when = {0: " from the start", np.inf: ""}.get(row["onset"], when)
    link = "induced by" if row["mrna_change"] > 0 else "repressed by"
    facts: Sequence[str] = (
        f"{row['share']:.0%} of the response"
        if row["share"] >= 0.01
        else "under 1% of the response",
        EVIDENCE.get(row["evidence"], ""),
        "against its mRNA" * bool(row["against_mrna"]),
        f"{'after the fall of' if cause_is_off else link} {cause}" * bool(cause),
    )
    mark, direction = (
        "*" * (row["sign_from"] == "none"),
        "on" if row["activity_change"] > 0 else "off",
    )
    return f"{name}{mark} switched {direction}{when} ({', '.join(filter(None, facts))})"
