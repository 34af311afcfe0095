"""How stimuli change the activity of proteins, before any mRNA moves."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from phoenix_cli.simulation.arms import Arm, by_name
from phoenix_cli.simulation.wiring import summing

_GATED_SHARE = 0.25


class Signalling:
    """The log2 factor on each regulator's activity, in cultures that get their doses at time 0.

    A gate links a stimulus to a regulator. Its signal s follows dose / (dose + ec50) at the rate
    `onset`, and a brake b follows `adaptation` * s at the rate `adapting`. It adds
    `strength` * (s - b).
    """

    def __init__(self, gates: pd.DataFrame, regulators: pd.Index, arms: Sequence[Arm]) -> None:
        strength, ec50, self._onset, self._adaptation, self._adapting = (
            gates[["strength", "ec50", "onset", "adaptation", "adapting"]].to_numpy().T[..., None]
        )
        of_gate, stimuli = gates.stimulus.factorize()
        doses = np.column_stack([by_name(arm.doses, pd.Index(stimuli), 0.0) for arm in arms])[
            of_gate
        ]
        self._height = strength * doses / (doses + ec50)
        self._washouts = np.array([arm.washout for arm in arms], float)
        self._by_regulator = summing(gates.regulator, regulators)

    def __call__(self, time: float) -> np.ndarray:
        """Return regulators x cultures."""
        # The equations are linear, so a wash-out is a second step, downwards.
        since_washout = np.zeros_like(self._washouts)
        np.subtract(time, self._washouts, out=since_washout, where=time > self._washouts)
        return self._by_regulator @ (self._height * (self._step(time) - self._step(since_washout)))

    def _step(self, time: float | np.ndarray) -> np.ndarray:
        fast, slow = np.exp(-self._onset * time), np.exp(-self._adapting * time)
        brake = 1 - (self._onset * slow - self._adapting * fast) / (self._onset - self._adapting)
        return 1 - fast - self._adaptation * brake


def random_gates(
    stimuli: Sequence[str], regulators: pd.Index, generator: np.random.Generator
) -> pd.DataFrame:
    """Let each stimulus gate some regulators from the first half, where the cascades begin."""
    upstream = regulators[: max(2, len(regulators) // 2)]
    each = max(2, round(_GATED_SHARE * len(regulators)))
    count = each * len(stimuli)
    return pd.DataFrame(
        {
            "stimulus": np.repeat(stimuli, each),
            "regulator": np.concatenate([generator.choice(upstream, each, False) for _ in stimuli]),
            "strength": generator.uniform(1.5, 3, count)
            * generator.choice([1, -1], count, p=[0.75, 0.25]),
            "ec50": generator.lognormal(np.log(1.5), 0.5, count),
            "onset": generator.uniform(3, 10, count),
            "adaptation": generator.uniform(0.6, 1, count) * (np.arange(count) % each % 2),
            "adapting": generator.uniform(0.2, 0.8, count),
        }
    )
