"""A regulatory system: signed edges with Hill constants, and a rule for each regulated gene."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from phoenix_cli.errors import InputError
from phoenix_cli.simulation.rules import Rule, parse_rule, random_rule, regulator_signs
from phoenix_cli.simulation.wiring import free_numbers, gene_names

_CONSTANT_RANGES = {"ec50": (0.4, 0.6), "hill": (1.39, 1.8)}
_MOST_REGULATORS_PER_GENE = 8


@dataclass(frozen=True)
class System:
    genes: tuple[str, ...]  # sorted
    edges: pd.DataFrame  # source, target, weight (1 or -1), ec50, hill
    rules: dict[str, Rule]  # by target; a gene without one stays constant


def random_system(
    genes: int,
    generator: np.random.Generator,
    regulators: int | None = None,
    constant_share: float = 0.5,
) -> System:
    """Draw a network with few regulators and hubs among them.

    `constant_share` of the regulators have no regulator themselves.
    """
    regulators = regulators or max(2, round(genes**0.75))
    names = gene_names(genes, generator)
    constants = min(round(constant_share * regulators), genes - 1)
    popularity = generator.permutation(np.arange(1, regulators + 1) ** -0.8)
    in_degrees = np.minimum(generator.geometric(0.5, genes - constants), _MOST_REGULATORS_PER_GENE)
    targets = np.repeat(np.arange(constants, genes), in_degrees)
    sources = generator.choice(regulators, len(targets), p=popularity / popularity.sum())
    # One more edge from each regulator, so that none is left without a target.
    sources = np.append(sources, np.arange(regulators))
    targets = np.append(targets, generator.integers(constants, genes, regulators))
    loops = sources == targets
    sources[loops] = (sources[loops] + 1) % regulators
    edges = pd.DataFrame({"source": names[sources], "target": names[targets]}).drop_duplicates()
    edges["weight"] = np.where(generator.random(len(edges)) < 2 / 3, 1, -1)
    return build_system(edges, generator)


def build_system(
    edges: pd.DataFrame, generator: np.random.Generator, rules: Mapping[str, str] | None = None
) -> System:
    """Complete distinct edges (source, target, weight) by drawing missing constants and rules.

    A negative weight represses. Where a rule is given, it sets the signs of its edges.
    """
    edges = edges.sort_values(["target", "source"], ignore_index=True)
    for column, (low, high) in _CONSTANT_RANGES.items():
        drawn = pd.Series(generator.uniform(low, high, len(edges)).round(6))
        edges[column] = edges[column].fillna(drawn) if column in edges else drawn
    _check_constants(edges)

    signs: dict[str, dict[str, int]] = defaultdict(dict)
    for source, target, weight in zip(edges.source, edges.target, edges.weight, strict=True):
        signs[target][source] = -1 if weight < 0 else 1
    given = {target: parse_rule(text) for target, text in (rules or {}).items()}
    for target, rule in given.items():
        signs[target] = _signs_from_rule(target, rule, signs[target])
    edges["weight"] = [sign for inputs in signs.values() for sign in inputs.values()]
    return System(
        genes=tuple(sorted({*edges.source, *edges.target})),
        edges=edges[["source", "target", "weight", "ec50", "hill"]],
        rules={
            target: given.get(target) or random_rule(inputs, generator)
            for target, inputs in signs.items()
        },
    )


def corrupted_prior(system: System, share: float, generator: np.random.Generator) -> pd.DataFrame:
    """Return the true edges, with `share` of them moved to random pairs that are not edges."""
    names = np.array(system.genes)
    count = len(names)
    true = np.searchsorted(names, system.edges.source.to_numpy(str)) * count
    true += np.searchsorted(names, system.edges.target.to_numpy(str))
    taken = np.union1d(true, np.arange(count) * (count + 1))
    free = free_numbers(count**2, taken, round(share * len(true)), generator)
    pairs = true.copy()
    pairs[generator.choice(len(true), len(free), replace=False)] = free
    prior = pd.DataFrame({"source": names[pairs // count], "target": names[pairs % count]}).assign(
        weight=system.edges.weight
    )
    return prior.sort_values(["source", "target"], ignore_index=True)


def _check_constants(edges: pd.DataFrame) -> None:
    valid = (edges.ec50 > 0) & (edges.ec50 < 1) & (edges.hill > 0) & np.isfinite(edges.hill)
    if not valid.all():
        edge = edges[~valid].iloc[0]
        raise InputError(
            f"The edge {edge.source} -> {edge.target} has ec50 {edge.ec50:g} and hill "
            f"{edge.hill:g}. ec50 must lie between 0 and 1, and hill above 0."
        )


def _signs_from_rule(target: str, rule: Rule, in_network: dict[str, int]) -> dict[str, int]:
    in_rule = regulator_signs(rule)
    named = {name for name, _ in in_rule}
    if named != set(in_network):
        raise InputError(
            f"The rule for {target} names {', '.join(sorted(named))}, but its regulators in the "
            f"network are: {', '.join(in_network) or 'none'}. Make the two files agree."
        )
    return {name: sign if (name, sign) in in_rule else -sign for name, sign in in_network.items()}
