"""One fit of the default model to some of the samples."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.constants import CANDIDATES, CHAIN_BUDGET, MOST_CHAINS, PERIOD
from phoenix_cli.data.dataset import Dataset
from phoenix_cli.design.arms import Grouping
from phoenix_cli.design.course import choose_course
from phoenix_cli.dynamics.dynamics import Dynamics
from phoenix_cli.fitting.assembly import Assembly
from phoenix_cli.fitting.equations import Edges
from phoenix_cli.fitting.network import field_edges, weigh_edges
from phoenix_cli.fitting.problem import Posed, pose
from phoenix_cli.inference.chain import Schedule
from phoenix_cli.inference.posterior import Posterior, infer
from phoenix_cli.scoring.evidence import Evidence

SCHEDULE = Schedule(warm_up=5 * PERIOD, averaged=2 * PERIOD)


@dataclass(frozen=True)
class Effort:
    chains: int  # at most
    schedule: Schedule = SCHEDULE

    @classmethod
    def of(cls, genes: int, samples: int, member: bool) -> "Effort":
        """A fold's fit is the same estimator with one chain. Small data can afford many."""
        affordable = CHAIN_BUDGET // (genes * (samples + 2 * CANDIDATES))
        return cls(1 if member else int(np.clip(affordable, 2, MOST_CHAINS)))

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
    network_share: float  # of the fitted response, that passes along the edges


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
    dynamics = assembly.dynamics(generator)
    return Outcome(
        dynamics,
        evidence,
        posed,
        posterior,
        edges,
        assembly.states,
        assembly.unexplained(),
        assembly.network_share(dynamics.field),
    )
