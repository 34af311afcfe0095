"""`simulate`: make data whose true network is known."""

import logging
import math
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from phoenix_cli.api.inputs import load_edges
from phoenix_cli.data.genes.names import NameIndex
from phoenix_cli.data.limits import check_limit
from phoenix_cli.data.options import InputOptions, Source
from phoenix_cli.data.wording import examples
from phoenix_cli.errors import InputError
from phoenix_cli.io.expression_reader import Clues, open_expression
from phoenix_cli.io.tables import read_frame
from phoenix_cli.simulation import screens
from phoenix_cli.simulation.arms import draw_mutants
from phoenix_cli.simulation.cells import CELLS, DAYS, Cells, sample_cells
from phoenix_cli.simulation.cultures import REPLICATES, TIMES, Cultures
from phoenix_cli.simulation.designs import laboratory, two_arms
from phoenix_cli.simulation.drivers import GENES, Treatment, run_treatment
from phoenix_cli.simulation.experiment import Experiment, run_experiment
from phoenix_cli.simulation.organism import random_organism
from phoenix_cli.simulation.switches import random_lineage
from phoenix_cli.simulation.system import System, build_system, random_system
from phoenix_cli.simulation.wiring import PriorQuality

logger = logging.getLogger(__name__)

RANDOM_STARTS, TWO_ARMS, LABORATORY, BRANCHING, SCREEN, DRIVERS = DESIGNS = (
    "random-starts",
    "two-arms",
    "laboratory",
    "branching",
    "screen",
    "drivers",
)
DEFAULT_GENES = {RANDOM_STARTS: 100, TWO_ARMS: 800, LABORATORY: 800, BRANCHING: 400, SCREEN: 400}
DEFAULT_TIMES = {
    RANDOM_STARTS: (0, 2, 3, 7, 9),
    TWO_ARMS: TIMES,
    LABORATORY: TIMES,
    BRANCHING: DAYS,
}
DEFAULT_TRAJECTORIES = 160
MOST_VALUES = 10**9
LONGEST_SPAN = 1000


def simulate(
    *,
    design: str = RANDOM_STARTS,
    genes: int | None = None,
    regulators: int | None = None,
    kinetics: str | None = None,
    network: Source | None = None,
    rules: Source | None = None,
    fates: int | None = None,
    growth: float | None = None,
    times: Iterable[float] | None = None,
    trajectories: int | None = None,
    initial: Source | None = None,
    noise: float | None = None,
    replicates: int | None = None,
    mutants: int | None = None,
    drivers: int | None = None,
    cells: int | None = None,
    donors: int | None = None,
    velocity_noise: float | None = None,
    prior_noise: float | None = None,
    prior_coverage: float | None = None,
    signed_prior: bool = False,
    seed: int = 0,
) -> Experiment | Cultures | Cells | screens.Screen | Treatment:
    """Make the data of one `design`. The result has an attribute for each file of the command."""
    if design not in DESIGNS:
        raise InputError(f"--design is '{design}'. Choose from: {', '.join(DESIGNS)}.")
    _only_for(design, [RANDOM_STARTS], network=network, rules=rules, initial=initial)
    _only_for(design, [RANDOM_STARTS], trajectories=trajectories, noise=noise)
    _only_for(design, list(DEFAULT_TIMES), times=times)
    _only_for(design, DESIGNS[:-1], prior_noise=prior_noise)
    _only_for(design, DESIGNS[1:], regulators=regulators)
    _only_for(design, DESIGNS[1:-1], kinetics=kinetics, prior_coverage=prior_coverage)
    _only_for(design, DESIGNS[1:-1], signed_prior=signed_prior or None)
    _only_for(design, [TWO_ARMS, LABORATORY, SCREEN, DRIVERS], replicates=replicates)
    _only_for(design, [DRIVERS], drivers=drivers)
    _only_for(design, [LABORATORY, BRANCHING, SCREEN], mutants=mutants)
    _only_for(design, [BRANCHING, SCREEN], cells=cells)
    _only_for(design, [BRANCHING], donors=donors, velocity_noise=velocity_noise)
    _only_for(design, [BRANCHING], fates=fates, growth=growth)
    _at_least(2, genes=genes, regulators=regulators, fates=fates)
    _at_least(1, trajectories=trajectories, replicates=replicates, cells=cells, donors=donors)
    _at_least(0, noise=noise, velocity_noise=velocity_noise, mutants=mutants)
    if design == DRIVERS:
        return _treatment(genes or GENES, regulators, replicates or REPLICATES, drivers, seed)
    prior = PriorQuality(signed=signed_prior, **_given(coverage=prior_coverage, wrong=prior_noise))
    size = genes or DEFAULT_GENES[design]
    check_limit("The simulation", size, "genes")
    # Separate streams keep the system the same when only the experiment changes, and conversely.
    for_system, for_experiment = np.random.default_rng(seed).spawn(2)

    if design == SCREEN:
        cells, targets = cells or screens.CELLS, screens.TARGETS if mutants is None else mutants
        _at_least(1, mutants=targets)
        check_limit("The simulation", cells, "samples or cells")
        _check_size(cells * size)
        organism = random_organism(for_system, size, regulators, **_given(kinetics=kinetics))
        replicates = replicates or REPLICATES
        return screens.run_screen(organism, for_experiment, cells, targets, replicates, prior)

    grid = _checked_times(DEFAULT_TIMES[design] if times is None else times, design)
    if design == RANDOM_STARTS:
        if genes is not None and network is not None:
            raise InputError("--genes draws a random network, and --network gives one. Choose one.")
        system = _system(size, network, rules, for_system)
        starts = _starts(system, trajectories, initial)
        series = starts if isinstance(starts, int) else starts.shape[1]
        _check_size(len(system.genes) * len(grid) * series)
        return run_experiment(system, for_experiment, starts, grid, noise or 0, prior_noise or 0)

    if design == BRANCHING:
        cells = cells or CELLS
        if not max(len(grid), donors or 1) <= cells:
            raise InputError(f"--cells is {cells}. Give at least one for each time and donor.")
        check_limit("The simulation", cells, "samples or cells")
        drawn = _given(fates=fates, kinetics=kinetics, growth=growth)
        lineage = random_lineage(for_system, size, regulators, **drawn)
        _check_size(cells * (len(lineage.genes) + round(lineage.filler.sum())))
        return sample_cells(
            lineage,
            for_experiment,
            cells,
            grid,
            donors=donors or 1,
            perturbations=draw_mutants(lineage.regulators, mutants or 0, for_experiment),
            velocity_noise=velocity_noise,
            prior=prior,
        )

    replicates = replicates or REPLICATES
    samples = len(grid) * replicates * (2 if design == TWO_ARMS else 4 + (mutants or 0))
    check_limit("The simulation", samples, "samples or cells")
    _check_size(size * samples)
    organism = random_organism(for_system, size, regulators, **_given(kinetics=kinetics))
    if design == TWO_ARMS:
        return two_arms(organism, for_experiment, grid, replicates, prior)
    return laboratory(organism, for_experiment, grid, replicates, prior, mutants)


def _treatment(
    genes: int, regulators: int | None, replicates: int, drivers: int | None, seed: int
) -> Treatment:
    if drivers not in (None, 1, 2):
        raise InputError(f"--drivers is {drivers}. Give 1 or 2.")
    check_limit("The simulation", genes, "genes")
    check_limit("The simulation", 2 * replicates, "samples or cells")
    _check_size(2 * genes * replicates)
    return run_treatment(np.random.default_rng(seed), genes, regulators, replicates, drivers or 1)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _only_for(design: str, designs: Sequence[str], **options: object) -> None:
    if design not in designs and (given := list(_given(**options))):
        raise InputError(
            f"--{given[0].replace('_', '-')} is for --design {' or '.join(designs)}, not {design}."
        )


def _at_least(least: int, **options: float | None) -> None:
    for name, value in _given(**options).items():
        if not least <= value < math.inf:
            raise InputError(f"--{name.replace('_', '-')} is {value}. Give {least} or more.")


def _checked_times(times: Iterable[float], design: str) -> list[float]:
    grid = list(map(float, times))
    if len(grid) < 2 or not all(earlier < later for earlier, later in pairwise(grid)):
        raise InputError("--times needs two or more times in rising order, such as 0,2,3,7,9.")
    if grid[-1] - (grid[0] if design == RANDOM_STARTS else 0) > LONGEST_SPAN:
        raise InputError(
            f"--times spans more than {LONGEST_SPAN}. Most simulated systems settle by time 20."
        )
    return grid


def _check_size(values: int) -> None:
    if values > MOST_VALUES:
        raise InputError(
            f"That is {values:,} values, and the limit is {MOST_VALUES:,}. "
            "Ask for fewer genes, samples or cells."
        )


def _system(
    genes: int, network: Source | None, rules: Source | None, generator: np.random.Generator
) -> System:
    if network is None:
        if rules is not None:
            raise InputError("--rules needs the --network that they belong to.")
        return random_system(genes, generator)
    given = _rules(rules)
    system = build_system(_edges(network), generator, given)
    if rules is not None and (drawn := sorted(system.rules.keys() - given.keys())):
        logger.warning(
            "%d genes have no rule and get a random one: %s", len(drawn), examples(drawn)
        )
    return system


def _edges(network: Source) -> pd.DataFrame:
    edges = load_edges(network)
    table = edges.table[edges.table.weight != 0].astype({"source": str, "target": str})
    table = table.filter(["source", "target", "weight", "ec50", "hill"]).drop_duplicates()
    for column in table.columns[2:]:
        if not pd.api.types.is_numeric_dtype(table[column]):
            raise InputError(f"{edges.label}: the column {column} holds text. Give numbers.")
    repeated = table[table.duplicated(["source", "target"])]
    if len(repeated):
        raise InputError(
            f"{edges.label} gives different values for one edge: "
            f"{examples(repeated.source + ' -> ' + repeated.target)}. Keep one row for each."
        )
    if table.empty:
        raise InputError(f"{edges.label} has no edge with a weight other than 0.")
    return table


def _rules(rules: Source | None) -> dict[str, str]:
    if rules is None:
        return {}
    table = read_frame(rules, "rules", required=("target", "rule"))
    table = table.drop_duplicates(["target", "rule"])
    if (blank := table.rule == "").any():
        raise InputError(
            f"The rule for {examples(table.target[blank])} is blank. Fill it in, or remove the row."
        )
    if table.target.duplicated().any():
        repeated = examples(table.target[table.target.duplicated()])
        raise InputError(f"The rules give more than one rule for {repeated}. Keep one for each.")
    return dict(zip(table.target, table.rule, strict=True))


def _starts(system: System, trajectories: int | None, initial: Source | None) -> int | pd.DataFrame:
    if initial is None:
        return trajectories or DEFAULT_TRAJECTORIES
    if trajectories is not None:
        raise InputError("Each sample of --initial starts a trajectory, so drop --trajectories.")
    with open_expression(initial, InputOptions(), Clues([], system.genes)) as read:
        values = read.values(np.arange(len(read.samples)))
    rows = NameIndex(list(read.genes)).match(system.genes).positions
    unknown = (rows < 0) | np.isnan(values[rows]).any(axis=1)
    if unknown.any():
        raise InputError(
            f"{read.label} lacks a value for {examples(np.array(system.genes)[unknown])}. "
            "Each start needs one for every gene of the network."
        )
    return pd.DataFrame(values[rows], index=list(system.genes), columns=read.samples)
