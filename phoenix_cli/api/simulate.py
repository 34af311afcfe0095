"""`simulate`: make a time course whose true network is known."""

import logging
import math
from collections.abc import Iterable
from itertools import pairwise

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
from phoenix_cli.simulation.experiment import Experiment, run_experiment
from phoenix_cli.simulation.system import System, build_system, random_system

logger = logging.getLogger(__name__)

DEFAULT_GENES = 100
DEFAULT_TRAJECTORIES = 160
MOST_VALUES = 10**9
LONGEST_SPAN = 1000


def simulate(
    *,
    genes: int | None = None,
    network: Source | None = None,
    rules: Source | None = None,
    trajectories: int | None = None,
    initial: Source | None = None,
    times: Iterable[float] = (0, 2, 3, 7, 9),
    noise: float = 0.0,
    prior_noise: float = 0.0,
    seed: int = 0,
) -> Experiment:
    """Solve Hill kinetics on `network`, or on a random network of `genes` genes."""
    grid = list(map(float, times))
    _check_design(grid, noise, prior_noise)
    if genes is not None and network is not None:
        raise InputError("--genes draws a random network, and --network gives one. Choose one.")
    if rules is not None and network is None:
        raise InputError("--rules needs the --network that they belong to.")
    if trajectories is not None and initial is not None:
        raise InputError("Each sample of --initial starts a trajectory, so drop --trajectories.")
    # Separate streams keep the system the same when only the experiment changes, and conversely.
    for_system, for_experiment = np.random.default_rng(seed).spawn(2)
    if network is None:
        check_limit("The simulation", genes or DEFAULT_GENES, "genes")
        system = random_system(genes or DEFAULT_GENES, for_system)
    else:
        given = _rules(rules)
        system = build_system(_edges(network), for_system, given)
        if rules is not None and (drawn := sorted(system.rules.keys() - given.keys())):
            logger.warning(
                "%d genes have no rule and get a random one: %s", len(drawn), examples(drawn)
            )
    starts = trajectories or DEFAULT_TRAJECTORIES if initial is None else _starts(initial, system)
    size = len(system.genes) * len(grid) * (starts if isinstance(starts, int) else starts.shape[1])
    if size > MOST_VALUES:
        raise InputError(
            f"That is {size:,} values, and the limit is {MOST_VALUES:,}. "
            "Ask for fewer genes, trajectories or times."
        )
    return run_experiment(system, for_experiment, starts, grid, noise, prior_noise)


def _check_design(times: list[float], noise: float, prior_noise: float) -> None:
    if len(times) < 2 or not all(earlier < later for earlier, later in pairwise(times)):
        raise InputError("--times needs two or more times in rising order, such as 0,2,3,7,9.")
    if times[-1] - times[0] > LONGEST_SPAN:
        raise InputError(
            f"--times spans more than {LONGEST_SPAN}. Simulated genes decay at rate 1, and most "
            "systems settle by time 10."
        )
    if not 0 <= noise < math.inf:
        raise InputError(f"--noise is {noise}. Give a standard deviation, such as 0.05.")
    if not 0 <= prior_noise <= 1:
        raise InputError(f"--prior-noise is {prior_noise}. Give a share from 0 to 1.")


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


def _starts(initial: Source, system: System) -> pd.DataFrame:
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
