"""Pairs of fits from simulated systems, in which the regulators that changed are known."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

import phoenix_cli as phoenix
from phoenix_cli.simulation.experiment import run_experiment
from phoenix_cli.simulation.rules import format_rule
from phoenix_cli.simulation.system import System, build_system, random_system

GENES = 30
TIMES = (0, 1, 2, 3, 5, 8)
NOISE = 0.05
REWIRED = 3


@dataclass(frozen=True)
class Design:
    trajectories: int  # a side
    members: int
    change: str = "none"  # or what happens to the rewired regulators' edges: "lost", "moved"
    shared_start: bool = False  # replicates of one experiment, instead of uniform starts


def fit_pair(design: Design, trial: int) -> tuple[phoenix.Model, phoenix.Model, list[str]]:
    """Return the target model, the reference model and the rewired regulators."""
    generator = np.random.default_rng(trial)
    system = random_system(GENES, generator)
    changed, rewired = _rewire(system, design.change, generator)
    start = generator.random((GENES, 1))
    experiments = {}
    for condition, each in (("target", changed), ("reference", system)):
        starts = generator.random((GENES, design.trajectories))
        if design.shared_start:
            starts = np.clip(start + generator.normal(0, NOISE, starts.shape), 0, 1)
        table = pd.DataFrame(starts, index=list(system.genes)).add_prefix(condition)
        experiments[condition] = run_experiment(each, generator, table, TIMES, NOISE, 0.1)
    expression = pd.concat([each.expression for each in experiments.values()], axis=1)
    samples = pd.concat(each.samples.assign(condition=name) for name, each in experiments.items())
    prior = experiments["reference"].prior
    target, reference = (
        phoenix.fit(expression, prior, samples, condition=name, members=design.members)
        for name in experiments
    )
    return target, reference, rewired


def _rewire(
    system: System, change: str, generator: np.random.Generator
) -> tuple[System, list[str]]:
    """Change the edges of three of the six regulators with the most targets."""
    if change == "none":
        return system, []
    hubs = system.edges["source"].value_counts().index[: 2 * REWIRED]
    rewired = list(generator.choice(hubs, REWIRED, replace=False))
    cut = system.edges["source"].isin(rewired)
    parts = [system.edges[~cut]]
    touched = set(system.edges.loc[cut, "target"])
    for source, edges in system.edges[cut].groupby("source") if change == "moved" else ():
        free = sorted(set(system.rules) - {source, *edges["target"]})
        targets = generator.permutation(free)[: len(edges)]
        parts.append(edges.iloc[: len(targets)].assign(target=targets))
        touched.update(targets)
    kept = {gene: format_rule(rule) for gene, rule in system.rules.items() if gene not in touched}
    return replace(build_system(pd.concat(parts), generator, kept), genes=system.genes), rewired
