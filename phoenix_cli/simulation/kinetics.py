"""Solve dx/dt = rate * (rule(f(regulators)) - x), f being each edge's normalised Hill function."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.integrate import solve_ivp

from phoenix_cli.errors import PhoenixError
from phoenix_cli.simulation.rules import Rule
from phoenix_cli.simulation.system import System

_Signal = tuple[int, bool]  # a row of the table of signals, and whether to take 1 minus it


class Production:
    """All rules as one circuit, evaluated a layer of gates at a time.

    By De Morgan's law every gate is a product of signals, some of them complemented.
    """

    def __init__(self, system: System) -> None:
        position = {gene: number for number, gene in enumerate(system.genes)}
        edges = system.edges
        self._sources = edges.source.map(position).to_numpy()
        self._hill = edges.hill.to_numpy()[:, None]
        half = edges.ec50.to_numpy()[:, None] ** self._hill
        # B x^n / (B - 1 + x^n) with B multiplied out, since B is infinite where ec50^n is 1/2.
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


def solve(
    system: System,
    starts: np.ndarray,
    times: Sequence[float] | np.ndarray,
    held: Mapping[str, float] | None = None,
    rates: np.ndarray | None = None,
) -> np.ndarray:
    """Return genes x trajectories x times from `starts` (genes x trajectories) at `times[0]`.

    Genes in `held` keep the given value throughout. `rates` are per gene, 1 by default.
    """
    production = Production(system)
    states = np.array(starts, dtype=np.float64)
    speeds = np.ones(len(states)) if rates is None else np.array(rates, dtype=np.float64)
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


def _read(signals: np.ndarray, wires: np.ndarray) -> np.ndarray:
    values = signals[wires[:, 0]]
    return np.where(wires[:, 1:], 1 - values, values)
