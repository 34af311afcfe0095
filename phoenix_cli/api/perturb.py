"""`perturb`: knock out or over-express regulators, one by one, in pairs or as a screen."""

import hashlib
import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import pandas as pd
import pyarrow as pa

from phoenix_cli.api import model_inputs
from phoenix_cli.api.goals import goal_kind, read_goal
from phoenix_cli.arms.choice import arm_label, choose_arm
from phoenix_cli.errors import InputError
from phoenix_cli.experiment.table import Perturbation
from phoenix_cli.fates.fate_map import TERMINAL_NEEDS_GROUPS, map_fates
from phoenix_cli.fates.fate_screen import group_progress, group_shares
from phoenix_cli.fates.velocity import arrow_table
from phoenix_cli.io.gene_reader import names_a_file
from phoenix_cli.io.model_file import ModelSource, fingerprint, load_model
from phoenix_cli.model import Model
from phoenix_cli.options.commands import PerturbOptions
from phoenix_cli.options.declaration import GeneList, Source, with_keywords
from phoenix_cli.options.input_files import Mode
from phoenix_cli.perturbation import manipulations, origins, screen
from phoenix_cli.progress import Progress, no_progress
from phoenix_cli.report.answers import OTHER_FACTORS, warn_if_unsupported
from phoenix_cli.result_columns import to_arrow
from phoenix_cli.shards import label_shard, rank, shard_of
from phoenix_cli.tensors.device import choose_device

logger = logging.getLogger(__name__)

MOST_AVERAGED = 200  # of the given starts
LEAST_PROGRESS = 0.02  # as a share of the squared distance to the goal


@dataclass(frozen=True)
class Screen:
    """`tables` may do the solving as it is read, and can be read once."""

    kind: Literal["changes", "toward", "groups"]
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
    job = _Job(model, options, progress)
    result = job.fates() if job.of_fates else job.expression()
    if options.shard is None:
        return result
    whole = pa.concat_tables(result.tables).to_pandas()
    return replace(result, tables=[to_arrow(label_shard(whole, *options.shard, job.fingerprint()))])


class _Job:
    """The checked question. Of `every` manipulation, this shard does those in `mine`."""

    def __init__(self, model: Model, options: PerturbOptions, progress: Progress) -> None:
        self.model, self.options, self.progress = model, options, progress
        self.arm = choose_arm(model, options.condition, options.inputs)
        self.about = arm_label(model, self.arm) if len(model.arms) > 1 else ""
        toward_group = options.initial is not None and goal_kind(model, options.toward) == "group"
        self.of_fates = options.groups is not None or toward_group
        if options.terminal is not None and not self.of_fates:
            raise InputError(TERMINAL_NEEDS_GROUPS)
        self.times = model_inputs.read_times(model, options.times)
        self.every = _manipulations(model, options)
        if options.genes is not None and not self.of_fates:  # any gene may mark a fate
            manipulations.check_regulators(model, self.every)
        if len(self.times) > 1 and (options.toward is not None or options.groups is not None):
            raise InputError("--toward and --groups judge one time. Give --times a single one.")
        self.mine = [self.every[number] for number in shard_of(len(self.every), options.shard)]
        self.names = screen.manipulation_table(model, self.mine)
        self.device = choose_device(options.device)
        warn_if_unsupported(model, "perturbations")
        manipulations.note_manipulations(model, self.mine)

    def expression(self) -> Screen:
        model, options, times, names = self.model, self.options, self.times, self.names
        if options.initial is None:
            starts = origins.fitted_start(model, self.arm)
        else:
            states = model_inputs.load_states(options.initial, model, options, MOST_AVERAGED)
            starts = origins.given_starts(model, self.arm, states)
        intervals = origins.usable_intervals(model)
        needs_members = intervals is None or intervals.members_for_change > 0
        fits = origins.forecasters(model, self.device, needs_members or options.toward is not None)
        origins.note_extrapolation(model, fits[0], starts, times)
        changes = screen.screen(model, fits, starts, self.mine, times, progress=self.progress)
        if options.toward is not None:
            goal = read_goal(model, options, fits, starts, times)
            scores = pd.concat(screen.progress_towards(each, goal, intervals) for each in changes)
            if options.shard is None and scores["progress"].max() < LEAST_PROGRESS:
                logger.warning("None of these perturbations comes noticeably closer to the goal.")
            return self._ranked(scores, goal.name)
        tables = screen.change_tables(model, changes, names, times, options.all)
        if model.dynamics.field.landscape is None or options.initial is None or len(names) > 1:
            return Screen("changes", self.about, tables)
        about = f"{self.about} {names['regulator'][0]}:{names['mode'][0]}".strip()
        return Screen("changes", about, tables, self._shifts)

    def fates(self) -> Screen:
        """By default cells are followed to the end of the fitted course, whenever they start."""
        model, options = self.model, self.options
        column, _, goal = (part.strip() for part in str(options.toward).partition("="))
        column = options.groups or column
        duration = None if options.times is None else float(self.times[-1])
        cells = model_inputs.load_starts(options.initial, model, options)
        found = map_fates(model, cells, column, self.arm, options.terminal, duration, self.device)
        if options.genes is None and model.prior is not None:
            logger.info("%s", OTHER_FACTORS)
        if options.groups is None:
            scores = group_progress(found, goal, self.mine, self.progress)
            return self._ranked(scores, str(options.toward))
        shares = group_shares(found, self.mine, self.progress)
        named = self.names.iloc[shares["regulator"]].set_axis(shares.index)
        added = {name: shares.pop(name) for name in ("mrna_specificity", "measured")}
        return Screen("groups", self.about, [to_arrow(shares.assign(**named, **added))])

    def fingerprint(self) -> str:
        """What all shards of one screen have in common."""
        options, every = self.options, screen.manipulation_table(self.model, self.every).to_csv()
        asked = [repr(self.arm), every, self.times, options.all, options.groups, options.terminal]
        return fingerprint([self.model, *asked, _digest(options.initial), _digest(options.toward)])

    def _ranked(self, scores: pd.DataFrame, goal: str) -> Screen:
        parts = [self.names.iloc[:, :2], scores.set_axis(self.names.index), self.names.iloc[:, 2:]]
        table = to_arrow(rank(pd.concat(parts, axis="columns")))
        return Screen("toward", f"{self.about} towards {goal}".strip(), [table])

    def _shifts(self) -> pd.DataFrame:
        intervention = manipulations.Mechanism(self.model).intervention(self.mine[0], self.arm)
        cells = model_inputs.load_starts(self.options.initial, self.model, self.options)
        return arrow_table(self.model, cells, self.arm, self.device, intervention=intervention)


def _manipulations(model: Model, options: PerturbOptions) -> list[manipulations.Manipulation]:
    usual: list[Mode] = ["ko"] if options.toward is None else ["ko", "oe"]
    found: list[tuple[Perturbation, ...]] = []
    for mode in [options.mode] if options.mode else usual:
        if options.genes is None:
            found += [(Perturbation(position, mode),) for position in model.regulators.tolist()]
        else:
            found += model_inputs.read_perturbations(model, options.genes, mode)
    return [manipulations.Manipulation(each) for each in dict.fromkeys(found)]


def _digest(source: Source | None) -> str:
    """Stand for an input's content, wherever each job keeps its copy."""
    if isinstance(source, str | Path) and names_a_file(source) and Path(source).is_file():
        with Path(source).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    return source.to_csv() if isinstance(source, pd.DataFrame | pd.Series) else repr(source)
