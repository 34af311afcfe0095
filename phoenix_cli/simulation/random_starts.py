"""The paper's simulation: a random Boolean-like system, followed from random starts.

dx/dt = rule(f(regulators)) - x
f(x)  = B x^n / (B - 1 + x^n),  B = (ec50^n - 1) / (2 ec50^n - 1)

f is each edge's normalised Hill function, and n its `hill`.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp

from phoenix_cli.errors import InputError, PhoenixError
from phoenix_cli.simulation.draws import free_numbers, gene_names, sorted_edges
from phoenix_cli.simulation.rules import Rule, format_rule, parse_rule, random_rule, regulator_signs

_CONSTANT_RANGES = {"ec50": (0.4, 0.6), "hill": (1.39, 1.8)}
_MOST_REGULATORS_PER_GENE = 8
_Signal = tuple[int, bool]  # a row of the table of signals, and whether to take 1 minus it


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
    """Draw a network with few regulators and hubs among them. A share of them is constant."""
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


class Circuit:
    """All rules as one circuit, evaluated a layer of gates at a time.

    By De Morgan's law every gate is a product of signals, some of them complemented.
    """

    def __init__(self, system: System) -> None:
        position = {gene: number for number, gene in enumerate(system.genes)}
        edges = system.edges
        self._sources = edges.source.map(position).to_numpy()
        self._hill = edges.hill.to_numpy()[:, None]
        half = edges.ec50.to_numpy()[:, None] ** self._hill
        # f with B multiplied out, since B is infinite where ec50^n is 1/2.
        self._gain, self._offset, self._slope = 1 - half, half, 1 - 2 * half
        pairs = zip(edges.source, edges.target, strict=True)
        self._edge_rows = {pair: row for row, pair in enumerate(pairs)}
        self._depths = [0] * len(edges)
        self._gates: dict[int, dict[int, list[_Signal]]] = defaultdict(dict)
        self._outputs = np.array([self._wire(rule, gene) for gene, rule in system.rules.items()])
        self._layers = [
            (
                np.array(list(gates)),
                np.concatenate(list(gates.values())),
                np.cumsum([0, *map(len, gates.values())])[:-1],
            )
            for _, gates in sorted(self._gates.items())
        ]
        self.targets = np.array([position[gene] for gene in system.rules])

    def __call__(self, states: np.ndarray) -> np.ndarray:
        """Return the production of `targets` at `states` (genes x samples)."""
        powers = np.clip(states[self._sources], 0, 1) ** self._hill
        signals = np.empty((len(self._depths), states.shape[1]))
        signals[: len(powers)] = self._gain * powers / (self._offset + self._slope * powers)
        for rows, inputs, first_inputs in self._layers:
            signals[rows] = np.multiply.reduceat(_read(signals, inputs), first_inputs)
        return _read(signals, self._outputs)

    def _wire(self, rule: Rule, target: str) -> _Signal:
        if isinstance(rule, str):
            return self._edge_rows[rule, target], False
        inputs = [self._wire(part, target) for part in rule.inputs]
        if rule.operator != "&":
            inputs = [(row, not complement) for row, complement in inputs]
        if rule.operator == "!":
            return inputs[0]
        row = len(self._depths)
        self._depths.append(1 + max(self._depths[source] for source, _ in inputs))
        self._gates[self._depths[row]][row] = inputs
        return row, rule.operator == "|"


def _read(signals: np.ndarray, wires: np.ndarray) -> np.ndarray:
    values = signals[wires[:, 0]]
    return np.where(wires[:, 1:], 1 - values, values)


def solve(
    system: System,
    starts: np.ndarray,
    times: Sequence[float],
    held: Mapping[str, float] | None = None,
) -> np.ndarray:
    """Return genes x trajectories x times from `starts` (genes x trajectories) at `times[0]`.

    Genes in `held` keep the given value throughout.
    """
    production = Circuit(system)
    states = np.array(starts, dtype=np.float64)
    speeds = np.ones(len(states))
    for gene, value in (held or {}).items():
        position = system.genes.index(gene)
        states[position], speeds[position] = value, 0
    targets = production.targets

    def derivative(_: float, flat: np.ndarray) -> np.ndarray:
        current = flat.reshape(states.shape)
        change = np.zeros_like(current)
        change[targets] = speeds[targets, None] * (production(current) - current[targets])
        return change.ravel()

    span = (times[0], times[-1])
    solution = solve_ivp(derivative, span, states.ravel(), t_eval=times, rtol=1e-6, atol=1e-7)
    if not solution.success:
        raise PhoenixError(f"The simulation failed: {solution.message}")
    return solution.y.reshape(*states.shape, len(times))


@dataclass(frozen=True)
class RandomStarts:
    expression: pd.DataFrame  # genes x samples
    samples: pd.DataFrame  # sample, trajectory, time
    prior: pd.DataFrame  # source, target, weight
    truth: pd.DataFrame  # source, target, weight, ec50, hill
    rules: pd.DataFrame  # target, rule

    def files(self) -> dict[str, pd.DataFrame]:
        return {f"{name}.tsv": table for name, table in vars(self).items()}


def run_random_starts(
    system: System,
    generator: np.random.Generator,
    starts: int | pd.DataFrame,
    times: Sequence[float],
    noise: float = 0.0,
    prior_noise: float = 0.0,
) -> RandomStarts:
    """Follow `starts`: a number of uniform draws, or a table with a column for each trajectory."""
    genes = pd.Index(system.genes, name="gene")
    if isinstance(starts, int):
        names = [f"s{number}" for number in range(1, starts + 1)]
        starts = pd.DataFrame(generator.random((len(genes), starts)), index=genes, columns=names)
    values = solve(system, starts.loc[genes].to_numpy(), times).reshape(len(genes), -1)
    values += generator.normal(0, noise, values.shape)
    samples = pd.DataFrame(
        [(f"{name}_t{time:.12g}", name, float(time)) for name in starts.columns for time in times],
        columns=["sample", "trajectory", "time"],
    )
    rules = [(target, format_rule(rule)) for target, rule in system.rules.items()]
    return RandomStarts(
        expression=pd.DataFrame(values.round(5), index=genes, columns=list(samples["sample"])),
        samples=samples,
        prior=corrupted_prior(system, prior_noise, generator),
        truth=system.edges,
        rules=pd.DataFrame(rules, columns=["target", "rule"]),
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
    prior = pd.DataFrame({"source": names[pairs // count], "target": names[pairs % count]})
    return sorted_edges(prior.assign(weight=system.edges.weight))
