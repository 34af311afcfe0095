"""What a report says of regulators: activities, differences, edges and knock-outs."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from phoenix_cli.analysis.activities import activity_table
from phoenix_cli.analysis.activity_changes import evident_comparisons
from phoenix_cli.analysis.fits import Origins, usable_intervals
from phoenix_cli.analysis.manipulations import Manipulation
from phoenix_cli.analysis.network import default_top, edge_tables
from phoenix_cli.analysis.screen import clearly_moving, screen, with_intervals
from phoenix_cli.analysis.statistics import FDR_LEVEL
from phoenix_cli.api.arms import arm_label, arm_labels, plain_arms
from phoenix_cli.api.metrics import scores_cells
from phoenix_cli.api.report.courses import ordered_arms
from phoenix_cli.api.report.samples import Samples
from phoenix_cli.api.scenario import first_time, read_times
from phoenix_cli.data.experiment import Perturbation
from phoenix_cli.design.arms import Arm
from phoenix_cli.dynamics.forecaster import Forecaster
from phoenix_cli.model import Model
from phoenix_cli.report.findings import Activities, Comparison, Courses, Knockouts
from phoenix_cli.report.selection import hubs

FEWEST_COMPARISONS, MOST_COMPARISONS = 30, 300
FEWEST_KNOCKOUTS, MOST_KNOCKOUTS = 30, 250
SCREENED_VALUES = 2_000_000  # knock-outs or comparisons, times genes
GENES_EACH_WAY = 12
STARTS_PER_KNOCKOUT = 8


def edges(model: Model) -> pd.DataFrame:
    """Return what `extract-grn` writes by default, with positions for names."""
    table = pa.concat_tables(edge_tables(model, default_top(model))).to_pandas()
    return table.assign(**{end: _positions(model, table[end]) for end in ("source", "target")})


def leading_regulators(model: Model, edges: pd.DataFrame) -> list[int]:
    """Return those with most targets. On a genome, a screen of all takes as long as the fit."""
    return hubs(edges, _room(model, FEWEST_KNOCKOUTS, MOST_KNOCKOUTS))


def liveliest_arm(model: Model, courses: Courses) -> Arm:
    """Return the unperturbed arm in which expression changes most."""
    names = ordered_arms(model)

    def movement(arm: Arm) -> float:
        if names[arm] not in courses.tracks:
            return 0.0
        path = courses.fitted[:, courses.fit["track"] == courses.tracks.index(names[arm])]
        # End points have no start. The first track is the control, if there is one.
        start = (courses.fitted if model.preparation.end_points else path)[:, :1]
        return float(np.square(path - start).sum(axis=0).max(initial=0))

    return max(plain_arms(model), key=movement)


def activities(model: Model) -> Activities | None:
    if model.profiles is None:
        return None
    tracks = list(ordered_arms(model).values())
    table = activity_table(model, arm_labels(model))
    groups = table[: len(table) // len(model.regulators)]
    values, errors = (
        table[name].to_numpy().reshape(-1, len(groups)) for name in ("activity", "se")
    )
    columns = {
        "track": pd.Index(tracks).get_indexer(pd.Index(groups["condition"])),
        "time": groups["time"],
    }
    unsigned = (table["sign_from"] == "none").to_numpy()[:: len(groups)]
    return Activities(tracks, pd.DataFrame(columns), model.regulators, values, errors, unsigned)


def comparisons(model: Model) -> list[Comparison]:
    """Set each arm against its control or its start: the unperturbed first, and by size."""
    labels, found = arm_labels(model), []
    for each in islice(
        evident_comparisons(model), _room(model, FEWEST_COMPARISONS, MOST_COMPARISONS)
    ):
        target, reference = each.arms[0], None if each.contrast.from_start else each.arms[1]
        names = {"peak_time": "time", "activity_change": "change", "activity_fdr": "fdr"}
        genes, regulators = (
            table.rename(columns=names).assign(gene=_positions(model, table["gene"]))
            for table in (each.genes(), each.drivers().query("called"))
        )
        comparison = Comparison(
            labels[target] if len(labels) > 1 or any(model.conditions) else "",
            model.preparation.start if reference is None else labels[reference],
            regulators[["gene", "change", "onset", "time", "fdr", "share"]],
            genes[["gene", "change", "time", "fdr", "drivers"]],
        )
        differing, perturbed = (genes["fdr"] < FDR_LEVEL).sum(), model.arms[target].perturbations
        quiet = reference is None and not differing  # a control that stays as it was
        rank = quiet, bool(perturbed), reference is None, -differing, -genes["change"].std()
        found.append((rank, comparison))
    return [comparison for _, comparison in sorted(found, key=lambda each: each[0])]


def knockouts(
    model: Model,
    fits: Sequence[Forecaster],
    arm: Arm,
    samples: Samples | None,
    tried: list[int],
) -> Knockouts | None:
    """Knock out each of `tried`, as `perturb` does by default."""
    origins = Origins([arm])
    if samples is not None and (scores_cells(model) or model.dynamics.starts is None):
        origins = samples.earliest(model, arm).at_most(STARTS_PER_KNOCKOUT)
    elif scores_cells(model) or model.dynamics.starts is None:
        return None
    times = read_times(model, None)
    rows: list[dict[str, Any]] = []
    wanted = [Manipulation((Perturbation(regulator, "ko"),)) for regulator in tried]
    for block in screen(model, fits, origins, wanted, times) if wanted else ():
        bounded = with_intervals(block, usable_intervals(model))
        moving = clearly_moving(block, *bounded)[0]
        change, lower, upper = (model.scaling.spread * part[0] for part in bounded)
        parts = {"change": change, "lower": lower, "upper": upper}
        for column in np.flatnonzero(moving.any(axis=0)):
            genes = np.flatnonzero(moving[:, column])
            row: dict[str, Any] = {"regulator": tried[block.numbers[column]], "clear": len(genes)}
            genes = genes[np.argsort(-np.abs(change[genes, column]), kind="stable")]
            ranks = pd.Series(genes).groupby(change[genes, column] > 0).cumcount()
            genes = genes[ranks < GENES_EACH_WAY]
            row |= {name: part[genes, column].tolist() for name, part in parts.items()}
            rows.append(row | {"genes": genes.tolist()})
    rows.sort(key=lambda row: -row["clear"])
    condition = arm_label(model, arm) if len(model.arms) > 1 else ""
    return (
        Knockouts(condition, first_time(model) + float(times[0]), len(tried), rows)
        if rows
        else None
    )


def _room(model: Model, fewest: int, most: int) -> int:
    return min(max(SCREENED_VALUES // len(model.genes), fewest), most)


def _positions(model: Model, names: pd.Series) -> np.ndarray:
    return pd.Index(model.names).get_indexer(pd.Index(names))
