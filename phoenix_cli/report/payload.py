"""The data that the page's scripts draw, cut to a size that opens at once."""

import base64
import json
import math
from collections.abc import Iterable
from itertools import chain, zip_longest
from typing import Any

import numpy as np
import pandas as pd

from phoenix_cli.activities.table import activity_table
from phoenix_cli.arms.names import arm_labels
from phoenix_cli.model import Model
from phoenix_cli.report import selection
from phoenix_cli.report.answers import caveat, scores_cells, verdict_replies
from phoenix_cli.report.figures import Labels
from phoenix_cli.report.gathering import Comparison, Findings
from phoenix_cli.report.selection import DOWN, GREY, INK, MANY, UP, clear, leading_rows
from phoenix_cli.report.time_courses import EXPRESSION_VALUES, ExpressionCourses, ordered_arms
from phoenix_cli.tensors.device import evenly_spaced

# With plotly's 5 MB and EXPRESSION_VALUES, these keep the page under 15 MB.
ACTIVITY_VALUES = 300_000
EDGES = 50_000
LISTED_FIRST = 400  # rows for each comparison that the summary tells of
LISTED_OTHERS = 3_000  # for all the others together
DROPPED_NAMES = 30_000

COMPONENT_GENES = 2_000
HEATMAP_ROWS = 30
TOLD = 4  # the comparisons that the summary tells of
FEATURED = 8
NO_VALUE = 255  # the byte for a missing value, which templates/data.js calls MISSING

Part = dict[str, Any]


def payload_of(model: Model, findings: Findings) -> Part:
    labels, courses, preparation = Labels.of(model), findings.courses, model.preparation
    tracks = _tracks(courses.tracks, courses.fit[courses.fit["sampled"]], courses.points)
    featured = findings.requested or _responders(findings, tracks)
    edges, shown = findings.edges, preparation.readable_names
    places = {name: n for n, name in enumerate(model.names)}
    rows_each = LISTED_OTHERS // max(len(findings.comparisons), 8)
    return {
        "names": model.names,
        "measured": len(model.genes),
        "aliases": {
            n: list(dict.fromkeys([shown[name], *preparation.aliases[name]]))
            for name, n in places.items()
            if name in shown
        },
        "dropped": [
            (reason, names[: DROPPED_NAMES // len(preparation.dropped)])
            for reason, names in preparation.dropped.items()
        ],
        "regulators": model.regulators,
        "units": {
            "fitted": labels.fitted,
            "change": labels.change,
            "time": labels.time,
            "unit": labels.time_unit,
        },
        "colours": {"up": UP, "down": DOWN, "grey": GREY, "ink": INK},
        "caveats": {about: caveat(model, about) for about in verdict_replies(model)},
        "tracks": tracks,
        "points": dict(courses.points[["track", "time", "name"]]),
        "fit": dict(courses.fit),
        "expression": _expression(model, courses, featured),
        "featured": featured,
        "components": None if scores_cells(model) else _components(courses),
        "activity": None if model.profiles is None else _activity(model, findings),
        "comparisons": [
            _comparison(each, LISTED_FIRST if number < TOLD else rows_each, places)
            for number, each in enumerate(findings.comparisons)
        ],
        "edges": _edges(model, edges),
        "network": _network(edges) if len(edges) else None,
        "hubs": _hubs(edges).to_dict("records"),
        "knockouts": findings.knockouts,
        "flow": None if findings.flow is None else _flow(findings.flow),
        "fates": None if findings.fates is None else _fates(findings.fates),
    }


def _tracks(names: list[str], *columns: pd.DataFrame) -> list[Part]:
    """Tracks with many times are drawn as courses, and the others as end points."""
    table = pd.concat([each[["track", "time"]] for each in columns if len(each)] or columns[:1])
    finite = table[np.isfinite(table["time"].astype(float))]
    counts = finite.groupby("track")["time"].nunique().reindex(range(len(names)), fill_value=0)
    enough = 2 if len(names) <= len(MANY) or counts.max() < 3 else 3
    drawn = sorted(counts[counts >= enough].nlargest(len(MANY)).index)
    coloured = range(len(names)) if len(names) <= len(MANY) else drawn
    colour = dict(zip(coloured, MANY, strict=False))
    return [
        {"name": name, "colour": colour.get(n, GREY), "course": n in drawn}
        for n, name in enumerate(names)
    ]


def _variances(values: np.ndarray) -> np.ndarray:
    return np.ma.masked_invalid(values).var(axis=1).filled(0.0)


def _responders(findings: Findings, tracks: list[Part]) -> list[int]:
    """The genes that differ most, taken from each comparison in turn; else those that vary most."""
    courses = findings.courses
    values = courses.fitted if courses.fitted.size else courses.measured
    if not values.size:
        return []
    varied = np.argsort(-_variances(values), kind="stable")[:FEATURED]
    return _in_turn([clear(each.genes) for each in _drawn(findings, tracks)], varied)


def _drawn(findings: Findings, tracks: list[Part]) -> list[Comparison]:
    """The comparisons that a small panel shows: beside courses, it has no end points."""
    hidden = {track["name"] for track in tracks if not track["course"]}
    shown = [each for each in findings.comparisons if each.target not in hidden]
    return shown or findings.comparisons


def _in_turn(tables: list[pd.DataFrame], others: Iterable[int]) -> list[int]:
    """Take the leading genes of the first few tables in turn, and fill up with `others`."""
    rounds = zip_longest(*(table["gene"][:FEATURED] for table in tables[:TOLD]))
    genes = [*chain.from_iterable(rounds), *others]
    return list(dict.fromkeys(int(gene) for gene in genes if gene is not None))[:FEATURED]


def _expression(model: Model, courses: ExpressionCourses, featured: list[int]) -> Part | None:
    """Where all genes are too many, keep the featured, the regulators, and those that vary most."""
    values = np.hstack([courses.measured, courses.fitted])
    if not values.size:
        return None
    genes = np.arange(len(values))
    if values.size > EXPRESSION_VALUES:
        ranks = (-_variances(values), ~np.isin(genes, model.regulators), ~np.isin(genes, featured))
        genes = np.lexsort(ranks)[: max(EXPRESSION_VALUES // values.shape[1], len(featured))]
    return quantised(genes, values[genes])


def _components(courses: ExpressionCourses) -> Part | None:
    """The first two principal components of the data, or without data of the fit."""
    measured = _without_batches(courses.measured, courses.points)
    basis = measured if measured.shape[1] > 2 else courses.fitted
    if min(basis.shape) < 2:
        return None
    genes = np.argsort(-_variances(basis), kind="stable")[:COMPONENT_GENES]
    means = np.ma.masked_invalid(basis[genes]).mean(axis=1).filled(0.0)[:, None]
    some = evenly_spaced(basis[genes].T, 500).T
    axes, sizes, _ = np.linalg.svd(np.nan_to_num(some - means), full_matrices=False)
    points, fit = (
        axes[:, :2].T @ np.nan_to_num(values[genes] - means)
        for values in (measured, courses.fitted)
    )
    return {
        "points": list(points),
        "fit": list(fit),
        "shares": list(sizes[:2] ** 2 / max(np.sum(sizes**2), 1e-30)),
        "corrected": measured is not courses.measured,
        "reach": list(np.ptp(np.hstack([points, fit]), axis=1)),
    }


def _without_batches(values: np.ndarray, points: pd.DataFrame) -> np.ndarray:
    """Subtract what each batch adds within its arms and times, which would hide the courses."""
    if "batch" not in points or points["batch"].nunique() < 2:
        return values
    table = pd.DataFrame(values.T)
    deviations = table - table.groupby([points["track"], points["time"]]).transform("mean")
    return (table - deviations.groupby(points["batch"]).transform("mean")).to_numpy().T


def _activity(model: Model, findings: Findings) -> Part:
    regulators, table = model.regulators, activity_table(model, arm_labels(model))
    values = table["activity"].to_numpy().reshape(len(regulators), -1)
    errors = table["se"].to_numpy().reshape(values.shape)
    unsigned = (table["sign_from"] == "none").to_numpy().reshape(values.shape)[:, 0]
    names, groups = list(ordered_arms(model).values()), table[: values.shape[1]]
    groups = groups.assign(track=pd.Index(names).get_indexer(pd.Index(groups["condition"])))
    tracks = _tracks(names, groups)
    leading = regulators[leading_rows(values, errors, HEATMAP_ROWS)]
    varied = regulators[leading_rows(values, errors, FEATURED)]
    featured = _in_turn([each.regulators for each in _drawn(findings, tracks)], varied)
    wanted = np.isin(regulators, [*leading, *featured, *findings.requested])
    rows = np.lexsort((-_variances(values), ~wanted))
    rows = rows[: max(ACTIVITY_VALUES // values.shape[1], wanted.sum())]
    return {
        "tracks": tracks,
        **dict(groups[["track", "time"]]),
        "values": quantised(regulators[rows], values[rows]),
        "errors": quantised(regulators[rows], np.nan_to_num(errors[rows])),
        "unsigned": regulators[unsigned],
        "leading": leading.tolist(),
        "featured": featured,
        "faintest": selection.faintest(errors),
    }


def _comparison(comparison: Comparison, most: int, places: dict[str, int]) -> Part:
    genes, regulators = clear(comparison.genes), comparison.regulators
    rows = genes[:most].to_dict("records")
    for row in rows:
        row["drivers"] = [places[name] for name in row["drivers"].split(";") if name in places]
    return {
        "name": comparison.name,
        "tested": bool(comparison.genes["fdr"].notna().any()),
        "regulators": {"rows": regulators[:most].to_dict("records"), "clear": len(regulators)},
        "genes": {"rows": rows, "clear": len(genes)},
    }


def _edges(model: Model, edges: pd.DataFrame) -> Part:
    kept, probabilities = edges.head(EDGES), bool(edges["probability"].notna().all())
    return {
        **dict(kept[["source", "target", "weight"]]),
        "score": kept["probability" if probabilities else "score"].astype(float),
        "listed": kept["in_prior"],
        "probabilities": probabilities,
        "prior": model.prior is not None,
        "whole": probabilities and len(edges) <= EDGES,
    }


def _network(edges: pd.DataFrame) -> Part:
    regulators, chosen, places = selection.on_rings(edges)
    order = {gene: place for place, gene in enumerate(places)}
    x, y = np.array(list(places.values())).T
    return {
        "genes": list(places),
        "hubs": len(regulators),
        "x": x,
        "y": y,
        **{end: chosen[end].map(order) for end in ("source", "target")},
        "weight": chosen["weight"],
        "listed": chosen["in_prior"],
    }


def _hubs(edges: pd.DataFrame) -> pd.DataFrame:
    """Count each regulator's targets, the most first."""
    counted = {
        "targets": 1,
        "activated": edges["weight"] > 0,
        "repressed": edges["weight"] < 0,
        "new": ~edges["in_prior"],
    }
    totals = pd.DataFrame({"gene": edges["source"], **counted}).groupby("gene").sum()
    return totals.sort_values("targets", ascending=False, kind="stable").reset_index()


def _flow(cells: pd.DataFrame) -> Part:
    part = {
        **dict(cells[["x", "y"]]),
        "arrows": dict(selection.mean_arrows(cells)),
        "embedding": cells.attrs.get("embedding", "Embedding"),
    }
    if "group" in cells:
        colours = selection.colours_by_name(cells["group"].astype(str))
        part["group"] = pd.Index(list(colours)).get_indexer(pd.Index(cells["group"].astype(str)))
        part["groups"] = [{"name": name, "colour": colour} for name, colour in colours.items()]
    elif "time" in cells:
        part["time"] = cells["time"]
    return part


def _fates(table: pd.DataFrame) -> Part:
    changes, shares = selection.strongest_changes(table, HEATMAP_ROWS // 2)
    largest = table.loc[table["change"].abs().groupby(table["regulator"]).idxmax()]
    return {
        "regulators": changes.index.tolist(),
        "groups": changes.columns.astype(str).tolist(),
        "shares": shares.tolist(),
        "changes": changes.to_numpy().tolist(),
        "largest": largest.sort_values("change", key=abs, ascending=False)[:3].to_dict("records"),
    }


def quantised(genes: np.ndarray, values: np.ndarray) -> dict[str, np.ndarray]:
    """Keep each value to 1/254 of its row's range, which is finer than a chart shows."""
    known = np.ma.masked_invalid(values)
    low, high = known.min(axis=1).filled(0), known.max(axis=1).filled(0)
    steps = (known - low[:, None]) / np.maximum(high - low, 1e-12)[:, None] * (NO_VALUE - 1)
    codes = steps.round().filled(NO_VALUE).astype(np.uint8)
    return {"genes": genes, "low": low, "high": high, "bytes": codes}


def to_json(data: object) -> str:
    """Return JSON for templates/data.js, with which no name can leave a script element."""
    text = json.dumps(_plain(data), separators=(",", ":"), allow_nan=False)
    return text.replace("<", "\\u003c")


def _plain(value: Any) -> Any:
    if isinstance(value, pd.Series):
        value = value.to_numpy()
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        small = value.dtype in (np.uint8, bool)
        kind = "uint8" if small else "float32" if value.dtype.kind == "f" else "int32"
        raw = value.astype(np.dtype(kind).newbyteorder("<")).tobytes()
        return {"dtype": kind, "base64": base64.b64encode(raw).decode()}
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(each) for each in value]
    if isinstance(value, float | np.floating):
        return float(f"{value:.4g}") if math.isfinite(value) else None
    return value.item() if isinstance(value, np.generic) else value
