"""What is done to the cultures of one arm of an experiment."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from phoenix_cli.errors import InputError

FOLD_OF_MODE = {"ko": 1 / 128, "kd": 1 / 4, "oe": 4.0}

Time = float | str
"""Hours since the stimulus, or "steady"."""


@dataclass(frozen=True)
class Arm:
    doses: Mapping[str, float] = field(default_factory=dict)  # by stimulus, given at time 0
    perturbation: str = ""  # as in a sample sheet: G1, G1:kd, G1:oe+G2
    acute: bool = False  # the perturbation begins at time 0, and the culture rests as a wild type
    washout: float = math.inf  # when the doses end
    folds: Mapping[str, float] = field(default_factory=dict)  # on activities; not in the sheet
    rewired: Sequence[str] = ()  # regulators that have other targets here; not in the sheet
    times: Sequence[Time] | None = None  # if not the experiment's
    replicates: int | None = None  # if not the experiment's


def modes(perturbation: str) -> dict[str, str]:
    """Read `G1+G2:oe` as {G1: ko, G2: oe}."""
    parts = (part.partition(":") for part in perturbation.split("+") if part)
    found = {regulator: mode or "ko" for regulator, _, mode in parts}
    if not set(found.values()) <= FOLD_OF_MODE.keys():
        raise InputError(f"'{perturbation}' has a mode other than {', '.join(FOLD_OF_MODE)}.")
    return found


def perturbed_folds(perturbation: str, regulators: pd.Index) -> np.ndarray:
    """Return the factor on each regulator's activity."""
    folds = {regulator: FOLD_OF_MODE[mode] for regulator, mode in modes(perturbation).items()}
    return by_name(folds, regulators, 1.0)


def draw_mutants(regulators: pd.Index, count: int, generator: np.random.Generator) -> list[str]:
    if count > len(regulators):
        raise InputError(f"--mutants is {count}, but there are only {len(regulators)} regulators.")
    return sorted(generator.choice(regulators, count, replace=False))


def by_name(values: Mapping[str, float], names: pd.Index, otherwise: float) -> np.ndarray:
    """Lay `values` out in the order of `names`."""
    if unknown := [name for name in values if name not in names]:
        raise InputError(f"{unknown[0]} is not among {', '.join(sorted(names)[:4])} and the like.")
    result = np.full(len(names), otherwise)
    result[names.get_indexer(pd.Index(list(values)))] = list(values.values())
    return result


def time_grid(times: Sequence[Time]) -> np.ndarray:
    """Return the times as numbers, with infinity for a steady state."""
    numbers = np.array([math.inf if time == "steady" else float(time) for time in times])
    if not (len(numbers) and numbers[0] >= 0 and (numbers[1:] > numbers[:-1]).all()):
        raise InputError("--times needs times from 0 on, in rising order, such as 0,1,2,4,8.")
    return numbers


def time_label(time: Time) -> str:
    return "steady" if time in ("steady", math.inf) else f"{time:.12g}"
