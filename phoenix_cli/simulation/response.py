"""An organism's noise-free response to doses and perturbations.

d mRNA / dt    = decay * (transcription(activities) - mRNA)
d protein / dt = turnover * (mRNA - protein)
activity       = protein * signalling * perturbation * the culture's own factor
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp

from phoenix_cli.errors import PhoenixError
from phoenix_cli.simulation.draws import summing
from phoenix_cli.simulation.organism import Organism, Regimen, by_name, perturbed_folds, time_grid
from phoenix_cli.simulation.promoters import Promoters

_VALUES_AT_ONCE = 2**17  # edges x cultures: small enough for the processor's cache


@dataclass(frozen=True)
class Response:
    """log2 values against the wild type at rest, with a column for each arm and time."""

    expression: pd.DataFrame  # the measured genes
    activity: pd.DataFrame  # all regulators


def respond(organism: Organism, arms: Mapping[str, Regimen], times: Sequence[float]) -> Response:
    """Follow one culture of each arm from its own state of rest. Times are in hours."""
    grid = time_grid(times)
    mrna = np.empty((len(organism.genes), len(arms), len(grid)))
    activity = np.empty((len(organism.regulators), len(arms), len(grid)))
    cultures = list(arms.values())
    at_once = max(1, _VALUES_AT_ONCE // max(1, len(organism.edges)))
    for rewired in {tuple(arm.rewired) for arm in cultures}:
        solver = _Solver(organism.rewired(rewired))
        alike = [number for number, arm in enumerate(cultures) if tuple(arm.rewired) == rewired]
        for start in range(0, len(alike), at_once):
            batch = alike[start : start + at_once]
            mrna[:, batch], activity[:, batch] = solver.solve([cultures[n] for n in batch], grid)
    columns = pd.MultiIndex.from_product([list(arms), list(times)], names=["arm", "time"])

    def table(values: np.ndarray, genes: pd.Index) -> pd.DataFrame:
        return pd.DataFrame(np.log2(values.reshape(len(genes), -1)), genes, columns)

    return Response(
        expression=table(mrna, organism.genes.index).loc[organism.measured],
        activity=table(activity, organism.regulators).sort_index(),
    )


def perturbation_effects(
    organism: Organism, perturbations: Sequence[str], time: float, arm: Regimen | None = None
) -> pd.DataFrame:
    """Return genes x perturbations: the log2 change at `time` from adding each one to `arm`."""
    arm = arm or Regimen()
    names = ["", *perturbations]
    arms = {name: replace(arm, perturbation=f"{arm.perturbation}+{name}") for name in names}
    levels = respond(organism, arms, [time]).expression.droplevel("time", axis=1)
    return levels[list(perturbations)].sub(levels[""], axis=0).rename_axis(columns=None)


class _Signalling:
    """The log2 factor on each regulator's activity, in cultures that get their doses at time 0.

    A gate links a stimulus to a regulator. Its signal s follows dose / (dose + ec50) at the rate
    `onset`, and a brake b follows `adaptation` * s at the rate `adapting`. It adds
    `strength` * (s - b).
    """

    def __init__(self, gates: pd.DataFrame, regulators: pd.Index, arms: Sequence[Regimen]) -> None:
        constants = gates[["strength", "ec50", "onset", "adaptation", "adapting"]].to_numpy()
        strength, ec50, self._onset, self._adaptation, self._adapting = constants.T[..., None]
        of_gate, stimuli = gates.stimulus.factorize()
        doses = np.column_stack([by_name(arm.doses, pd.Index(stimuli), 0.0) for arm in arms])
        self._height = strength * doses[of_gate] / (doses[of_gate] + ec50)
        self._by_regulator = summing(gates.regulator, regulators)

    def __call__(self, time: float) -> np.ndarray:
        """Return regulators x cultures, from the linear equations' response to a step."""
        fast, slow = np.exp(-self._onset * time), np.exp(-self._adapting * time)
        brake = 1 - (self._onset * slow - self._adapting * fast) / (self._onset - self._adapting)
        return self._by_regulator @ (self._height * (1 - fast - self._adaptation * brake))


class _Solver:
    def __init__(self, organism: Organism) -> None:
        self._organism = organism
        self._transcription = self._relative_to_rest(organism.genes.index)
        self._cascades = self._relative_to_rest(organism.regulators)

    def solve(self, arms: Sequence[Regimen], times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return mRNAs and activities, each as genes x arms x times."""
        regulators = self._organism.regulators
        own = np.column_stack([by_name(arm.folds, regulators, 1.0) for arm in arms])
        perturbed = np.column_stack([perturbed_folds(arm.perturbation, regulators) for arm in arms])
        acute = np.array([arm.acute for arm in arms])
        before = own * np.where(acute, 1, perturbed)
        signalling = _Signalling(self._organism.gates, regulators, arms)

        def factors(time: float) -> np.ndarray:
            return own * perturbed * 2 ** signalling(time)

        rest = self._steady_state(before)
        states = np.repeat(rest[..., None], len(times), axis=2)
        if (passing := (times > 0) & np.isfinite(times)).any():
            states[..., passing] = self._follow(rest, factors, times[passing])
        if np.isinf(times[-1]):
            states[..., -1] = self._steady_state(factors(np.inf))
        mrna, proteins = np.split(states, [len(self._organism.genes)])
        # A drug leaves the mRNA alone, and so does a knock-out by a small change of sequence.
        hidden = acute | self._organism.proteins.keeps_mrna.to_numpy()[:, None]
        mrna[: len(regulators)] *= np.where(hidden, 1, perturbed)[..., None]
        return mrna, proteins * np.dstack([factors(time) if time else before for time in times])

    def _relative_to_rest(self, targets: pd.Index) -> Callable[[np.ndarray], np.ndarray]:
        organism = self._organism
        promoters = Promoters(organism.edges, organism.regulators, targets, organism.kinetics)
        at_rest = promoters(np.ones((len(organism.regulators), 1)))
        return lambda activity: promoters(activity) / at_rest

    def _steady_state(self, factors: np.ndarray) -> np.ndarray:
        """Return mRNAs above proteins. The iteration contracts, since feedback loops are weak."""
        proteins = np.ones_like(factors)
        for _ in range(10_000):
            earlier, proteins = proteins, self._cascades(proteins * factors)
            if np.allclose(proteins, earlier, rtol=1e-10, atol=0):
                return np.vstack([self._transcription(proteins * factors), proteins])
        raise PhoenixError("The simulated cells come to no rest: their feedback is too strong.")

    def _follow(
        self, start: np.ndarray, factors: Callable[[float], np.ndarray], times: np.ndarray
    ) -> np.ndarray:
        genes, proteins = self._organism.genes, self._organism.proteins
        rates = np.concatenate([genes.decay, proteins.turnover])[:, None]

        def derivative(time: float, flat: np.ndarray) -> np.ndarray:
            state = flat.reshape(start.shape)
            transcription = self._transcription(state[len(genes) :] * factors(time))
            return (rates * (np.vstack([transcription, state[: len(proteins)]]) - state)).ravel()

        span = (0, times[-1])
        solution = solve_ivp(derivative, span, start.ravel(), t_eval=times, rtol=1e-6, atol=1e-9)
        return solution.y.reshape(*start.shape, len(times))
