"""`perturb`: knock out or over-express regulators, one by one, in pairs or as a screen."""

import hashlib
import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import torch

from phoenix_cli.analysis.fits import Origins, forecasters, usable_intervals
from phoenix_cli.analysis.manipulations import Manipulation, Mechanism
from phoenix_cli.analysis.screen import Changes, clearly_moving, screen, with_intervals
from phoenix_cli.analysis.shards import label_shard, rank, shard_of
from phoenix_cli.analysis.toward import progress_towards
from phoenix_cli.api import fates, scenario
from phoenix_cli.api.arms import Inputs, arm_label, choose_arm
from phoenix_cli.api.goals import is_group, read_goal
from phoenix_cli.api.metrics import OTHER_FACTORS, caveat, warn_if_unsupported
from phoenix_cli.api.model_inputs import load_starts, load_states
from phoenix_cli.core.device import choose_device
from phoenix_cli.data.experiment import Mode, Perturbation
from phoenix_cli.data.options import GeneList, MatrixOptions, Source
from phoenix_cli.data.wording import count, examples
from phoenix_cli.design.arms import Arm
from phoenix_cli.errors import InputError
from phoenix_cli.io.gene_reader import names_a_file
from phoenix_cli.io.model_file import fingerprint, load_model
from phoenix_cli.model import Model
from phoenix_cli.progress import Progress, no_progress

logger = logging.getLogger(__name__)

Kind = Literal["changes", "toward", "groups"]

MODES: tuple[Mode, ...] = ("ko", "oe")
MOST_AVERAGED = 200
LEAST_PROGRESS = 0.02


@dataclass(frozen=True, kw_only=True)
class Request:
    """The command's options."""

    genes: GeneList | None = None
    mode: Mode | None = None
    condition: str | None = None
    inputs: Inputs | None = None
    times: scenario.Times | None = None
    initial: Source | None = None
    all_genes: bool = False
    toward: Source | None = None
    groups: str | None = None
    terminal: fates.Groups | None = None
    shard: tuple[int, int] | None = None
    options: MatrixOptions = field(default_factory=MatrixOptions)

    def __post_init__(self) -> None:
        if self.mode not in (None, *MODES):
            raise InputError(f"--mode is '{self.mode}'. Choose from {', '.join(MODES)}.")
        if self.all_genes + (self.toward is not None) + (self.groups is not None) > 1:
            raise InputError("--all, --toward and --groups each ask for another table. Give one.")
        if self.groups is not None and self.initial is None:
            raise InputError("--groups names a column of the cells. Give those with --initial.")


@dataclass(frozen=True)
class Screen:
    """`tables` may do the solving as it is read, and can be read once."""

    kind: Kind
    about: str
    caveat: str | None
    tables: Iterable[pa.Table]
    shifts: Callable[[], pd.DataFrame] | None = None  # of each given cell, for a figure


def perturb(
    model: Model | Path | str,
    genes: GeneList | None = None,
    *,
    mode: Mode | None = None,
    condition: str | None = None,
    inputs: Inputs | None = None,
    times: scenario.Times | None = None,
    initial: Source | None = None,
    all: bool = False,
    toward: Source | None = None,
    groups: str | None = None,
    terminal: fates.Groups | None = None,
    shard: tuple[int, int] | None = None,
    device: str = "auto",
    progress: Progress = no_progress,
    **options: Any,
) -> pd.DataFrame:
    """Predict the changes, on the fitted scale, from perturbing each of `genes` (`A`, or `A+B`).

    By default every regulator is knocked out, and the genes that clearly move are listed; `all`
    lists every gene. `toward` ranks the perturbations instead, and `groups` gives cells' fates,
    which end in the `terminal` groups if those are named. `options` are fields of `MatrixOptions`.
    """
    request = Request(
        genes=genes,
        mode=mode,
        condition=condition,
        inputs=options.pop("input", inputs),
        times=times,
        initial=initial,
        all_genes=all,
        toward=toward,
        groups=groups,
        terminal=terminal,
        shard=shard,
        options=MatrixOptions(**options),
    )
    tables = plan_screen(load_model(model), request, device, progress).tables
    return pa.concat_tables(tables).to_pandas()


def plan_screen(
    model: Model, request: Request, device: str, progress: Progress = no_progress
) -> Screen:
    arm = choose_arm(model, request.condition, request.inputs)
    of_fates = request.groups is not None or (
        request.initial is not None and is_group(model, request.toward)
    )
    if request.terminal is not None and not of_fates:
        raise InputError(fates.TERMINAL_NEEDS_GROUPS)
    times, every = scenario.read_times(model, request.times), _manipulations(model, request)
    if request.genes is not None and not of_fates:  # any gene may mark a fate
        scenario.check_regulators(model, every)
    if len(times) > 1 and (request.toward is not None or request.groups is not None):
        raise InputError("--toward and --groups judge one time. Give --times a single one.")
    mine = [every[number] for number in shard_of(len(every), request.shard)]
    job = _Job(model, request, arm, mine, times, choose_device(device), progress)
    warn_if_unsupported(model, "perturbations")
    scenario.note_manipulations(model, mine)
    result = _fates(job) if of_fates else _expression(job)
    if request.shard is None:
        return result
    asked = repr(arm), _names(model, every).to_csv(), times, request.all_genes, request.groups
    run = fingerprint(
        [model, *asked, request.terminal, _digest(request.initial), _digest(request.toward)]
    )
    whole = pa.concat_tables(result.tables).to_pandas()
    return replace(result, tables=[_arrow(label_shard(whole, *request.shard, run))])


@dataclass(frozen=True)
class _Job:
    model: Model
    request: Request
    arm: Arm
    manipulations: list[Manipulation]
    times: np.ndarray
    device: torch.device
    progress: Progress

    def result(self, kind: Kind, tables: Iterable[pa.Table], goal: str | None = None) -> Screen:
        about = arm_label(self.model, self.arm) if len(self.model.arms) > 1 else ""
        about = about if goal is None else f"{about} towards {goal}".strip()
        return Screen(kind, about, caveat(self.model, "perturbations"), tables)


def _expression(job: _Job) -> Screen:
    model, request, times = job.model, job.request, job.times
    intervals, origins = usable_intervals(model), _origins(model, job.arm, request)
    members = request.toward is not None or intervals is None or intervals.members_for_change > 0
    fits = forecasters(model, job.device, members)
    names = _names(model, job.manipulations)
    scenario.note_extrapolation(model, fits[0], origins, times)
    changes = screen(model, fits, origins, job.manipulations, times, progress=job.progress)
    if request.toward is not None:
        goal = read_goal(model, request.toward, request.options, fits, origins, times)
        scores = pd.concat(progress_towards(each, goal, intervals) for each in changes)
        if request.shard is None and scores["progress"].max() < LEAST_PROGRESS:
            logger.warning("None of these perturbations comes noticeably closer to the goal.")
        return job.result("toward", [_ranked(names, scores)], goal.name)
    result = job.result("changes", _change_tables(model, changes, names, times, request.all_genes))
    if model.dynamics.field.landscape is None or request.initial is None or len(names) > 1:
        return result
    intervention = Mechanism(model).intervention(job.manipulations[0], job.arm)
    one = job.arm, intervention, request.initial, request.options, job.device
    about = f"{result.about} {names['regulator'][0]}:{names['mode'][0]}".strip()
    return replace(result, about=about, shifts=partial(fates.shift_table, model, *one))


def _fates(job: _Job) -> Screen:
    """By default the cells are followed to the end of the fitted course, whenever they start."""
    model, request, names = job.model, job.request, _names(job.model, job.manipulations)
    column, _, goal = (part.strip() for part in str(request.toward).partition("="))
    duration = None if request.times is None else float(job.times[-1])
    cells = load_starts(request.initial, model, request.options)
    found = fates.map_fates(
        model, cells, request.groups or column, job.arm, request.terminal, duration, job.device
    )
    if request.genes is None and model.prior is not None:
        logger.info("%s", OTHER_FACTORS)
    if request.groups is None:
        scores = fates.group_progress(found, goal, job.manipulations, job.progress)
        return job.result("toward", [_ranked(names, scores)], request.toward)
    shares = fates.group_shares(found, job.manipulations, job.progress)
    named = names.iloc[shares["regulator"]].set_axis(shares.index)
    added = {name: shares.pop(name) for name in ("mrna_specificity", "measured")}
    return job.result("groups", [_arrow(shares.assign(**named, **added))])


def _ranked(names: pd.DataFrame, scores: pd.DataFrame) -> pa.Table:
    parts = [names.iloc[:, :2], scores.set_axis(names.index), names.iloc[:, 2:]]
    return _arrow(rank(pd.concat(parts, axis="columns")))


def _digest(source: Source | None) -> str:
    """Stand for an input's content, wherever each job keeps its copy."""
    if isinstance(source, str | Path) and names_a_file(source) and Path(source).is_file():
        with Path(source).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    return source.to_csv() if isinstance(source, pd.DataFrame | pd.Series) else repr(source)


def _origins(model: Model, arm: Arm, request: Request) -> Origins:
    if request.initial is None:
        return scenario.fitted_start(model, arm)
    states = load_states(request.initial, model, request.options, MOST_AVERAGED)
    return scenario.given_starts(model, arm, states)


def _manipulations(model: Model, request: Request) -> list[Manipulation]:
    modes = [request.mode] if request.mode else MODES[: 1 + (request.toward is not None)]
    found: list[tuple[Perturbation, ...]] = []
    for mode in modes:
        if request.genes is None:
            found += [(Perturbation(position, mode),) for position in model.regulators.tolist()]
        else:
            found += scenario.read_perturbations(model, request.genes, mode)
    return [Manipulation(each) for each in dict.fromkeys(found)]


def _names(model: Model, manipulations: list[Manipulation]) -> pd.DataFrame:
    """Return `regulator`, `mode` and, if the model knows other names, `regulator_name`."""
    rows = [(scenario.manipulation_label(model, each), each.mode) for each in manipulations]
    table = pd.DataFrame(rows, columns=["regulator", "mode"])
    readable, names = model.preparation.readable_names, model.names
    if readable:
        table["regulator_name"] = [
            "+".join(readable.get(name, name) for name in own)
            for own in ([names[p.regulator] for p in each.perturbations] for each in manipulations)
        ]
    return table


def _change_tables(
    model: Model, blocks: Iterable[Changes], names: pd.DataFrame, times: np.ndarray, all_genes: bool
) -> Iterator[pa.Table]:
    regulators, genes = _arrow(names), scenario.gene_columns(model)
    labels, silent = scenario.time_column(times), np.ones(len(names), bool)
    for block in blocks:
        found = with_intervals(block, usable_intervals(model))
        listed = np.ones(found[0].shape, bool) if all_genes else clearly_moving(block, *found)
        change, lower, upper, listed = (part.transpose(2, 0, 1) for part in (*found, listed))
        column, time, gene = np.nonzero(listed)
        if not all_genes:
            order = np.lexsort((-np.abs(change[column, time, gene]), time, column))
            column, time, gene = column[order], time[order], gene[order]
        silent[block.numbers[column]] = False
        own = regulators.take(block.numbers[column])
        values = {
            name: pa.array(part[column, time, gene] * model.scaling.spread, from_pandas=True)
            for name, part in {"change": change, "lower": lower, "upper": upper}.items()
        }
        leading = {"regulator": own["regulator"], "time": labels.take(time), "gene": None}
        others = {name: own[name] for name in own.column_names}
        yield pa.table(leading | values | others | {n: c.take(gene) for n, c in genes.items()})
    if silent.any():
        logger.info(
            "No gene clearly moves for %s (%s). --all lists every change.",
            count(int(silent.sum()), "perturbation"),
            examples(names["regulator"][silent]),
        )


def _arrow(table: pd.DataFrame) -> pa.Table:
    return pa.Table.from_pandas(table, preserve_index=False)
