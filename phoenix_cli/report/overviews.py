"""What leads the page where one comparison cannot: dose series, screens, compendia and fates."""

from typing import Any

import numpy as np
import pandas as pd

from phoenix_cli.arms.names import arm_labels
from phoenix_cli.model import Model
from phoenix_cli.report import designs
from phoenix_cli.report.comparisons import TOLD, Comparison
from phoenix_cli.report.selection import clustered, in_turn
from phoenix_cli.result_columns import sheet_times

MOST_SERIES, LINES = 4, 5
MAP_ROWS, MAP_COLUMNS = 25, 36
EXTREMES = 16
FATE_ROWS, NEEDED = 18, 3
LEAST_LOSS = 0.02  # of a fate's cells, that a knock-out must take away to be named

Part = dict[str, Any]


def overview_of(model: Model, comparisons: list[Comparison], wired: bool) -> Part:
    """Each part is None, or empty, where it does not suit. Regulators need a supported wiring."""
    kind, series = designs.kind_of(model, comparisons), designs.dose_series(model, comparisons)
    driven = [each for each in comparisons if len(each.drivers)] if wired else []
    many = len(driven) > TOLD and kind != "doses"
    spread = kind == "compendium" and wired and model.profiles is not None
    return {
        "kind": kind,
        "doses": [_dose_responses(model, *each, wired) for each in series[:MOST_SERIES]],
        "genes": _gene_map(model, comparisons[:MAP_ROWS]) if kind == "screen" else None,
        "drivers": _driver_map(driven[:MAP_ROWS]) if many else None,
        "extremes": _extremes(model) if spread else None,
    }


def _changes(tables: list[pd.DataFrame], column: str, genes: list[int]) -> np.ndarray:
    """Return genes x tables."""
    return np.column_stack([each.set_index("gene")[column][genes] for each in tables])


def _dose_responses(model: Model, place: int, series: list[Comparison], wired: bool) -> Part:
    """The leading regulators and genes of the highest dose, at every dose."""
    name, control = model.preparation.inputs[place], series[0].arms[1]
    assert control is not None
    arms = [model.arms[n] for n in (control, *(each.arms[0] for each in series))]
    highest, tables = series[-1], [each.regulators for each in series]
    called = in_turn([each.drivers["gene"] for each in series[::-1]], LINES) if wired else []
    regulators = list(dict.fromkeys([*called, *highest.regulators["gene"][:LINES]]))[:LINES]
    genes = highest.differing["gene"][:LINES].tolist()
    conditions = {model.conditions[arm.condition] for arm in arms[1:]} if model.conditions else {""}
    unit = model.preparation.input_units.get(name)
    return {
        "name": f"{name} in {only}" if len(conditions) == 1 and (only := min(conditions)) else name,
        "axis": f"{name} ({unit})" if unit else name,
        "doses": [designs.doses_of(arm)[place] for arm in arms],
        "highest": highest.name,
        "called": called,
        "calls": _changes(tables, "called", regulators),
        "regulators": regulators if wired else [],
        "activity": _changes(tables, "activity_change", regulators),
        "errors": _changes(tables, "activity_se", regulators),
        "genes": genes,
        "changes": _changes([each.genes for each in series], "change", genes),
    }


def _gene_map(model: Model, comparisons: list[Comparison]) -> Part | None:
    """That a perturbation moves its own gene is no finding, so those genes get no turn."""
    rankings = []
    for each in comparisons:
        own = [one.regulator for one in model.arms[each.arms[0]].perturbations]
        rankings.append(each.differing["gene"][~each.differing["gene"].isin(own)])
    if not (genes := in_turn(rankings, MAP_COLUMNS)):
        return None
    return _map(comparisons, genes, _changes([each.genes for each in comparisons], "change", genes))


def _driver_map(comparisons: list[Comparison]) -> Part:
    genes = in_turn([each.drivers["gene"] for each in comparisons], MAP_COLUMNS)
    tables = [each.regulators for each in comparisons]
    changes, called = (_changes(tables, column, genes) for column in ("activity_change", "called"))
    return _map(comparisons, genes, np.where(called, changes, 0))


def _map(comparisons: list[Comparison], genes: list[int], changes: np.ndarray) -> Part:
    order = clustered(np.nan_to_num(changes))
    names = [each.name for each in comparisons]
    return {"comparisons": names, "genes": np.array(genes)[order], "changes": changes[order].T}


def _extremes(model: Model) -> Part:
    """The regulators that move their targets most, each with the arm where it stands out."""
    profiles, labels = model.profiles, arm_labels(model)
    assert profiles is not None
    centred = profiles.activities - np.median(profiles.activities, axis=1, keepdims=True)
    variances = centred.var(1) - np.square(profiles.errors).mean(1)
    edges = model.dynamics.field.edge_slopes
    reach = np.bincount(edges.rows, np.square(edges.values), len(variances))
    rows = np.argsort(-variances * reach, kind="stable")[:EXTREMES]
    groups = np.flatnonzero(profiles.arm >= 0)
    values, arms = model.scaling.spread * centred[rows][:, groups], profiles.arm[groups]
    # Its own mutant would say nothing new.
    removed = [[each.regulator for each in model.arms[arm].perturbations] for arm in arms]
    eligible = [[gene not in own for own in removed] for gene in model.regulators[rows]]
    return {
        "genes": model.regulators[rows],
        "arms": [labels[arm] for arm in arms],
        "times": sheet_times(model, profiles.times[groups]),
        "values": values,
        "furthest": (np.abs(values) * eligible).argmax(1),
    }


def fates_of(table: pd.DataFrame) -> Part:
    """Each fate, the largest first, with the knock-outs that take most of its cells away."""
    shares = (table["share"] - table["change"]).groupby(table["group"]).mean()
    shares = shares.sort_values(ascending=False, kind="stable")
    losses = table[table["change"] < -LEAST_LOSS * (table["share"] - table["change"])].sort_values(
        "change", kind="stable"
    )
    needs = [losses[losses["group"] == group] for group in shares.index]
    wide = table.pivot_table("change", "regulator", "group")[shares.index]
    largest = wide.abs().max(axis=1).sort_values(ascending=False, kind="stable").index
    chosen = in_turn([each["regulator"] for each in needs], FATE_ROWS) or largest[:FATE_ROWS]
    wide = wide.loc[chosen]
    wide = wide.iloc[np.lexsort((wide.min(axis=1), wide.to_numpy().argmin(1)))]
    return {
        "groups": shares.index,
        "shares": shares,
        "needs": [each[:NEEDED].to_dict("records") for each in needs],
        "clear": bool((table["upper"] < 0).any()),
        "regulators": wide.index,
        "changes": wide.to_numpy(),
        "table": table.sort_values("change", key=abs, ascending=False, kind="stable"),
    }
