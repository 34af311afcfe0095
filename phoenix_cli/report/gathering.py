"""Gather what the page shows, from the analyses that the other commands run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch

from phoenix_cli.arms.choice import arm_label, plain_arms
from phoenix_cli.dataset.alignment import AlignedData, AnnotatedCells
from phoenix_cli.experiment.arms import Arm
from phoenix_cli.experiment.table import Perturbation
from phoenix_cli.fates.fate_map import FateMap, FateQuestion
from phoenix_cli.fates.fate_screen import FateScreen
from phoenix_cli.fates.velocity import arrow_table, likely_groups
from phoenix_cli.model import Model
from phoenix_cli.network import default_top, edge_tables
from phoenix_cli.ode.forecaster import Forecaster
from phoenix_cli.perturbation.manipulations import Manipulation
from phoenix_cli.perturbation.origins import Origins, forecasters, usable_intervals
from phoenix_cli.perturbation.screen import clearly_moving, screen, with_intervals
from phoenix_cli.report import time_courses
from phoenix_cli.report.answers import verdict_replies
from phoenix_cli.report.comparisons import Comparison, gather_comparisons
from phoenix_cli.report.figures import Labels
from phoenix_cli.report.selection import hubs
from phoenix_cli.report.time_courses import DrawnSamples, ExpressionCourses

FEWEST_KNOCKOUTS, MOST_KNOCKOUTS = 30, 250
SCREENED_VALUES = 2_000_000  # knock-outs x genes
GENES_EACH_WAY = 12
STARTS_PER_KNOCKOUT = 8
FEWEST_FOLLOWED, MOST_FOLLOWED = 8, 24
FOLLOWED_VALUES = 12_000  # knock-outs x genes; each is followed in hundreds of cells


@dataclass(frozen=True)
class Findings:
    """Genes are positions in `Model.names`, and times are in the user's unit."""

    courses: ExpressionCourses
    edges: pd.DataFrame  # source, target, weight, score, in_prior, probability; best first
    comparisons: list[Comparison]
    knockouts: dict[str, Any] | None  # as the page's scripts take them
    knockouts_tried: int
    flow: pd.DataFrame | None  # as the figures "flow" and "groups" take them
    fates: pd.DataFrame | None
    requested: list[int]


def gather_findings(
    model: Model,
    data: AlignedData | None,
    cells: AnnotatedCells | None,
    requested: list[int],
    device: torch.device,
) -> Findings:
    """`cells` are those of `data` with their annotations, if the model followed cells."""
    samples = None if data is None else DrawnSamples.of(model, data)
    intervals = usable_intervals(model)
    fits = forecasters(model, device, intervals is not None and intervals.members_for_change > 0)
    courses, edges = time_courses.gather_courses(model, fits[0], samples), _edges(model)
    arm = _liveliest_arm(model, courses)
    # On a genome, a screen of all regulators takes as long as the fit.
    room = _room(model, SCREENED_VALUES, FEWEST_KNOCKOUTS, MOST_KNOCKOUTS)
    tried = [] if verdict_replies(model)["network"] == "no" else hubs(edges, room)
    flow = fates = None
    if data is not None and cells is not None:
        arms = time_courses.arms_of(model, data.experiment, arm)
        flow = arrow_table(model, cells, arms, device)
        fates = _knockout_fates(model, cells, arms, arm, device)
    comparisons = gather_comparisons(model)
    knockouts = _knockouts(model, fits, arm, samples, tried) if tried else None
    return Findings(courses, edges, comparisons, knockouts, len(tried), flow, fates, requested)


def _edges(model: Model) -> pd.DataFrame:
    """Return what `extract-grn` writes by default, with positions for names."""
    table = pa.concat_tables(edge_tables(model, default_top(model))).to_pandas()
    return table.assign(**{end: _positions(model, table[end]) for end in ("source", "target")})


def _liveliest_arm(model: Model, courses: ExpressionCourses) -> Arm:
    """Return the unperturbed arm in which expression changes most."""
    names = time_courses.ordered_arms(model)

    def movement(arm: Arm) -> float:
        if names[arm] not in courses.tracks:
            return 0.0
        path = courses.fitted[:, courses.fit["track"] == courses.tracks.index(names[arm])]
        # End points have no start. The first track is the control, if there is one.
        start = (courses.fitted if model.preparation.end_points else path)[:, :1]
        return float(np.square(path - start).sum(axis=0).max(initial=0))

    return max(plain_arms(model), key=movement)


def _knockouts(
    model: Model,
    fits: Sequence[Forecaster],
    arm: Arm,
    samples: DrawnSamples | None,
    tried: list[int],
) -> dict[str, Any] | None:
    """Knock out each of `tried`, as `perturb` does by default. The strongest comes first."""
    origins = Origins([arm])
    if time_courses.starts_from_data(model):
        if samples is None:
            return None
        origins = samples.earliest(model, arm).at_most(STARTS_PER_KNOCKOUT)
    rows: list[dict[str, Any]] = []
    wanted = [Manipulation((Perturbation(regulator, "ko"),)) for regulator in tried]
    for block in screen(model, fits, origins, wanted, np.array([model.last_time])):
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
    where = f"in {arm_label(model, arm)} " if len(model.arms) > 1 else ""
    when = Labels.of(model).at(model.preparation.first_time + float(model.last_time))
    return {"about": f"{where}at {when}", "rows": rows} if rows else None


def _knockout_fates(
    model: Model, cells: AnnotatedCells, arms: list[Arm], arm: Arm, device: torch.device
) -> pd.DataFrame | None:
    """Fates need a column of groups. They are of measured regulators, named by their positions."""
    if (groups := likely_groups(cells.obs)) is None:
        return None
    fate_map = FateMap(model, cells, FateQuestion(groups, arm, arms=arms), device)
    fate_screen, room = FateScreen(fate_map), len(model.regulators)
    if fate_map.followers:
        room = _room(model, FOLLOWED_VALUES, FEWEST_FOLLOWED, MOST_FOLLOWED)
    if not (likeliest := fate_screen.likeliest(room)):
        return None
    fates = fate_screen.table(likeliest)
    positions = [likeliest[number].perturbations[0].regulator for number in fates["regulator"]]
    return fates.assign(regulator=positions)


def _room(model: Model, values: int, fewest: int, most: int) -> int:
    """How many results, each with a value for every gene, fit into `values`."""
    return min(max(values // len(model.genes), fewest), most)


def _positions(model: Model, names: pd.Series) -> np.ndarray:
    return pd.Index(model.names).get_indexer(pd.Index(names))
