"""Arrange samples into series, in an order that no file's order or replicate's label can change."""

import hashlib
import re
from itertools import pairwise

import numpy as np
import pandas as pd

from phoenix_cli.data.dataset import Series
from phoenix_cli.data.experiment.design import Design
from phoenix_cli.data.timecourse import Replication, TimeCourse
from phoenix_cli.data.values.expression import combine_rows
from phoenix_cli.data.wording import examples, tally
from phoenix_cli.errors import InputError


def content_order(values: np.ndarray) -> np.ndarray:
    """An order of the columns that follows from their values, yet is unrelated to their size."""
    keys = [hashlib.sha1((np.nan_to_num(column) + 0).tobytes()).digest() for column in values.T]
    return np.array(sorted(range(len(keys)), key=keys.__getitem__), dtype=np.int64)


def form_series(design: Design, values: np.ndarray, names: np.ndarray, chosen: str) -> Design:
    """Number each condition's series in a column `series`. `trajectory` is "" where unpaired."""
    parts, notes = [], []
    for condition, rows in design.rows.groupby("condition"):
        rows = rows.sort_values(["time", "sample"], ignore_index=True)
        if (rows["trajectory"] == "").all() and _labels_pair_samples(rows, values):
            rows["trajectory"] = rows["replicate"]
            said = ["Replicates with one label resemble each other, and are taken as trajectories"]
        else:
            said = []
        if _are_followed(rows):
            rows, more = _trajectories(design.label, rows, names)
            said += more
        else:
            rows = rows.drop_duplicates("sample")
            rows = rows.assign(trajectory="", series=rows.groupby("time").cumcount())
        if condition == chosen:
            _check_times(design.label, rows, chosen)
            notes = said
        parts.append(rows)
    return design.with_rows(pd.concat(parts), notes)


def build_course(
    rows: pd.DataFrame, genes: list[str], values: np.ndarray, names: np.ndarray, *, shares: bool
) -> TimeCourse:
    """One condition's rows as a time course, averaging samples at one place in a series."""
    places = rows.groupby(["series", "time"])
    first = places["sample"].first().reset_index()
    combined = combine_rows(values.T, rows["sample"].to_numpy(), places.ngroup().to_numpy())
    unpaired = (rows["trajectory"] == "").all() and rows["series"].max() > 0
    paired: Replication = "unpaired" if unpaired else "trajectories"
    return TimeCourse(
        tuple(genes),
        tuple(names[first["sample"]]),
        np.ascontiguousarray(combined.T),
        first["time"].to_numpy(dtype=np.float64, copy=True),
        first["series"].to_numpy(dtype=np.int64, copy=True),
        "cells" if shares else paired,
    )


def summarise(rows: pd.DataFrame) -> list[Series]:
    """One condition's design, without the samples' names."""
    rows = rows.sort_values("series", kind="stable").assign(cells=rows.get("cells", 1))
    summary = []
    for label, part in rows.groupby("trajectory", sort=False):
        counts = part.groupby("time")["cells"].sum()
        summary.append(
            Series(part["condition"].iloc[0], str(label), counts.index.tolist(), counts.tolist())
        )
    return summary


def typical_interval(rows: pd.DataFrame) -> float:
    places = rows[["condition", "series", "time"]].drop_duplicates().sort_values("time")
    return float(places.groupby(["condition", "series"])["time"].diff().median())


def _are_followed(rows: pd.DataFrame) -> bool:
    """Labels are no trajectories if none spans two times, or if one covers all the replicates."""
    labelled = rows[rows["trajectory"] != ""]
    times = labelled.groupby("trajectory")["time"].nunique()
    one_group = len(times) == 1 and labelled["time"].duplicated().any()
    return bool((times > 1).any()) and not one_group


def _labels_pair_samples(rows: pd.DataFrame, values: np.ndarray) -> bool:
    """Whether a sample's departure from its time's mean lasts into its label's next sample."""
    if rows["replicate"].nunique() < 2 or rows.duplicated(["replicate", "time"]).any():
        return False
    agreement = []
    by_time = [part.set_index("replicate")["sample"] for _, part in rows.groupby("time")]
    for earlier, later in pairwise(by_time):
        labels = earlier.index.intersection(later.index)
        if len(labels) > 1:
            pair = [values[:, samples[labels].to_numpy()] for samples in (earlier, later)]
            first, second = (np.nan_to_num(v - v.mean(axis=1, keepdims=True)) for v in pair)
            size = np.linalg.norm(first) * np.linalg.norm(second)
            agreement.append(np.vdot(first, second) / size if size else 0.0)
    return bool(agreement) and min(agreement) > 0 and bool(np.mean(agreement) > 0.3)


def _trajectories(
    label: str, rows: pd.DataFrame, names: np.ndarray
) -> tuple[pd.DataFrame, list[str]]:
    times = rows.groupby("trajectory")["time"].transform("nunique")
    loose = (times == 1) | (rows["trajectory"] == "")
    followed, notes = rows[~loose], []
    start = rows[loose & (rows["time"] <= followed["time"].min())]
    start = start[start["time"] == start["time"].max()]
    begins = followed.groupby("trajectory")["time"].min()
    if len(start) and (begins > start["time"].iloc[0]).all():
        followed = pd.concat([followed, *(start.assign(trajectory=name) for name in begins.index)])
        notes.append(f"Every trajectory starts from {examples(names[start['sample']])}")
        loose[start.index] = False
    if (unnamed := loose & (rows["trajectory"] == "")).any():
        raise InputError(
            f"{label} gives no trajectory to {examples(names[rows['sample'][unnamed]])}. Fill in "
            "every row, or pass --trajectory-column none if the samples are unpaired replicates."
        )
    alone = names[rows["sample"][loose]]
    notes += tally("Samples left out as their trajectory has no other time", alone)
    repeated = followed.duplicated(["trajectory", "time"], keep=False)
    notes += tally(
        "Samples averaged with another of the same trajectory and time",
        names[followed["sample"][repeated].unique()],
    )
    order = sorted(begins.index, key=_natural)
    numbers = {name: number for number, name in enumerate(order)}
    return followed.assign(series=followed["trajectory"].map(numbers)), notes


def _natural(label: str) -> tuple[str, str]:
    """Sorts r2 before r10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), label.casefold()), label


def _check_times(label: str, rows: pd.DataFrame, condition: str) -> None:
    if rows["time"].nunique() < 2:
        raise InputError(
            f"{label} has one time point{f' for {condition}' * bool(condition)}, "
            f"{rows['time'].iloc[0]:g}. Dynamics need two or more."
        )
