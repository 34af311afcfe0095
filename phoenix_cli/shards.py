"""Tables of `influence` and `perturb` from separate jobs: their parts, labels and joining."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from phoenix_cli.errors import InputError
from phoenix_cli.experiment.times import STEADY
from phoenix_cli.result_columns import with_steady_named

# The columns that are read back as numbers.
NUMBERS = (
    "influence",
    "standard_error",
    "time",
    "change",
    "progress",
    "lower",
    "upper",
    "strength",
    "share",
    "mrna_specificity",
)
RANKED_BY = {"influence": ["gene"], "progress": ["regulator", "mode"]}  # and what breaks ties
DIGEST_LENGTH = 16


def rank(table: pd.DataFrame) -> pd.DataFrame:
    """Put the best first, if the table has a score."""
    for score, names in RANKED_BY.items():
        if score in table:
            order = [False] + [True] * len(names)
            return table.sort_values([score, *names], ascending=order, ignore_index=True)
    return table.reset_index(drop=True)


def shard_of(items: int, shard: tuple[int, int] | None) -> np.ndarray:
    """Return the places of a job's items. They are a run, so that joining keeps their order."""
    number, count = shard or (1, 1)
    if not 1 <= number <= count <= items:
        raise InputError(
            f"--shard is {number}/{count}, but there are {items:,} genes to do. "
            f"Give I/N with I from 1 to N, and N at most {items}."
        )
    return np.array_split(np.arange(items), count)[number - 1]


def label_shard(table: pd.DataFrame, number: int, count: int, digest: str) -> pd.DataFrame:
    """Add what `merge_shards` checks. `digest` stands for all that the results depend on."""
    # "2 of 4", because a spreadsheet turns "2/4" into a date.
    label = f"{number} of {count} ({len(table)} {'genes' if 'influence' in table else 'rows'})"
    if table.empty:  # one blank row carries the label
        table = pd.DataFrame({name: [np.nan if name in NUMBERS else ""] for name in table})
    return table.assign(shard=label, run=f"run-{digest[:DIGEST_LENGTH]}")


def merge_shards(parts: Sequence[tuple[str, pd.DataFrame]]) -> pd.DataFrame:
    """Join (file name, table) pairs into the table that one process would have written."""
    labels = [_read_label(name, table) for name, table in parts]
    _, count, run, _ = labels[0]
    found: dict[int, tuple[str, pd.DataFrame]] = {}
    for (name, table), (number, *origin, rows) in zip(parts, labels, strict=True):
        if origin != [count, run]:
            raise InputError(
                f"{name} and {parts[0][0]} are shards of different runs. Give every job the same "
                "model, options and number of shards."
            )
        if number in found:
            raise InputError(
                f"{found[number][0]} and {name} both hold shard {number}/{count}. Give each once."
            )
        found[number] = name, _results(name, table.iloc[:rows])
    if missing := [f"{number}/{count}" for number in range(1, count + 1) if number not in found]:
        raise InputError(
            f"{len(missing)} of {count} shards are missing: {', '.join(missing[:10])}. "
            "Run those jobs and merge again."
        )
    tables = [found[number][1] for number in sorted(found)]
    joined = pd.concat([table for table in tables if len(table)] or tables[:1])
    return rank(with_steady_named(joined, "time"))


def _read_label(name: str, table: pd.DataFrame) -> tuple[int, int, str, int]:
    """Return the shard's number, the number of shards, the run and the number of rows."""
    label = None
    if {"shard", "run"} <= set(table.columns) and len(table):
        label = re.fullmatch(r"(\d+) of (\d+) \((\d+) \w+\)", str(table["shard"].iloc[0]))
    if label is None:
        raise InputError(
            f"{name} is not a shard: it lacks the rows or the `shard` and `run` columns that "
            "--shard I/N writes."
        )
    number, count, rows = map(int, label.groups())
    if len(table) != max(rows, 1) or len(table.drop_duplicates(["shard", "run"])) > 1:
        raise InputError(
            f"{name} has {len(table)} rows, but shard {number}/{count} was written with {rows}. "
            "The file was cut short or edited: run that job again."
        )
    return number, count, str(table["run"].iloc[0]), rows


def _results(name: str, table: pd.DataFrame) -> pd.DataFrame:
    columns = [column for column in NUMBERS if column in table]
    try:
        numbers = table[columns].replace({"": "nan", STEADY: "inf"}).astype(float)
    except ValueError as error:
        raise InputError(f"{name} holds a result that is not a number ({error}).") from error
    return table.drop(columns=["shard", "run"]).assign(**numbers)
