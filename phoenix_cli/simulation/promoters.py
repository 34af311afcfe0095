"""How fast genes are transcribed, given the activities of their regulators.

Each edge is a binding site, occupied by the share a^hill / (a^hill + half^hill) at activity a.
Its `fold` is the ratio between a full and an empty site, and its `weight` the direction. The
families differ in how a gene combines its sites.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import sparse

from phoenix_cli.errors import InputError
from phoenix_cli.simulation.draws import summing

_LOGISTIC_RANGE = 20.0  # between a promoter that is fully on and one that is off

Family = Callable[[np.ndarray, np.ndarray, sparse.csr_array], np.ndarray]
"""Takes occupancies (edges x states), signed log folds (edges x 1), and the sum by target."""


def _hill(occupancy: np.ndarray, effect: np.ndarray, by_target: sparse.csr_array) -> np.ndarray:
    """Each site multiplies the rate."""
    return np.exp(by_target @ np.log(1 + np.expm1(effect) * occupancy))


def _logistic(occupancy: np.ndarray, effect: np.ndarray, by_target: sparse.csr_array) -> np.ndarray:
    """The sites add up to a drive, which saturates as a whole."""
    # Dividing by the curve's steepest log slope makes a site as strong as in the other families.
    drive = by_target @ (effect * (occupancy - 0.5)) / np.tanh(np.log(_LOGISTIC_RANGE) / 4)
    return 1 + (_LOGISTIC_RANGE - 1) / (1 + np.exp(-drive))


def _additive(occupancy: np.ndarray, effect: np.ndarray, by_target: sparse.csr_array) -> np.ndarray:
    """Activators add to the rate, so that one can stand in for another. Repressors divide it."""
    bound = np.expm1(np.abs(effect)) * occupancy
    return (1 + by_target @ (bound * (effect > 0))) / (1 + by_target @ (bound * (effect < 0)))


KINETICS: dict[str, Family] = {"hill": _hill, "logistic": _logistic, "additive": _additive}


class Promoters:
    """The transcription of `targets`, which is 1 where all their sites are half occupied."""

    def __init__(
        self, edges: pd.DataFrame, regulators: pd.Index, targets: pd.Index, kinetics: str
    ) -> None:
        if kinetics not in KINETICS:
            raise InputError(f"--kinetics is '{kinetics}'. Choose from: {', '.join(KINETICS)}.")
        edges = edges[edges.target.isin(targets)]
        self._family = KINETICS[kinetics]
        self._sources = regulators.get_indexer(pd.Index(edges.source))
        self._hill = edges.hill.to_numpy(float)[:, None]
        self._log_half = np.log(edges.half.to_numpy(float))[:, None]
        self._effect = (edges.weight * np.log(edges.fold)).to_numpy(float)[:, None]
        self._by_target = summing(edges.target, targets)
        self._at_half = self._family(np.full((len(edges), 1), 0.5), self._effect, self._by_target)

    def __call__(self, activity: np.ndarray) -> np.ndarray:
        """Return targets x states from regulators x states."""
        log_activity = np.log(np.maximum(activity, 1e-12))  # a solver's trial step may undershoot
        occupancy = 1 / (1 + np.exp(self._hill * (self._log_half - log_activity[self._sources])))
        return self._family(occupancy, self._effect, self._by_target) / self._at_half


def with_sites(edges: pd.DataFrame, generator: np.random.Generator) -> pd.DataFrame:
    """Give each edge a binding site that is about half occupied at an activity of 1."""
    return edges.assign(
        fold=2 ** generator.uniform(2, 4, len(edges)),
        half=generator.lognormal(0, 0.35, len(edges)),
        hill=generator.uniform(1.5, 3, len(edges)),
    )


def steepest_slopes(edges: pd.DataFrame) -> pd.Series:
    """Bound each edge's d log(transcription) / d log(activity), in every family."""
    return edges.hill * np.log(edges.fold) / 4
