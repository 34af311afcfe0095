"""The changes that many manipulations make, solved in batches, and their progress to a goal."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from phoenix_cli.arms.choice import arm_label
from phoenix_cli.arms.names import perturbation_label
from phoenix_cli.experiment.arms import Arm
from phoenix_cli.model import Model
from phoenix_cli.ode.forecaster import Forecaster
from phoenix_cli.ode.solver import Solver
from phoenix_cli.perturbation.forecast import manipulation_squares
from phoenix_cli.perturbation.manipulations import Manipulation, Mechanism, changes_from
from phoenix_cli.perturbation.origins import Origins, batches, usable_intervals
from phoenix_cli.progress import Progress, no_progress
from phoenix_cli.result_columns import gene_columns, time_column, to_arrow
from phoenix_cli.validation.intervals import Intervals
from phoenix_cli.wording import count, examples

logger = logging.getLogger(__name__)

CLEAR_WITHOUT_INTERVALS = 0.025  # in x: a tenth of the pooled standard deviation
# Most of the solver's error cancels in a change, so a large field can take longer steps. A small
# one can afford short ones, which make a result independent of its batch mates.
USUAL_TERMS, SLACK = 10_000, (0.1, 10)


@dataclass(frozen=True)
class Changes:
    """Of some manipulations, in x."""

    numbers: np.ndarray  # their places among all
    estimates: np.ndarray  # fits x times x genes x manipulations, averaged over the origins
    own: tuple[np.ndarray, np.ndarray]  # the genes whose value is set, and their columns
    squares: Callable[[], np.ndarray]  # what the manipulations add to the intervals


def screen(
    model: Model,
    fits: Sequence[Forecaster],
    origins: Origins,
    manipulations: Sequence[Manipulation],
    times: np.ndarray,
    *,
    absolute: bool = False,
    progress: Progress = no_progress,
) -> Iterator[Changes]:
    """`times` are in the user's unit. With `absolute`, the changes' sizes are averaged."""
    mechanism = Mechanism(model)
    starts = [origins.start(fit) for fit in fits]
    for numbers, runs in batches(len(manipulations), len(origins), fits[0]):
        chosen = [manipulations[number] for number in numbers]
        side_by_side = [Manipulation(), *chosen]
        totals = np.zeros((len(fits), len(times), len(model.genes), len(chosen)), np.float32)
        for total, fit, start in zip(totals, fits, starts, strict=True):
            for run in runs:
                repeated = start.take(run.repeat(len(side_by_side)))
                paths = mechanism.solve(fit, repeated, side_by_side * len(run), times, _solver(fit))
                paths = paths.reshape(len(times), len(model.genes), len(run), len(side_by_side))
                changes = changes_from(paths[..., :1], paths[..., 1:])
                total += (np.abs(changes) if absolute else changes).sum(axis=2)
        totals /= len(origins)
        progress("Perturbing", int(numbers[-1]) + 1, len(manipulations))
        squares = partial(manipulation_squares, model, origins.arms[0], chosen, times, totals[0])
        genes, columns, _ = mechanism.set_values(chosen)
        yield Changes(numbers, totals, (genes, columns), squares)


def _solver(fit: Forecaster) -> Solver:
    direct = fit.field.direct
    terms = 0 if direct is None else len(direct.gains.values)
    return Solver(slack=float(np.clip(terms / USUAL_TERMS, *SLACK)))


def with_intervals(changes: Changes, intervals: Intervals | None) -> tuple[np.ndarray, ...]:
    """Return the whole fit's changes and their intervals' ends, which are NaN without intervals."""
    change = changes.estimates[0]
    if intervals is None:
        return change, np.full_like(change, np.nan), np.full_like(change, np.nan)
    width = np.sqrt(intervals.of_changes(changes.estimates) + changes.squares(), dtype=np.float32)
    return change, change - width, change + width


def clearly_moving(
    changes: Changes, change: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> np.ndarray:
    """Mark the changes beyond half their interval's reach, except the perturbed genes' own.

    A new measurement then has the predicted sign five times in six.
    """
    clear = np.abs(change) > np.nan_to_num((upper - lower) / 4, nan=CLEAR_WITHOUT_INTERVALS)
    clear[:, *changes.own] = False
    return clear


def manipulation_table(model: Model, manipulations: list[Manipulation]) -> pd.DataFrame:
    """Return `regulator`, `mode` and, if the model knows other names, `regulator_name`."""
    rows = []
    readable = model.preparation.readable_names
    for each in manipulations:
        names = [model.names[part.regulator] for part in each.perturbations]
        mixed = "+" in each.mode  # modes are named only where they differ
        label = perturbation_label(model, each.perturbations) if mixed else "+".join(names)
        rows.append((label, each.mode, "+".join(readable.get(name, name) for name in names)))
    table = pd.DataFrame(rows, columns=["regulator", "mode", "regulator_name"])
    return table if readable else table.drop(columns="regulator_name")


def change_tables(
    model: Model, blocks: Iterable[Changes], names: pd.DataFrame, times: np.ndarray, all_genes: bool
) -> Iterator[pa.Table]:
    regulators, genes = to_arrow(names), gene_columns(model)
    labels, silent = time_column(times), np.ones(len(names), bool)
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
        named = {name: each.take(gene) for name, each in genes.items()}
        leading = {"regulator": own["regulator"], "time": labels.take(time), "gene": named["gene"]}
        yield pa.table(leading | values | {name: own[name] for name in own.column_names} | named)
    if silent.any():
        logger.info(
            "No gene clearly moves for %s (%s). --all lists every change.",
            count(int(silent.sum()), "perturbation"),
            examples(names["regulator"][silent]),
        )


@dataclass(frozen=True)
class Goal:
    name: str
    changes: np.ndarray  # in x: (every fit, or one row for all) x genes; NaN where any will do

    @classmethod
    def of_arm(
        cls, model: Model, arm: Arm, fits: Sequence[Forecaster], origins: Origins, times: np.ndarray
    ) -> "Goal":
        """Where the arm is at that time, less where the origins would be."""
        grid = times / model.scaling.time_unit

        def means(starts: Origins) -> np.ndarray:
            paths = (fit.follow(starts.start(fit), grid).expression[0] for fit in fits)
            return np.stack([path.mean(1).cpu().numpy() for path in paths])

        return cls(arm_label(model, arm), means(Origins([arm])) - means(origins))


def progress_towards(changes: Changes, goal: Goal, intervals: Intervals | None) -> pd.DataFrame:
    """Progress is the share of the squared distance to the goal that is removed.

    How deep a perturbation goes is the least certain part of it, and a laboratory can choose it.
    One that would overshoot is therefore taken at the `strength` that comes closest. One that leads
    away gets minus its progress towards the opposite goal.
    """
    counted = ~np.isnan(goal.changes[:, :, None])
    wanted = np.nan_to_num(goal.changes[:, :, None])
    moved = changes.estimates[:, 0] * counted
    # A perturbed gene's own mRNA may or may not follow, so it counts as far as the goal has it.
    genes, columns = changes.own
    own = moved[:, genes, columns]
    moved[:, genes, columns] = wanted[:, genes, 0].clip(own.clip(max=0), own.clip(min=0))
    distance = np.square(wanted).sum(axis=1, dtype=np.float64).clip(1e-30)
    along = (moved * wanted).sum(axis=1, dtype=np.float64) / distance
    size = (np.square(moved).sum(axis=1, dtype=np.float64) / distance).clip(1e-30)
    strengths = np.minimum(np.abs(along) / size, 1)
    estimates = strengths * (2 * along - np.sign(along) * strengths * size)
    width = np.nan if intervals is None else intervals.of_summaries(estimates)
    progress = estimates[0]
    ends = {"lower": np.maximum(progress - width, -1), "upper": np.minimum(progress + width, 1)}
    return pd.DataFrame({"progress": progress, **ends, "strength": strengths[0]}, dtype=np.float32)
