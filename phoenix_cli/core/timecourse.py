"""Samples placed in time."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

Replication = Literal["trajectories", "unpaired", "cells"]


@dataclass(frozen=True)
class TimeCourse:
    """One condition's samples, sorted by series and then by time.

    No series has two samples at one time. What a series is depends on `replication`:

    - "trajectories": one culture, patient or donor, followed through time.
    - "unpaired": the k-th replicate of each time. Replicates are ranked by their content, so that
      their labels cannot matter; a fit links the k-th of each time to the k-th of the next.
    - "cells": a share of the cells in each bin, treated like unpaired replicates, except that the
      shares say nothing about biological variation.
    """

    genes: tuple[str, ...]
    samples: tuple[str, ...]
    values: np.ndarray  # genes x samples, float32, after the transform; NaN where missing
    times: np.ndarray  # per sample, float64, in the user's unit
    series: np.ndarray  # per sample, int64, numbered from 0
    replication: Replication
