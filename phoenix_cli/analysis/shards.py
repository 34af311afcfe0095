"""Influence tables from separate jobs: how they are labelled, checked and joined."""

import re
from collections.abc import Sequence

import pandas as pd

from phoenix_cli.errors import InputError

TYPES = {"gene": str, "influence": float, "standard_error": float}


def rank_genes(table: pd.DataFrame) -> pd.DataFrame:
    return table.sort_values(["influence", "gene"], ascending=[False, True], ignore_index=True)


def label_shard(table: pd.DataFrame, number: int, count: int, digest: str) -> pd.DataFrame:
    """Add what `merge_shards` checks. `digest` stands for all that the scores depend on."""
    # "2 of 4", because a spreadsheet turns "2/4" into a date.
    return table.assign(shard=f"{number} of {count} ({len(table)} genes)", run=f"run-{digest}")


def merge_shards(parts: Sequence[tuple[str, pd.DataFrame]]) -> pd.DataFrame:
    """Join (file name, table) pairs into the table that one process would have written."""
    labels = [_read_label(name, table) for name, table in parts]
    _, count, run = labels[0]
    names: dict[int, str] = {}
    for (name, _), (number, *origin) in zip(parts, labels, strict=True):
        if origin != [count, run]:
            raise InputError(
                f"{name} and {parts[0][0]} are shards of different runs. Give every job the same "
                "model, --genes, --states, --times, --starts, --seed and number of shards."
            )
        if number in names:
            raise InputError(
                f"{names[number]} and {name} both hold shard {number}/{count}. Give each once."
            )
        names[number] = name
    if missing := [f"{number}/{count}" for number in range(1, count + 1) if number not in names]:
        raise InputError(
            f"{len(missing)} of {count} shards are missing: {', '.join(missing[:10])}. "
            "Run those jobs and merge again."
        )
    return rank_genes(pd.concat([_scores(name, table) for name, table in parts]))


def _read_label(name: str, table: pd.DataFrame) -> tuple[int, int, str]:
    """Return the shard's number, the number of shards and the run."""
    label = None
    if {*TYPES, "shard", "run"} <= set(table.columns) and len(table):
        label = re.fullmatch(r"(\d+) of (\d+) \((\d+) genes\)", str(table["shard"].iloc[0]))
    if label is None:
        raise InputError(
            f"{name} is not a shard: it lacks the rows or the `shard` and `run` columns that "
            "`phoenix influence --shard I/N` writes."
        )
    number, count, genes = map(int, label.groups())
    if len(table) != genes or len(table.drop_duplicates(["shard", "run"])) > 1:
        raise InputError(
            f"{name} has {len(table)} rows, but shard {number}/{count} was written with {genes}. "
            "The file was cut short or edited: run that job again."
        )
    return number, count, str(table["run"].iloc[0])


def _scores(name: str, table: pd.DataFrame) -> pd.DataFrame:
    try:
        return table.drop(columns=["shard", "run"]).astype(TYPES)
    except ValueError as error:
        raise InputError(f"{name} holds a score that is not a number ({error}).") from error
