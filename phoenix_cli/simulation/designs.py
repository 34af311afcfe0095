"""Each `--design` with its defaults and its limits."""

from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from phoenix_cli.errors import InputError, check_limit
from phoenix_cli.options.simulation import (
    BRANCHING,
    DRIVERS,
    LABORATORY,
    RANDOM_STARTS,
    SCREEN,
    TWO_ARMS,
    SimulateOptions,
)
from phoenix_cli.simulation.branching import BRANCHING_CELLS, DAYS, BranchingCells, sample_cells
from phoenix_cli.simulation.cultures import REPLICATES, TIMES, Cultures, laboratory, two_arms
from phoenix_cli.simulation.draws import PriorQuality
from phoenix_cli.simulation.lineage import random_lineage
from phoenix_cli.simulation.organism import Organism, draw_mutants, random_organism
from phoenix_cli.simulation.random_starts import RandomStarts, System, run_random_starts
from phoenix_cli.simulation.screens import SCREEN_CELLS, SCREEN_TARGETS, PooledScreen, run_screen
from phoenix_cli.simulation.treatment import TREATMENT_GENES, Treatment, run_treatment

DEFAULT_GENES = {
    RANDOM_STARTS: 100,
    TWO_ARMS: 800,
    LABORATORY: 800,
    BRANCHING: 400,
    SCREEN: 400,
    DRIVERS: TREATMENT_GENES,
}
DEFAULT_TIMES = {
    RANDOM_STARTS: (0, 2, 3, 7, 9),
    TWO_ARMS: TIMES,
    LABORATORY: TIMES,
    BRANCHING: DAYS,
}
MOST_VALUES = 10**9
LONGEST_SPAN = 1000

Simulated = RandomStarts | Cultures | BranchingCells | PooledScreen | Treatment


class Simulation:
    def __init__(self, options: SimulateOptions) -> None:
        self.options, design = options, options.design
        self.genes = options.genes or DEFAULT_GENES[design]
        self.replicates = options.replicates or REPLICATES
        quality = _given(coverage=options.prior_coverage, wrong=options.prior_noise)
        self.prior = PriorQuality(signed=options.signed_prior, **quality)
        check_limit("The simulation", self.genes, "genes")
        if design in DEFAULT_TIMES:
            times = DEFAULT_TIMES[design] if options.times is None else options.times
            self.times = _checked_times(times, design)
        # Separate streams keep the system the same when the experiment changes, and conversely.
        self.for_system, self.for_experiment = np.random.default_rng(options.seed).spawn(2)

    def run(self) -> Simulated:
        """Run any design but that from random starts, which may need files."""
        runs: dict[str, Callable[[], Simulated]] = {
            BRANCHING: self._branching,
            SCREEN: self._screen,
            DRIVERS: self._treatment,
        }
        return runs.get(self.options.design, self._cultures)()

    def from_starts(self, system: System, starts: int | pd.DataFrame) -> RandomStarts:
        series = starts if isinstance(starts, int) else starts.shape[1]
        _check_size(len(system.genes) * len(self.times) * series)
        noises = self.options.noise or 0, self.options.prior_noise or 0
        return run_random_starts(system, self.for_experiment, starts, self.times, *noises)

    def _cultures(self) -> Cultures:
        mutants, two = self.options.mutants, self.options.design == TWO_ARMS
        self._check_samples(len(self.times) * self.replicates * (2 if two else 4 + (mutants or 0)))
        shared = self._organism(), self.for_experiment, self.times, self.replicates, self.prior
        return two_arms(*shared) if two else laboratory(*shared, mutants)

    def _screen(self) -> PooledScreen:
        if self.options.mutants == 0:
            raise InputError("--mutants is 0. Give 1 or more.")
        cells, targets = self.options.cells or SCREEN_CELLS, self.options.mutants or SCREEN_TARGETS
        self._check_samples(cells)
        organism, generator = self._organism(), self.for_experiment
        return run_screen(organism, generator, cells, targets, self.replicates, self.prior)

    def _branching(self) -> BranchingCells:
        options = self.options
        cells, donors = options.cells or BRANCHING_CELLS, options.donors or 1
        if cells < max(len(self.times), donors):
            raise InputError(f"--cells is {cells}. Give at least one for each time and donor.")
        check_limit("The simulation", cells, "samples or cells")
        drawn = _given(fates=options.fates, kinetics=options.kinetics, growth=options.growth)
        lineage = random_lineage(self.for_system, self.genes, options.regulators, **drawn)
        _check_size(cells * (len(lineage.genes) + round(lineage.filler.sum())))
        mutants = draw_mutants(lineage.regulators, options.mutants or 0, self.for_experiment)
        return sample_cells(
            lineage,
            self.for_experiment,
            cells,
            self.times,
            donors=donors,
            perturbations=mutants,
            velocity_noise=options.velocity_noise,
            prior=self.prior,
        )

    def _treatment(self) -> Treatment:
        self._check_samples(2 * self.replicates)
        generator = np.random.default_rng(self.options.seed)
        regulators, drivers = self.options.regulators, self.options.drivers or 1
        return run_treatment(generator, self.genes, regulators, self.replicates, drivers)

    def _organism(self) -> Organism:
        kinetics = _given(kinetics=self.options.kinetics)
        return random_organism(self.for_system, self.genes, self.options.regulators, **kinetics)

    def _check_samples(self, samples: int) -> None:
        check_limit("The simulation", samples, "samples or cells")
        _check_size(self.genes * samples)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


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
