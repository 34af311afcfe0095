"""Conditions from the levels of factors, and the libraries that they share."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from phoenix_cli.errors import InputError
from phoenix_cli.experiment.design import Design
from phoenix_cli.experiment.labels import CONTROL
from phoenix_cli.wording import count, examples

Levels = tuple[str, ...]
_BARE = re.compile(r"(?i)[\d.]+|true|false|yes|no")


def with_indicators_joined(table: pd.DataFrame, named: Sequence[str]) -> pd.DataFrame:
    """Columns of 0 and 1 that put each sample in one group, as maSigPro's do, become one."""
    ones = {"1": 1, "1.0": 1, "true": 1, "0": 0, "0.0": 0, "false": 0}
    binary = [name for name in table.columns.difference(list(named)) if table[name].nunique() == 2]
    names = [name for name in binary if all(each.lower() in ones for each in table[name].unique())]
    marks = pd.DataFrame({name: table[name].str.lower().map(ones) for name in names})
    groups = marks.sum(axis=1)
    if len(names) < 2 or not groups.isin([1, len(names)]).all() or (groups == 1).mean() < 0.5:
        return table
    joined = marks.idxmax(axis=1).where(groups == 1, "")  # a shared start is in every group
    return table.drop(columns=names).assign(**{"indicated group": joined})


def levels_of(rows: pd.DataFrame, columns: pd.DataFrame) -> dict[str, dict[str, str]]:
    """Each condition's level in the `columns` that tell conditions apart and never split one."""
    times = rows["time"].fillna(0)
    own = rows["condition"][times == times.groupby(rows["condition"].to_numpy()).transform("max")]
    levels = columns.loc[own.index].groupby(own.to_numpy())
    found = levels.first().loc[:, (levels.nunique() == 1).all()]
    found = found.loc[:, found.nunique() > 1].replace("", "none")
    if found.duplicated().any() or not found.shape[1]:
        found["condition"] = found.index
    found = found.sort_index(axis="columns").drop(index="", errors="ignore")
    return {str(name): dict(zip(found.columns, row, strict=True)) for name, row in found.iterrows()}


def assign_conditions(design: Design, rows: pd.DataFrame, factors: pd.DataFrame) -> pd.DataFrame:
    """The rows with a `condition`, and a starting library once for each that it serves.

    It serves those that match it, where a blank level matches any. Except in a design file, so does
    a level that occurs at no later time or is a control's, for conditions without their own start.
    """
    if not factors.shape[1]:
        return rows.assign(condition="")
    early = _before_the_arms(rows["time"], factors)
    if not design.exact:
        factors = factors.apply(lambda levels: _blank_as_none(levels, rows["time"], early))
    levels = pd.Series(list(factors.itertuples(index=False, name=None)), rows.index)
    arms = sorted(set(levels[~early]))
    served = _served(design, sorted(set(levels[early])), arms)
    lists = [served[own] if first else [own] for own, first in zip(levels, early, strict=True)]
    rows = rows.assign(condition=pd.Series(lists, rows.index)).explode("condition")
    blank = rows["condition"].map(lambda own: "" in own)
    if blank.any():
        raise InputError(
            f"{design.label} gives no {examples(factors.columns[(factors == '').any()])} to "
            f"{examples(design.names_in(rows[blank]))}. Fill in every row; list a "
            "sample once for each condition that shares it."
        )
    named = {own: _condition_name(factors.columns, own) for own in set(rows["condition"])}
    return rows.assign(condition=rows["condition"].map(named.get))


def _condition_name(columns: pd.Index, levels: Levels) -> str:
    """Such as `drug_wt`. Among several factors, a bare number gets its column's name."""
    if len(levels) == 1:
        return levels[0]
    pairs = zip(columns, levels, strict=True)
    return "_".join(name + level if _BARE.fullmatch(level) else level for name, level in pairs)


def _before_the_arms(times: pd.Series, factors: pd.DataFrame) -> pd.Series:
    """The first time's rows, and any later ones of a label that ends before all others begin."""
    by_levels = times.groupby([factors[name] for name in factors])
    spans = by_levels.agg(["min", "max"]).sort_values("min")
    ends_first = len(spans) > 2 and spans["max"].iloc[0] < spans["min"].iloc[1]
    early = times <= spans["max" if ends_first else "min"].iloc[0]
    return early & (not early.all()) & np.isfinite(times)


def _blank_as_none(levels: pd.Series, times: pd.Series, early: pd.Series) -> pd.Series:
    """Blanks that make a course of their own, as an untreated arm's dose does, are a level."""
    blank = levels == ""
    course = 2 * times[blank & ~early].nunique() > times[~early].nunique()
    if course and str(levels.name).lower() != "condition":
        return levels.mask(blank, "none")
    return levels


def _served(design: Design, starts: list[Levels], arms: list[Levels]) -> dict[Levels, list[Levels]]:
    """The arms of which each start is the nearest. A start of none is an arm itself."""
    later = [set(levels) for levels in zip(*arms, strict=True)]

    def distance(start: Levels, arm: Levels) -> float:
        """The number of levels that must be overlooked, not counting blanks."""
        differing = [n for n, level in enumerate(start) if level not in ("", arm[n])]
        loose = all(start[n] not in later[n] or CONTROL.fullmatch(start[n]) for n in differing)
        return np.inf if differing and (design.exact or not loose) else len(differing)

    served: dict[Levels, list[Levels]] = {start: [] for start in starts}
    for arm in arms:
        distances = {start: distance(start, arm) for start in starts}
        least = min(distances.values(), default=np.inf)
        nearest = [start for start in starts if distances[start] == least < np.inf]
        if least and len(nearest) > 1:
            raise InputError(
                f"{design.label} has {count(len(nearest), 'group')} that could be the start of "
                f"{'_'.join(arm)}: {examples('_'.join(start) for start in nearest)}. List each "
                "starting sample once for each condition that it starts."
            )
        for start in nearest:
            served[start].append(arm)
    return {start: found or [start] for start, found in served.items()}
