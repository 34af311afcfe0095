"""A model's fit of all samples and its members, ready to forecast from the same starts."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from phoenix_cli.core.device import block_length
from phoenix_cli.design.arms import Arm
from phoenix_cli.dynamics.forecaster import Forecaster, Start
from phoenix_cli.dynamics.series import FEWEST_COLUMNS
from phoenix_cli.intervals import Intervals
from phoenix_cli.model import Model

logger = logging.getLogger(__name__)

LIVE_TENSORS = 2  # a solver step keeps many tensors alive, so its batches are smaller than usual
ROUNDING = 1e-5  # in x: equal columns can differ by this, as vector instructions round otherwise
RESTLESS = 0.01  # in x per unit of model time


@dataclass(frozen=True)
class Origins:
    """Where forecasts start."""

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
    """One job's part of an ensemble lacks the members that intervals are made of."""
    return model.intervals if model.complete else None


def forecasters(model: Model, device: torch.device, members: bool = True) -> list[Forecaster]:
    """The fit of all samples comes first. Members follow if intervals can be made of them."""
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


def settles(forecaster: Forecaster, origins: Origins) -> bool:
    """Whether what the solver takes for the steady state stays where it is."""
    start = origins.start(forecaster)
    reached = forecaster.follow(start, np.array([np.inf]), keep_states=True).states[0]
    late = replace(start, states=reached, clocks=np.full(len(origins), np.inf))
    later = forecaster.follow(late, np.array([1.0]), keep_states=True).states[0]
    return float((later - reached).abs().max()) < RESTLESS
