"""Measure how often the intervals of `predict` hold the truth: python -m benchmarks.intervals"""

import numpy as np
import pandas as pd

import phoenix_cli
from phoenix_cli.simulation.experiment import run_experiment
from phoenix_cli.simulation.kinetics import solve
from phoenix_cli.simulation.system import random_system

GENES, MEMBERS, STARTS = 60, 5, 30
TIMES = [0, 2, 3, 7, 9]
DESIGNS = [(5, 0.05), (12, 0.1), (12, 0.02), (40, 0.05)]  # trajectories, noise


def measure(trajectories, noise, generator):
    system = random_system(GENES, generator)
    data = run_experiment(system, generator, trajectories, TIMES, noise, prior_noise=0.1)
    model = phoenix_cli.fit(data.expression, data.prior, data.samples, members=MEMBERS)
    starts = generator.random((GENES, STARTS))
    truth = solve(system, starts, TIMES)
    seen = truth + generator.normal(0, noise, truth.shape)
    initial = pd.DataFrame(seen[:, :, 0], index=system.genes).add_prefix("new")

    def rows(values):
        return values[:, :, 1:].transpose(1, 2, 0).ravel()

    table = phoenix_cli.predict(model, initial, TIMES[1:])
    inside = (table.lower <= rows(seen)) & (rows(seen) <= table.upper)
    hub = system.edges.source.mode()[0]
    effect = rows(solve(system, starts, TIMES, held={hub: 0}) - truth)
    held = phoenix_cli.predict(model, initial, TIMES[1:], knockout=[hub])
    affected = (np.abs(effect) > 0.05) & (held.gene != hub)
    return {
        "trajectories": trajectories,
        "noise": noise,
        "coverage": inside.mean(),
        "first_time": inside[table.time == TIMES[1]].mean(),
        "last_time": inside[table.time == TIMES[-1]].mean(),
        "width": (table.upper - table.lower).mean(),
        "change": ((held.change_lower <= effect) & (effect <= held.change_upper))[affected].mean(),
    }


if __name__ == "__main__":
    results = [measure(*design, np.random.default_rng(seed)) for seed, design in enumerate(DESIGNS)]
    print(pd.DataFrame(results).round(3).to_string(index=False))
