"""`perturb`: knock out or over-express regulators, one by one, in pairs or as a screen."""

import hashlib
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import torch

from phoenix_cli.api.model_inputs import (
    load_gene_changes,
    load_starts,
    load_states,
    read_perturbations,
    read_times,
)
from phoenix_cli.arms.choice import arm_label, choose_arm, find_arm
from phoenix_cli.arms.names import arm_labels
from phoenix_cli.errors import InputError
from phoenix_cli.experiment.arms import Arm
from phoenix_cli.experiment.table import Perturbation
from phoenix_cli.fates.fate_map import TERMINAL_NEEDS_GROUPS, map_fates
from phoenix_cli.fates.fate_screen import group_progress, group_shares
from phoenix_cli.fates.velocity import arrow_table
from phoenix_cli.io.gene_reader import names_a_file
from phoenix_cli.io.model_file import ModelSource, fingerprint, load_model
from phoenix_cli.model import Model
from phoenix_cli.ode.forecaster import Forecaster
from phoenix_cli.options.commands import PerturbOptions
from phoenix_cli.options.declaration import GeneList, Source, with_keywords
from phoenix_cli.options.input_files import MatrixOptions, Mode
from phoenix_cli.perturbation.manipulations import (
    Manipulation,
    Mechanism,
    check_regulators,
    note_manipulations,
)
from phoenix_cli.perturbation.origins import (
    Origins,
    fitted_start,
    forecasters,
    given_starts,
    note_extrapolation,
    usable_intervals,
)
from phoenix_cli.perturbation.screen import (
    Goal,
    change_tables,
    manipulation_table,
    progress_towards,
    screen,
)
from phoenix_cli.progress import Progress, no_progress
from phoenix_cli.report.answers import OTHER_FACTORS, warn_if_unsupported
from phoenix_cli.result_columns import to_arrow
from phoenix_cli.shards import label_shard, rank, shard_of
from phoenix_cli.tensors.device import choose_device

logger = logging.getLogger(__name__)

TableKind = Literal["changes", "toward", "groups"]

_MODES: tuple[Mode, ...] = ("ko", "oe")
MOST_AVERAGED = 200
LEAST_PROGRESS = 0.02
NO_DISTANCE = 1e-3  # in x


@dataclass(frozen=True)
class Screen:
    """`tables` may do the solving as it is read, and can be read once."""

    kind: TableKind
    about: str
    tables: Iterable[pa.Table]
    shifts: Callable[[], pd.DataFrame] | None = None  # of each given cell, for a figure


@with_keywords(PerturbOptions)
def perturb(
    model: ModelSource,
    genes: GeneList | None = None,
    *,
    progress: Progress = no_progress,
    **keywords: Any,
) -> pd.DataFrame:
    """Predict the changes, on the fitted scale, from perturbing each of `genes` (`A`, or `A+B`).

    By default every regulator is knocked out, and the genes that clearly move are listed; `all`
    lists every gene. `toward` ranks the perturbations instead, and `groups` gives cells' fates,
    which end in the `terminal` groups if those are named.
    """
    screened = plan_screen(load_model(model), PerturbOptions.of(keywords, genes=genes), progress)
    return pa.concat_tables(screened.tables).to_pandas()


def plan_screen(model: Model, options: PerturbOptions, progress: Progress = no_progress) -> Screen:
    arm = choose_arm(model, options.condition, options.inputs)
    of_fates = options.groups is not None or (
        options.initial is not None and is_group(model, options.toward)
    )
    if options.terminal is not None and not of_fates:
        raise InputError(TERMINAL_NEEDS_GROUPS)
    times, every = read_times(model, options.times), _manipulations(model, options)
    if options.genes is not None and not of_fates:  # any gene may mark a fate
        check_regulators(model, every)
    if len(times) > 1 and (options.toward is not None or options.groups is not None):
        raise InputError("--toward and --groups judge one time. Give --times a single one.")
    mine = [every[number] for number in shard_of(len(every), options.shard)]
    job = _Job(model, options, arm, mine, times, choose_device(options.device), progress)
    warn_if_unsupported(model, "perturbations")
    note_manipulations(model, mine)
    result = _fates(job) if of_fates else _expression(job)
    if options.shard is None:
        return result
    asked = repr(arm), manipulation_table(model, every).to_csv(), times, options.all, options.groups
    run = fingerprint(
        [model, *asked, options.terminal, _digest(options.initial), _digest(options.toward)]
    )
    whole = pa.concat_tables(result.tables).to_pandas()
    return replace(result, tables=[to_arrow(label_shard(whole, *options.shard, run))])


@dataclass(frozen=True)
class _Job:
    model: Model
    options: PerturbOptions
    arm: Arm
    manipulations: list[Manipulation]
    times: np.ndarray
    device: torch.device
    progress: Progress

    def result(
        self, kind: TableKind, tables: Iterable[pa.Table], goal: str | None = None
    ) -> Screen:
        about = arm_label(self.model, self.arm) if len(self.model.arms) > 1 else ""
        about = about if goal is None else f"{about} towards {goal}".strip()
        return Screen(kind, about, tables)


def _expression(job: _Job) -> Screen:
    model, options, times = job.model, job.options, job.times
    intervals, origins = usable_intervals(model), _origins(model, job.arm, options)
    members = options.toward is not None or intervals is None or intervals.members_for_change > 0
    fits = forecasters(model, job.device, members)
    names = manipulation_table(model, job.manipulations)
    note_extrapolation(model, fits[0], origins, times)
    changes = screen(model, fits, origins, job.manipulations, times, progress=job.progress)
    if options.toward is not None:
        goal = read_goal(model, options.toward, options, fits, origins, times)
        scores = pd.concat(progress_towards(each, goal, intervals) for each in changes)
        if options.shard is None and scores["progress"].max() < LEAST_PROGRESS:
            logger.warning("None of these perturbations comes noticeably closer to the goal.")
        return job.result("toward", [_ranked(names, scores)], goal.name)
    result = job.result("changes", change_tables(model, changes, names, times, options.all))
    if model.dynamics.field.landscape is None or options.initial is None or len(names) > 1:
        return result
    intervention = Mechanism(model).intervention(job.manipulations[0], job.arm)

    def shifts() -> pd.DataFrame:
        cells = load_starts(options.initial, model, options)
        return arrow_table(model, cells, job.arm, job.device, intervention=intervention)

    about = f"{result.about} {names['regulator'][0]}:{names['mode'][0]}".strip()
    return replace(result, about=about, shifts=shifts)


def _fates(job: _Job) -> Screen:
    """By default the cells are followed to the end of the fitted course, whenever they start."""
    model, options, names = job.model, job.options, manipulation_table(job.model, job.manipulations)
    column, _, goal = (part.strip() for part in str(options.toward).partition("="))
    duration = None if options.times is None else float(job.times[-1])
    cells = load_starts(options.initial, model, options)
    found = map_fates(
        model, cells, options.groups or column, job.arm, options.terminal, duration, job.device
    )
    if options.genes is None and model.prior is not None:
        logger.info("%s", OTHER_FACTORS)
    if options.groups is None:
        scores = group_progress(found, goal, job.manipulations, job.progress)
        return job.result("toward", [_ranked(names, scores)], options.toward)
    shares = group_shares(found, job.manipulations, job.progress)
    named = names.iloc[shares["regulator"]].set_axis(shares.index)
    added = {name: shares.pop(name) for name in ("mrna_specificity", "measured")}
    return job.result("groups", [to_arrow(shares.assign(**named, **added))])


def _ranked(names: pd.DataFrame, scores: pd.DataFrame) -> pa.Table:
    parts = [names.iloc[:, :2], scores.set_axis(names.index), names.iloc[:, 2:]]
    return to_arrow(rank(pd.concat(parts, axis="columns")))


def _digest(source: Source | None) -> str:
    """Stand for an input's content, wherever each job keeps its copy."""
    if isinstance(source, str | Path) and names_a_file(source) and Path(source).is_file():
        with Path(source).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    return source.to_csv() if isinstance(source, pd.DataFrame | pd.Series) else repr(source)


def _origins(model: Model, arm: Arm, options: PerturbOptions) -> Origins:
    if options.initial is None:
        return fitted_start(model, arm)
    states = load_states(options.initial, model, options, MOST_AVERAGED)
    return given_starts(model, arm, states)


def _manipulations(model: Model, options: PerturbOptions) -> list[Manipulation]:
    modes = [options.mode] if options.mode else _MODES[: 1 + (options.toward is not None)]
    found: list[tuple[Perturbation, ...]] = []
    for mode in modes:
        if options.genes is None:
            found += [(Perturbation(position, mode),) for position in model.regulators.tolist()]
        else:
            found += read_perturbations(model, options.genes, mode)
    return [Manipulation(each) for each in dict.fromkeys(found)]


def read_goal(
    model: Model,
    toward: Source,
    options: MatrixOptions,
    fits: Sequence[Forecaster],
    origins: Origins,
    times: np.ndarray,
) -> Goal:
    """The goal is an arm at the same time, or a table of changes on the fitted scale."""
    if (arm := _arm(model, toward)) is None:
        source = pd.Series(toward, name="change") if isinstance(toward, Mapping) else toward
        name, changes = load_gene_changes(source, model, options)
        goal = Goal(name, changes[None] / model.scaling.spread)
    else:
        goal = Goal.of_arm(model, arm, fits, origins, times)
    if not np.nanmax(np.abs(goal.changes[0])) > NO_DISTANCE:
        raise InputError(f"--toward {goal.name} asks for no change. Give another goal.")
    return goal


def is_group(model: Model, toward: Source) -> bool:
    """Whether the goal is COLUMN=VALUE, and so no arm, dose or file."""
    if not isinstance(toward, str) or "=" not in toward or _is_arm(model, toward):
        return False
    inputs = {name.casefold() for name in model.preparation.inputs}
    return not names_a_file(toward) and toward.partition("=")[0].strip().casefold() not in inputs


def _is_arm(model: Model, toward: str) -> bool:
    names = (*arm_labels(model), *model.conditions)
    return toward.strip().casefold() in {name.casefold() for name in names}


def _arm(model: Model, toward: Source) -> Arm | None:
    if not isinstance(toward, str):
        return None
    if not _is_arm(model, toward):
        if names_a_file(toward):
            return None
        if is_group(model, toward) and not model.preparation.inputs:
            raise InputError(
                f"--toward {toward} names a group of cells. Give those with --initial."
            )
        if "=" in toward:
            return choose_arm(model, inputs=toward)
    if model.dynamics.starts is None:
        raise InputError("This model holds no fitted arms. Give --toward a table of gene changes.")
    return model.arms[find_arm(model, toward, "--toward")]
