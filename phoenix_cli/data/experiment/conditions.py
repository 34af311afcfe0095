"""Conditions and lineages: what they share, and which one is fitted."""

import re

import numpy as np
import pandas as pd

from phoenix_cli.data.experiment.design import Design
from phoenix_cli.data.values.cells import MOST_BINS
from phoenix_cli.data.wording import count, examples, tally
from phoenix_cli.errors import InputError

CONTROL = re.compile(r"(?i)control|ctrl|untreated|unstim(ulated)?|mock|vehicle|dmso|none|baseline")


def without_time_labels(design: Design) -> Design:
    """A condition column that only renames the times, as for DESeq2, names no conditions."""
    pairs = design.rows[["condition", "time"]].drop_duplicates()
    if len(pairs) < 2 or not (pairs["condition"].is_unique and pairs["time"].is_unique):
        return design
    note = "The conditions were ignored, as each names one time"
    return design.with_rows(design.rows.assign(condition=""), [note])


def share_start(design: Design, samples: np.ndarray) -> Design:
    """Give the first time's samples to the conditions that lack it, where they belong to all.

    They do if they have no condition, one with no other time, or the untreated control's.
    """
    rows = design.rows
    if rows["condition"].nunique() == 1:
        return design
    first = rows["time"] == rows["time"].min()
    owners, later = set(rows["condition"][first]), set(rows["condition"][~first]) - {""}
    lacking = sorted(later - owners)
    common = owners - later or set(filter(CONTROL.fullmatch, owners if len(owners) == 1 else ()))
    notes = []
    if lacking and len(common) == 1:
        start = rows[first & rows["condition"].isin(common)]
        own = rows.drop(start.index) if common - later else rows
        rows = pd.concat([own, *(start.assign(condition=name) for name in lacking)])
        notes = [
            f"{count(len(start), 'sample')} at time {start['time'].iloc[0]:g} taken as the shared "
            f"start of {examples(lacking)}"
        ]
    unlabelled = samples[rows["sample"][rows["condition"] == ""]]
    if unlabelled.size:
        raise InputError(
            f"{design.label} gives no condition to {examples(unlabelled)}. Fill in every row; "
            "list a sample once for each condition that shares it."
        )
    return design.with_rows(rows, notes)


def share_trunk(design: Design, samples: np.ndarray) -> Design:
    """Give each lineage of cells that starts late the cells that come before every such branch.

    A label that ends where the others begin is then the trunk, and no lineage of its own.
    """
    rows = design.rows
    if rows["condition"].nunique() == 1:
        return design
    notes = []
    by_label = rows.groupby("condition")["time"]
    starts, ends = by_label.quantile(0.02), by_label.quantile(0.95)
    root = str(starts.idxmin())
    late = starts.index[starts > by_label.get_group(root).quantile(0.1)].drop("", errors="ignore")
    only_trunk = late.size and ends[root] <= by_label.quantile(0.25)[late].min()
    named = starts.index.drop("", errors="ignore").drop(root, errors="ignore")
    continuous = design.pseudotime or rows["time"].nunique() > MOST_BINS
    if late.size == named.size > 0 and (continuous or only_trunk or CONTROL.fullmatch(root)):
        trunk = rows[rows["condition"] == root]
        fork = by_label.min()[late].min()
        parts = [rows.drop(trunk.index) if only_trunk else rows]
        for name in late:
            shared = trunk if only_trunk else trunk[trunk["time"] < fork]
            parts.append(shared.assign(condition=name))
            notes.append(f"{name} starts with {count(len(shared), 'cell')} of the trunk ({root})")
        rows = pd.concat(parts).drop_duplicates(["sample", "trajectory", "condition"])
    unlabelled = rows["condition"] == ""
    notes += tally("Cells without a lineage, left out", samples[rows["sample"][unlabelled]])
    return design.with_rows(rows[~unlabelled], notes)


def choose_condition(design: Design, wanted: str | None) -> str:
    """The condition to use, or "" if there are none. Several are never pooled unasked."""
    present = sorted(design.rows["condition"].unique())
    if wanted is None:
        if len(present) == 1:
            return present[0]
        raise InputError(
            f"{design.label} has {len(present)} conditions or lineages: {examples(present, 20)}. "
            "One model cannot send one state two ways, so take each on its own, as with "
            f"--condition {present[0]}. If they follow the same dynamics, pool them with "
            "--condition-column none."
        )
    for name in present:
        if name.casefold() == wanted.strip().casefold():
            return name
    if present == [""]:
        raise InputError(
            f"{design.label} has no conditions, so --condition {wanted} selects nothing. "
            "Name the column that holds them with --condition-column."
        )
    raise InputError(
        f"{design.label} has no condition '{wanted}'. Choose from {examples(present, 20)}."
    )


def trajectories_as_conditions(design: Design, wanted: str | None) -> Design:
    """Let --condition pick a lineage that the sheet calls a trajectory."""
    rows = design.rows
    labels = {label.casefold() for label in rows["trajectory"].unique()}
    if wanted is None or (rows["condition"] != "").any() or wanted.casefold() not in labels:
        return design
    return design.with_rows(rows.assign(condition=rows["trajectory"], trajectory=""), [])
