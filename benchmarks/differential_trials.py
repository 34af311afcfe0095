"""Fits of several conditions of a simulated system, in which it is known what changed."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

import phoenix_cli as phoenix
from phoenix_cli.simulation.experiment import run_experiment
from phoenix_cli.simulation.rules import format_rule
from phoenix_cli.simulation.system import System, build_system, random_system

TIMES = (0, 1, 2, 3, 5, 8)
NOISE = 0.05
REWIRED = 3


@dataclass(frozen=True)
class Design:
    trajectories: int  # in each condition
    members: int
    shared_start: bool = False  # replicates of one experiment, instead of uniform starts
    changes: tuple[str, ...] = ("none",)  # to the rewired regulators' edges: also "lost", "moved"
    genes: int = 30


def fit_conditions(design: Design, trial: int) -> dict[str, tuple[phoenix.Model, list[str]]]:
    """Return a model and its rewired regulators for "reference" and for each change."""
    generator = np.random.default_rng(trial)
    system = random_system(design.genes, generator)
    start = generator.random((design.genes, 1))
    experiments, rewired = {}, {}
    for name in ("reference", *design.changes):
        changed, rewired[name] = _rewire(system, name, generator)
        starts = generator.random((design.genes, design.trajectories))
        if design.shared_start:
            starts = np.clip(start + generator.normal(0, NOISE, starts.shape), 0, 1)
        table = pd.DataFrame(starts, index=list(system.genes)).add_prefix(name)
        experiments[name] = run_experiment(changed, generator, table, TIMES, NOISE, 0.1)
    expression = pd.concat([each.expression for each in experiments.values()], axis=1)
    samples = pd.concat(each.samples.assign(condition=name) for name, each in experiments.items())
    inputs = expression, experiments["reference"].prior, samples
    return {
        name: (phoenix.fit(*inputs, condition=name, members=design.members), rewired[name])
        for name in experiments
    }


def _rewire(
    system: System, change: str, generator: np.random.Generator
) -> tuple[System, list[str]]:
    """Change the edges of three of the six regulators with the most targets."""
    if change not in ("lost", "moved"):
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
