"""The data that the page's scripts draw, cut to the room that the page has."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from phoenix_cli.activities.table import activity_table
from phoenix_cli.arms.names import arm_labels
from phoenix_cli.model import Model
from phoenix_cli.p_values import FDR_LEVEL
from phoenix_cli.report import selection
from phoenix_cli.report.answers import caveat, scores_cells, verdict_replies
from phoenix_cli.report.comparisons import DRAWN, TOLD, Comparison
from phoenix_cli.report.components import components_of
from phoenix_cli.report.designs import describe_arm
from phoenix_cli.report.figures import Labels
from phoenix_cli.report.gathering import Findings
from phoenix_cli.report.overviews import fates_of, overview_of
from phoenix_cli.report.packing import quantised
from phoenix_cli.report.selection import DOWN, GREY, INK, MANY, UP, in_turn, leading_rows, variances
from phoenix_cli.report.summary import LOOSE_SIGN
from phoenix_cli.report.time_courses import EXPRESSION_VALUES, ExpressionCourses, ordered_arms
from phoenix_cli.spreadsheets import NOT_TEXT

# What a page has room for. If it is still too large, each gets a share of that.
ACTIVITY_VALUES = 300_000
COMPARED_ROWS = 600_000
EDGES = 50_000
CUT_ROWS = 20_000  # for all the comparisons that do not fit whole

HEATMAP_ROWS = 30
FEATURED = 8

Part = dict[str, Any]


def payload_of(model: Model, findings: Findings, share: float) -> Part:
    labels, courses, preparation = Labels.of(model), findings.courses, model.preparation
    tracks = _tracks(courses.tracks, courses.fit[courses.fit["sampled"]], courses.points)
    featured = findings.requested or _responders(model, findings, tracks)
    edges, shown = findings.edges, preparation.readable_names
    places = {name: n for n, name in enumerate(model.names)}
    wired = verdict_replies(model)["network"] != "no"
    comparisons = _comparisons(findings.comparisons, places, share)
    drawn = {gene for each in comparisons if each["whole"] for gene in each["drawn"]}
    activity = None if model.profiles is None else _activity(model, findings, share)
    return {
        "names": model.names,
        "measured": len(model.genes),
        "aliases": {
            n: list(dict.fromkeys([shown[name], *preparation.aliases[name]]))
            for name, n in places.items()
            if name in shown
        },
        "dropped": [(reason, name) for reason, all in preparation.dropped.items() for name in all],
        "regulators": model.regulators,
        "units": {
            "fitted": labels.fitted,
            "change": labels.change,
            "time": labels.time,
            "unit": labels.time_unit,
        },
        "colours": {"up": UP, "down": DOWN, "grey": GREY, "ink": INK, "many": MANY},
        "level": FDR_LEVEL,
        "notText": NOT_TEXT,
        "wired": wired,
        "caveats": {about: caveat(model, about) for about in verdict_replies(model)}
        # End points need no forecast.
        | {
            "sign": LOOSE_SIGN,
            "fit": None if preparation.end_points else caveat(model, "forecasts"),
        },
        "arms": {
            "name": arm_labels(model),
            "words": [describe_arm(model, n) for n in range(len(model.arms))],
        },
        "start": preparation.start,
        "overview": overview_of(model, findings.comparisons, wired),
        "comparisons": comparisons,
        "regulons": {gene: _regulon(model, edges, gene) for gene in sorted(drawn) if wired},
        "tracks": tracks,
        "points": courses.points[["track", "time", "name"]],
        "fit": courses.fit,
        "expression": _expression(model, courses, featured, share),
        "featured": featured,
        "components": None if scores_cells(model) else components_of(courses),
        "activity": activity,
        "edges": _edges(model, edges, int(share * EDGES)),
        "network": _network(edges) if len(edges) else None,
        "hubs": _hubs(edges),
        "knockouts": findings.knockouts,
        "flow": None if findings.flow is None else _flow(findings.flow),
        "fates": None if findings.fates is None else fates_of(findings.fates),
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


def _responders(model: Model, findings: Findings, tracks: list[Part]) -> list[int]:
    """The genes that differ most, taken from each comparison in turn; else those that vary most."""
    courses = findings.courses
    values = courses.fitted if courses.fitted.size else courses.measured
    if not values.size:
        return []
    varied = np.argsort(-variances(values), kind="stable")[:FEATURED]
    return _in_turn([each.differing for each in _drawn(model, findings, tracks)], varied)


def _drawn(model: Model, findings: Findings, tracks: list[Part]) -> list[Comparison]:
    """The comparisons that a small panel shows: beside courses, it has no end points."""
    hidden, labels = {track["name"] for track in tracks if not track["course"]}, arm_labels(model)
    shown = [each for each in findings.comparisons if labels[each.arms[0]] not in hidden]
    return shown or findings.comparisons


def _in_turn(tables: list[pd.DataFrame], others: Iterable[int]) -> list[int]:
    """Take the leading genes of the first few tables in turn, and fill up with `others`."""
    genes = [*in_turn([table["gene"] for table in tables[:TOLD]], FEATURED), *map(int, others)]
    return list(dict.fromkeys(genes))[:FEATURED]


def _expression(
    model: Model, courses: ExpressionCourses, featured: list[int], share: float
) -> Part | None:
    """Where all genes are too many, keep the featured, the regulators, and those that vary most."""
    values = np.hstack([courses.measured, courses.fitted])
    if not values.size:
        return None
    genes, room = np.arange(len(values)), int(share * EXPRESSION_VALUES)
    if values.size > room:
        ranks = (-variances(values), ~np.isin(genes, model.regulators), ~np.isin(genes, featured))
        genes = np.lexsort(ranks)[: max(room // values.shape[1], len(featured))]
    return quantised(genes, values[genes])


def _activity(model: Model, findings: Findings, share: float) -> Part:
    regulators, table = model.regulators, activity_table(model, arm_labels(model))
    values = table["activity"].to_numpy().reshape(len(regulators), -1)
    errors = table["se"].to_numpy().reshape(values.shape)
    unsigned = (table["sign_from"] == "none").to_numpy().reshape(values.shape)[:, 0]
    names, groups = list(ordered_arms(model).values()), table[: values.shape[1]]
    groups = groups.assign(track=pd.Index(names).get_indexer(pd.Index(groups["condition"])))
    tracks = _tracks(names, groups)
    leading = regulators[leading_rows(values, errors, HEATMAP_ROWS)]
    varied = regulators[leading_rows(values, errors, FEATURED)]
    featured = _in_turn([each.drivers for each in _drawn(model, findings, tracks)], varied)
    wanted = np.isin(regulators, [*leading, *featured, *findings.requested])
    rows = np.lexsort((-variances(values), ~wanted))
    rows = rows[: max(int(share * ACTIVITY_VALUES) // values.shape[1], wanted.sum())]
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


def _comparisons(comparisons: list[Comparison], places: dict[str, int], share: float) -> list[Part]:
    """The first have their whole tables, as far as there is room. The others keep their tops."""
    parts, room = [], share * COMPARED_ROWS
    for each in comparisons:
        regulators, genes = each.regulators, each.genes
        room -= len(genes) + 2 * len(regulators)  # a regulator has twice a gene's numbers
        if room < 0:
            top = max(int(share * CUT_ROWS) // len(comparisons), 1)
            regulators, genes = each.drivers[: max(top, DRAWN)], genes[:top]
        causes = [[places[n] for n in text.split(";") if n in places] for text in genes["drivers"]]
        rising = int((each.differing["change"] > 0).sum())
        parts.append(
            {
                "name": each.name,
                "arms": each.arms,
                "tested": each.tested,
                "whole": room >= 0,
                "higher": rising if each.tested else None,
                "lower": len(each.differing) - rising if each.tested else None,
                "drivers": each.drivers["gene"],
                "drawn": each.drivers["gene"][:DRAWN].tolist(),
                "courses": each.courses,
                "regulators": regulators,
                "genes": dict(genes) | {"drivers": causes},
            }
        )
    return parts


def _regulon(model: Model, edges: pd.DataFrame, gene: int) -> Part:
    """The targets that the prior lists, since those were chosen without these data. If it lists
    none, the probable ones.
    """
    prior = model.prior
    if prior is not None and (listed := prior.sources == gene).any():
        return {"targets": prior.targets[listed], "signs": prior.signs[listed], "listed": True}
    own = edges[edges["source"] == gene]
    return {"targets": own["target"], "signs": np.sign(own["weight"]), "listed": False}


def _edges(model: Model, edges: pd.DataFrame, room: int) -> Part:
    kept, probabilities = edges.head(room), bool(edges["probability"].notna().all())
    return {
        **dict(kept[["source", "target", "weight"]]),
        "score": kept["probability" if probabilities else "score"].astype(float),
        "listed": kept["in_prior"],
        "probabilities": probabilities,
        "prior": model.prior is not None,
        "total": len(edges),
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
        "arrows": selection.mean_arrows(cells),
        "embedding": cells.attrs.get("embedding", "Embedding"),
    }
    if "group" in cells:
        colours = selection.colours_by_name(cells["group"].astype(str))
        part["group"] = pd.Index(list(colours)).get_indexer(pd.Index(cells["group"].astype(str)))
        part["groups"] = [{"name": name, "colour": colour} for name, colour in colours.items()]
    elif "time" in cells:
        part["time"] = cells["time"]
    return part
