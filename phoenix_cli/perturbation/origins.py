"""Where forecasts start, and the fits that solve them: that of all samples, and the fold models."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from phoenix_cli.dataset.alignment import States
from phoenix_cli.errors import InputError
from phoenix_cli.experiment.arms import Arm
from phoenix_cli.model import Model
from phoenix_cli.ode.forecaster import DISTANT, FEWEST_COLUMNS, Forecaster, Start
from phoenix_cli.perturbation.manipulations import Levels
from phoenix_cli.tensors.device import block_length
from phoenix_cli.validation.intervals import Intervals
from phoenix_cli.wording import count, examples

logger = logging.getLogger(__name__)

LIVE_TENSORS = 2  # a solver step keeps many tensors alive, so its batches are smaller than usual
RESTLESS = 0.01  # in x per unit of model time: what moves faster is no steady state
RANGE_MARGIN = 0.25  # in x: one pooled standard deviation


@dataclass(frozen=True)
class Origins:
    arms: Sequence[Arm]
    states: np.ndarray | None = None  # x, genes x origins; None for the arms' fitted starts

    def __len__(self) -> int:
        return len(self.arms)

    def take(self, columns: np.ndarray) -> "Origins":
        states = None if self.states is None else self.states[:, columns]
        return Origins([self.arms[column] for column in columns], states)

    def at_most(self, count: int, seed: int = 0) -> "Origins":
        return self.take(np.sort(np.random.default_rng(seed).permutation(len(self))[:count]))

    def start(self, forecaster: Forecaster) -> Start:
        if self.states is None:
            return forecaster.fitted(self.arms)
        states = torch.tensor(self.states, dtype=torch.float32, device=forecaster.device)
        return forecaster.read(states.contiguous(), self.arms)


def usable_intervals(model: Model) -> Intervals | None:
    """One job's part of an ensemble lacks the fold models that intervals are made of."""
    return model.intervals if model.complete else None


def forecasters(model: Model, device: torch.device, members: bool = True) -> list[Forecaster]:
    """The fit of all samples comes first. Fold models follow if intervals can be made of them."""
    if members and not model.complete:
        logger.warning("This is part of an ensemble. Merge all its members to get intervals.")
    others = model.members if members and usable_intervals(model) else []
    fits = [model.dynamics, *(member.dynamics for member in others)]
    return [Forecaster(each, model.arms, model.regulators, device) for each in fits]


def batches(
    variants: int, origins: int, forecaster: Forecaster
) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
    """Yield some variants at a time, and the runs of origins to solve them from.

    Each batch has room for its origins unchanged. They then take the very same solver steps, so
    the solver's error cancels, and a gene that a variant does not reach changes by exactly 0.
    """
    columns = batch_width(forecaster)
    length = min(variants, columns - 1)
    runs = np.array_split(np.arange(origins), -(-origins // (columns // (length + 1))))
    for first in range(0, variants, length):
        yield np.arange(first, min(first + length, variants)), runs


def batch_width(forecaster: Forecaster) -> int:
    direct = forecaster.field.direct
    products = 0 if direct is None else len(direct.powers.offsets)
    columns = block_length(LIVE_TENSORS * (forecaster.genes + products), forecaster.device)
    return FEWEST_COLUMNS * max(1, columns // FEWEST_COLUMNS)


def fitted_start(model: Model, arm: Arm) -> Origins:
    if model.dynamics.starts is None:
        raise InputError(
            "This model holds no fitted start. Give samples to start from with --initial, or fit "
            "it again."
        )
    if model.preparation.replication == "cells":
        logger.info(
            "The fitted start is one average cell, which takes one branch. For all of them, give "
            "cells with --initial."
        )
    return Origins([arm])


def given_starts(model: Model, arm: Arm, states: States) -> Origins:
    return Origins([arm] * len(states.samples), model.scaling.to_state(states.values))


def observed_range(model: Model) -> np.ndarray:
    """Return two rows: each gene's lowest and highest x in training."""
    scaling = model.scaling
    return scaling.to_state(np.column_stack([scaling.lowest, scaling.highest])).T


def note_extrapolation(
    model: Model, fit: Forecaster, origins: Origins, times: np.ndarray, held: Levels = ()
) -> None:
    last = model.time_span
    if origins.states is None and (first := model.preparation.first_time):
        logger.info("Times count from the experiment's first, which is %g in its sheet.", first)
    if origins.states is not None and model.preparation.end_points:
        logger.warning("This model was fitted on end points, so a start hardly affects the result.")
    steady = times / model.scaling.time_unit > DISTANT
    if late := [time for time in times[np.isfinite(times)] if time > last * 1.001]:
        logger.warning(
            "Time %g is beyond the longest training series (%g), so the forecast extrapolates.",
            late[-1],
            last,
        )
    elif steady.any() and not model.dynamics.time_basis.steady:
        logger.warning("No steady state was measured, so the forecast extrapolates.")
    if steady.any() and not _settles(fit, origins.at_most(1)):
        logger.warning(
            "This model comes to no rest, as a cycle would not. Its steady state is only one late "
            "moment%s.",
            "" if model.preparation.end_points else ": give finite --times",
        )

    lowest, highest = observed_range(model)
    excess = np.zeros(len(lowest))
    if origins.states is not None:
        excess = np.maximum(lowest - origins.states.min(1), origins.states.max(1) - highest)
    for gene, level in held:
        excess[gene] = max(lowest[gene] - level, level - highest[gene])
    if len(outside := np.flatnonzero(excess > RANGE_MARGIN)):
        logger.warning(
            "The forecast extrapolates: it starts far outside the training range for %s (%s).",
            count(len(outside), "gene"),
            examples(model.genes[gene] for gene in outside[np.argsort(-excess[outside])]),
        )


def _settles(forecaster: Forecaster, origins: Origins) -> bool:
    """Whether what the solver takes for the steady state stays where it is."""
    start = origins.start(forecaster)
    reached = forecaster.follow(start, np.array([np.inf]), keep_states=True).states[0]
    late = replace(start, states=reached, clocks=np.full(len(origins), np.inf))
    later = forecaster.follow(late, np.array([1.0]), keep_states=True).states[0]
    return float((later - reached).abs().max()) < RESTLESS
