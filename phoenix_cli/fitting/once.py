"""One fit of the default model to some of the samples."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.data.dataset import Dataset
from phoenix_cli.design.arms import Grouping
from phoenix_cli.design.course import choose_course
from phoenix_cli.dynamics.dynamics import Dynamics
from phoenix_cli.fitting.assembly import Assembly
from phoenix_cli.fitting.equations import Edges
from phoenix_cli.fitting.network import field_edges, weigh_edges
from phoenix_cli.fitting.problem import CORE_GENES, Posed, pose
from phoenix_cli.inference.chain import Schedule
from phoenix_cli.inference.posterior import Posterior, infer
from phoenix_cli.scoring.evidence import Evidence

MOST_CHAINS = 6
CHAIN_BUDGET = 1.2e7  # in the units of `_work`: a few seconds
BRIEF = Schedule(warm_up=8, averaged=3)


@dataclass(frozen=True)
class Effort:
    chains: int
    schedule: Schedule

    @classmethod
    def of(cls, genes: int, samples: int, member: bool) -> "Effort":
        """Small experiments have the most explanations to average over, and the cheapest chains."""
        if member:
            return cls(1, BRIEF)
        averaged = 9 if genes <= 1.5 * CORE_GENES else 6
        return cls(
            int(np.clip(CHAIN_BUDGET // _work(genes, samples), 1, MOST_CHAINS)),
            Schedule(12, averaged),
        )

    @property
    def rounds(self) -> int:
        return self.chains * (self.schedule.warm_up + self.schedule.averaged)


@dataclass(frozen=True)
class Outcome:
    dynamics: Dynamics
    evidence: Evidence
    posed: Posed
    posterior: Posterior
    edges: Edges
    states: Tensor  # x, cleaned: the data set's genes x the posed samples
    unexplained: Tensor  # per gene, the variance that its edges leave


def fit_once(
    dataset: Dataset,
    grouping: Grouping,
    rows: np.ndarray,
    prior_weight: float | None,
    effort: Effort,
    generator: np.random.Generator,
    device: torch.device,
    on_round: Callable[[], None],
) -> Outcome:
    course = choose_course(grouping)
    posed = pose(dataset, grouping, course, rows, prior_weight, device)
    posterior = infer(
        posed.problem,
        effort.schedule,
        generator.integers(2**62, size=effort.chains).tolist(),
        on_round,
    )
    values = posterior.last.best_values()
    evidence = weigh_edges(dataset, posed, posterior, values)
    edges = field_edges(evidence, posed, posterior)
    assembly = Assembly(dataset, posed, posterior, course, values, edges)
    return Outcome(
        assembly.dynamics(),
        evidence,
        posed,
        posterior,
        edges,
        assembly.states,
        assembly.unexplained(),
    )


def _work(genes: int, samples: int) -> float:
    return 20 * genes * (50 + samples) + 5e3 * samples + 5e5
