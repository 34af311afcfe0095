"""A regulator's activity: a = mrna * s(x) + z + level + what time, inputs and conditions add.

z follows lagged * s(x) at the protein's rate. An unmeasured regulator has neither part.
"""

from dataclasses import dataclass

from phoenix_cli.core.arrays import Array
from phoenix_cli.data.values.scaling import CENTRE


def saturated(states: Array) -> Array:
    """The paper's s(x) = (x - 0.5) / (1 + |x - 0.5|)."""
    centred = states - CENTRE
    return centred / (1 + abs(centred))


@dataclass(frozen=True)
class Activity:
    """Every array has a row per regulator."""

    genes: Array  # int64: its own; any one for an unmeasured regulator
    mrna: Array
    lagged: Array
    level: Array
    responses: Array  # to the features of time, inputs, conditions and perturbations
    floor: Array  # where a knock-out holds it
    ceiling: Array  # where over-expression does
    remains: Array  # the share of its distance from the floor that a knock-down leaves

    def value(self, own_states: Array, proteins: Array, driven: Array) -> tuple[Array, Array]:
        """Return the activities, and the goals of the lagging parts."""
        own = saturated(own_states)
        return (driven + proteins).addcmul_(own, self.mrna[:, None]), own * self.lagged[:, None]
