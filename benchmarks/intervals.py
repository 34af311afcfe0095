"""Measure how often 95% intervals hold the truth: python -m benchmarks.intervals [--first SEED]

Each simulated system is fitted with the defaults. Forecasts are judged on samples that the fit
never saw, and changes on the true system's knock-outs.
"""

import argparse
import logging
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

import phoenix_cli as phoenix
from benchmarks.systems import sigmoid_series
from phoenix_cli.api.model_inputs import load_states
from phoenix_cli.simulation.organism import Regimen
from phoenix_cli.simulation.promoters import KINETICS
from phoenix_cli.simulation.random_starts import random_system, run_random_starts, solve
from phoenix_cli.simulation.response import perturbation_effects

SYSTEMS = 24
MOVES = 1.0  # a gene truly moves if its change is this many of the typical gene's deviations
NEW_SERIES = 8


@dataclass(frozen=True)
class Case:
    name: str
    model: phoenix.Model
    expression: pd.DataFrame
    held_out: pd.DataFrame  # the sample sheet of series that the fit did not see
    condition: str | None = None  # of the knock-outs
    start: pd.DataFrame | None = None  # of the knock-outs; None for the fitted one
    changes: dict[float, pd.DataFrame] | None = None  # by time: genes x knock-outs


def cultures(seed, design):
    generator = np.random.default_rng(seed)
    genes, replicates = int(generator.choice([200, 400, 800])), int(generator.choice([2, 3, 3, 4]))
    kinetics, times = list(KINETICS)[seed // 4 % len(KINETICS)], [0, 0.5, 1, 2, 4, 8, 12]
    times = times if generator.random() < 0.6 else [0, 1, 3, 8]
    data = phoenix.simulate(
        design=design,
        genes=genes,
        kinetics=kinetics,
        replicates=replicates + 1,
        times=times,
        seed=seed,
    )
    last = data.samples.batch == f"r{replicates + 1}"
    sheet, inputs = data.samples[~last], ["dose_a", "dose_b"] * (design == "laboratory")
    model = phoenix.fit(data.expression[sheet["sample"]], data.prior, sheet, inputs=inputs)
    regulators = [name for name in data.organism.regulators if name in model.regulator_names]
    # A mutant has always lacked its gene. An early time shows a knock-out that is made at time 0.
    arms = {times[-1]: Regimen({"dose_a": 10}), times[-3]: Regimen({"dose_a": 10}, acute=True)}
    changes = {
        t: perturbation_effects(data.organism, regulators, t, arm) for t, arm in arms.items()
    }
    name = f"{design}, {kinetics}, {genes} genes, {replicates} x {len(times)}"
    condition = "A10" if inputs else "stimulated"
    return Case(name, model, data.expression, data.samples[last], condition, None, changes)


def random_starts(seed):
    generator = np.random.default_rng(seed)
    genes, series = int(generator.choice([50, 100])), int(generator.choice([6, 15, 40]))
    noise, times = float(generator.choice([0.02, 0.05, 0.1])), [0, 2, 3, 7, 9]
    system = random_system(genes, generator)
    data = run_random_starts(system, generator, series + NEW_SERIES, times, noise, prior_noise=0.1)
    case = _without_last_series(f"rules, {genes} genes, {series} series, noise {noise}", data)
    start = pd.DataFrame({"start": generator.random(genes)}, list(system.genes))
    free = solve(system, start.to_numpy(), times)[:, 0]
    effects = {
        name: solve(system, start.to_numpy(), times, held={name: 0})[:, 0] - free
        for name in case.model.regulator_names
    }
    changes = {
        times[n]: pd.DataFrame({name: each[:, n] for name, each in effects.items()}, start.index)
        for n in (2, 4)
    }
    return replace(case, start=start, changes=changes)


def sigmoids(seed):
    series, counts = int(np.random.default_rng(seed).choice([6, 15, 30])), seed % 16 < 8
    data = sigmoid_series(seed, 10, series + NEW_SERIES, 100, counts=counts)
    return _without_last_series(f"sigmoid{' counts' * counts}, 100 genes, {series} series", data)


def _without_last_series(name, data):
    last = data.samples.trajectory.isin(data.samples.trajectory.unique()[-NEW_SERIES:])
    sheet = data.samples[~last]
    model = phoenix.fit(data.expression[sheet["sample"]], data.prior, sheet)
    return Case(name, model, data.expression, data.samples[last])


def case_of(seed):
    if seed % 4 < 2 or seed % 8 == 2:
        return cultures(seed, "laboratory" if seed % 4 == 1 else "two-arms")
    return sigmoids(seed) if seed % 8 == 6 else random_starts(seed)


def forecast_coverage(case, from_own_start):
    """Compare at one depth, as the fit does."""
    model, inside = case.model, []
    for _, rows in case.held_out.groupby("trajectory"):
        read = load_states(case.expression[rows["sample"]], model)
        table = phoenix.predict(
            model,
            case.expression[rows["sample"][:1]] if from_own_start else None,
            rows["time"][1:],
            condition=rows["condition"].iloc[0] if case.condition else None,
        )
        depth = read.size_factors[0] if from_own_start else 1
        seen = model.preparation.transform.invert(read.values[:, 1:], depth).T.ravel()
        inside.append((table["lower"] <= seen) & (seen <= table["upper"]))
    return np.concatenate(inside).mean()


def change_coverage(case):
    if case.changes is None:
        return {}
    model, truth = case.model, pd.concat(case.changes).stack()
    asked = {"condition": case.condition, "initial": case.start, "times": list(case.changes)}
    table = phoenix.perturb(model, list(truth.index.unique(2)), all=True, **asked)
    table = table[table["gene"] != table["regulator"]].set_index(["time", "gene", "regulator"])
    true = truth.reindex(table.index)
    inside = (table["lower"] <= true) & (true <= table["upper"])
    listed = table["change"].abs() > (table["upper"] - table["lower"]) / 4
    moves = true.abs() > MOVES * model.scaling.spread / 4
    return {
        "changes": inside.mean(),
        "of listed": inside[listed].mean(),
        "of true movers": inside[moves].mean(),
        "listed with the right sign": (true * table["change"] > 0)[listed].mean(),
        "true movers listed": listed[moves].mean(),
    }


def measure(case):
    return {
        "system": case.name,
        "forecasts": forecast_coverage(case, from_own_start=True),
        "from the fitted start": forecast_coverage(case, False) if case.condition else np.nan,
        **change_coverage(case),
    }


def report(rows):
    table = pd.DataFrame(rows).set_index("system")
    print(pd.concat([table, table.agg(["min", "mean", "max"])]).round(3).to_string())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first system's seed")
    parser.add_argument("--systems", type=int, default=SYSTEMS)
    arguments = parser.parse_args()
    logging.getLogger("phoenix_cli").setLevel(logging.ERROR)
    seeds = range(arguments.first, arguments.first + arguments.systems)
    report([measure(case_of(seed)) for seed in seeds])


if __name__ == "__main__":
    main()
