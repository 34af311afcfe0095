"""Folds for cross-validation: whole replicates, perturbations or doses, or blocks of time."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from phoenix_cli.constants import FEWEST_PERTURBATIONS, FOLDS, HORIZON
from phoenix_cli.errors import InputError
from phoenix_cli.experiment.arms import Grouping, interior_doses, number_rows
from phoenix_cli.experiment.table import Experiment
from phoenix_cli.wording import count

FEWEST_FOLDED_TIMES = FOLDS + 1
NEVER = -1
LeftOut = Literal["replicates", "cells", "times", "perturbations"]  # "cells": in format 2


@dataclass(frozen=True)
class Folds:
    fold: np.ndarray  # per sample, from 0; NEVER for one that every fit needs
    count: int
    leave_out: LeftOut
    unseen: np.ndarray  # per sample: its whole perturbation is held out with it


def assign_folds(experiment: Experiment, grouping: Grouping, asked: int) -> Folds:
    """The experiment's order follows from its values, so no label can change the folds."""
    kinds = experiment.perturbation
    enough = len(set(kinds[grouping.perturbed])) >= FEWEST_PERTURBATIONS
    unseen = grouping.perturbed & (enough and not grouping.perturbed.all())
    turns = _replicate_turns(experiment, grouping, ~unseen)
    # Neighbouring doses get turns in a row, and so are never held out together.
    for turn, arm in enumerate(held_out_doses(grouping)):
        turns[grouping.arm == arm] = turn
    available = len(set(turns[turns != NEVER]))
    leave_out: LeftOut = "replicates"
    scarce = 2 * np.sum(turns[~unseen] != NEVER) < np.sum(~unseen) or available < 2
    if (scarce or experiment.shares) and not grouping.end_points:
        turns, leave_out = _time_turns(grouping, asked or FOLDS), "times"
        available = len(set(turns[turns != NEVER]))
    available = max(available, len(set(kinds[unseen])))
    if asked > available:
        have = count(available, "replicate")
        if leave_out == "times":
            have = count(available, "block") + " of time"
        raise InputError(
            f"--members {asked} needs a replicate, a trajectory or a block of time for each member "
            f"to leave out, but the data has {have}. Use fewer members, or leave the option out."
        )
    folds = asked or (min(FOLDS, available) if available > 1 else 0)
    _, first, numbers = np.unique(kinds[unseen], return_index=True, return_inverse=True)
    turns[unseen] = np.argsort(np.argsort(first))[numbers]
    if (turns[~unseen] == NEVER).all() and unseen.any():
        leave_out = "perturbations"
    fold = np.where((turns == NEVER) | (not folds), NEVER, turns % max(folds, 1))
    return Folds(fold, folds, leave_out, unseen)


def held_out_doses(grouping: Grouping) -> dict[int, tuple[int, int]]:
    """Return the arms that are held out whole, each with the arms of its neighbouring doses."""
    return interior_doses(grouping.arms, grouping.own_effect) if grouping.end_points else {}


def _replicate_turns(experiment: Experiment, grouping: Grouping, among: np.ndarray) -> np.ndarray:
    """Number the cultures within each arm, and unpaired samples within each arm and time."""
    roots, turns = grouping.roots, np.full(len(among), NEVER)
    peers = number_rows(grouping.followed, grouping.groups)[roots]
    for number in np.unique(peers[among]):
        members = among & (peers == number)
        cultures, ranks = np.unique(roots[members], return_inverse=True)
        if len(cultures) > 1:
            turns[members] = ranks
    labelled = experiment.replicate[turns != NEVER]
    if len(set(labelled)) > 1 and (labelled >= 0).all():
        by_label = np.unique(labelled, return_inverse=True)[1]
        # A label is followed only if every group keeps a sample when it is held out.
        pairs = np.unique(np.column_stack([peers[turns != NEVER], by_label]), axis=0)
        if (np.unique(pairs[:, 0], return_counts=True)[1] > 1).all():
            turns[turns != NEVER] = by_label
    return turns


def _time_turns(grouping: Grouping, folds: int) -> np.ndarray:
    """Number short blocks of time. The first time is kept, since it is never forecast."""
    times, ranks = np.unique(grouping.times, return_inverse=True)
    if len(times) < FEWEST_FOLDED_TIMES:
        return np.full(len(ranks), NEVER)
    length = int(np.clip(((len(times) - 1) / folds) ** 0.5, 1, HORIZON))
    return np.where(ranks > 0, (ranks - 1) // length, NEVER)
