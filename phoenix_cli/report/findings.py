"""What the page shows. Genes are positions in `Model.names`, and times are in the user's unit."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

Dots = Literal["samples", "means", "cells", "none"]

EXPRESSION_VALUES = 3_600_000  # that the page has room for


@dataclass(frozen=True)
class ExpressionCourses:
    """Every gene's data and fit, on the fitted scale. A track is an arm or, at times, a culture."""

    tracks: list[str]
    dots: Dots
    points: pd.DataFrame  # track (-1: none of them), time, name; of samples, also batch
    measured: np.ndarray  # genes x points
    fit: pd.DataFrame  # track, time, sampled
    fitted: np.ndarray  # genes x rows of `fit`
    cultures: int = 0  # if the tracks are cultures, how many there are in all


@dataclass(frozen=True)
class ActivityCourses:
    tracks: list[str]
    groups: pd.DataFrame  # track, time
    regulators: np.ndarray
    values: np.ndarray  # regulators x groups
    errors: np.ndarray
    unsigned: np.ndarray  # per regulator: nothing fixes its sign


@dataclass(frozen=True)
class Comparison:
    """Both tables have `gene`, `change`, `time` and `fdr` (NaN if untested), clearest first."""

    target: str  # "" where the experiment has no conditions
    reference: str | None  # None: the target's own start
    regulators: pd.DataFrame  # the drivers only, also with `onset` and `share`
    genes: pd.DataFrame  # all, also with `drivers`: names joined by ";"

    @property
    def name(self) -> str:
        if self.reference is None:
            return f"{self.target} against its start" if self.target else "Against the start"
        return f"{self.target} against {self.reference}"


@dataclass(frozen=True)
class Knockouts:
    condition: str  # "" if there is only one
    time: float
    tried: int
    rows: list[dict[str, Any]]  # regulator, clear, genes, change, lower, upper; strongest first


@dataclass(frozen=True)
class Findings:
    answers: list[Any]  # the verdict: about, question, answer, words, would_help
    caveats: dict[str, str | None]  # by what they are about
    errors: list[tuple[str, float]]  # on held-out samples: the model's, and then each baseline's
    baseline: str  # the one that knows each time's usual value, in words
    cell_errors: bool  # the held-out errors are distances between clouds of cells
    courses: ExpressionCourses
    edges: pd.DataFrame  # source, target, weight, score, in_prior, probability; best first
    activities: ActivityCourses | None = None
    comparisons: list[Comparison] = field(default_factory=list)
    knockouts: Knockouts | None = None
    flow: pd.DataFrame | None = None  # as the figures "flow" and "groups" take them
    fates: pd.DataFrame | None = None
    requested: list[int] = field(default_factory=list)
