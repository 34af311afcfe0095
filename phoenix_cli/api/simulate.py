"""`simulate`: make data whose true network is known."""

import logging
from typing import Any

import numpy as np
import pandas as pd

from phoenix_cli.api.inputs import load_edges
from phoenix_cli.errors import InputError
from phoenix_cli.genes.names import NameIndex
from phoenix_cli.io.expression_reader import Clues, open_expression
from phoenix_cli.io.tables import read_frame
from phoenix_cli.options.declaration import Source, with_keywords
from phoenix_cli.options.input_files import InputOptions
from phoenix_cli.options.simulation import RANDOM_STARTS, SimulateOptions
from phoenix_cli.simulation.designs import Simulated, Simulation
from phoenix_cli.simulation.random_starts import System, build_system, random_system
from phoenix_cli.wording import examples

logger = logging.getLogger(__name__)

DEFAULT_TRAJECTORIES = 160


@with_keywords(SimulateOptions)
def simulate(**keywords: Any) -> Simulated:
    """Make the data of one `design`. The result has an attribute for each file of the command."""
    options = SimulateOptions.of(keywords)
    simulation = Simulation(options)
    if options.design != RANDOM_STARTS:
        return simulation.run()
    system = _system(simulation, options.network, options.rules)
    if options.initial is None:
        return simulation.from_starts(system, options.trajectories or DEFAULT_TRAJECTORIES)
    return simulation.from_starts(system, _starts(system, options.initial))


def _system(simulation: Simulation, network: Source | None, rules: Source | None) -> System:
    if network is None:
        return random_system(simulation.genes, simulation.for_system)
    given = _rules(rules)
    system = build_system(_edges(network), simulation.for_system, given)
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


def _starts(system: System, initial: Source) -> pd.DataFrame:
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
