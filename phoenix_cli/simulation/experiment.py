"""Series from random starts, as the tables that a user would bring to a fit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from phoenix_cli.simulation.kinetics import solve
from phoenix_cli.simulation.rules import format_rule
from phoenix_cli.simulation.system import System, corrupted_prior


@dataclass(frozen=True)
class Experiment:
    expression: pd.DataFrame  # genes x samples
    samples: pd.DataFrame  # sample, trajectory, time
    prior: pd.DataFrame  # source, target, weight
    truth: pd.DataFrame  # source, target, weight, ec50, hill
    rules: pd.DataFrame  # target, rule

    def files(self) -> dict[str, pd.DataFrame]:
        return {f"{name}.tsv": table for name, table in vars(self).items()}


def run_experiment(
    system: System,
    generator: np.random.Generator,
    starts: int | pd.DataFrame = 160,
    times: Sequence[float] = (0, 2, 3, 7, 9),
    noise: float = 0.0,
    prior_noise: float = 0.0,
    rates: np.ndarray | None = None,
) -> Experiment:
    """Follow `starts`: a number of uniform draws, or a table with a column for each trajectory."""
    genes = pd.Index(system.genes, name="gene")
    if isinstance(starts, int):
        names = [f"s{number}" for number in range(1, starts + 1)]
        starts = pd.DataFrame(generator.random((len(genes), starts)), index=genes, columns=names)
    values = solve(system, starts.loc[genes].to_numpy(), times, rates=rates).reshape(len(genes), -1)
    values += generator.normal(0, noise, values.shape)
    samples = pd.DataFrame(
        [(f"{name}_t{time:.12g}", name, float(time)) for name in starts.columns for time in times],
        columns=["sample", "trajectory", "time"],
    )
    rules = [(target, format_rule(rule)) for target, rule in system.rules.items()]
    return Experiment(
        expression=pd.DataFrame(values.round(5), index=genes, columns=list(samples["sample"])),
        samples=samples,
        prior=corrupted_prior(system, prior_noise, generator),
        truth=system.edges,
        rules=pd.DataFrame(rules, columns=["target", "rule"]),
    )
