"""How far a manipulation takes expression towards a goal."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from phoenix_cli.analysis.screen import Changes
from phoenix_cli.intervals import Intervals


@dataclass(frozen=True)
class Goal:
    name: str
    changes: np.ndarray  # in x: (every fit, or one row for all) x genes; NaN where any will do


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
