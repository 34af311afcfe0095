"""The doses of a series of end points that can be predicted from those on either side."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from phoenix_cli.design.arms import Arm


def interior_doses(arms: Sequence[Arm], own_effect: tuple[int, ...]) -> dict[int, tuple[int, int]]:
    """Return each such arm's two neighbours, series by series and in the order of the doses.

    A series raises one input alone, in unperturbed arms of one kind.
    """
    doses = np.array([arm.schedule[-1][1] for arm in arms])
    raised, series = doses > doses.min(0), defaultdict(list)
    for place, column in enumerate(doses.T):
        for number in np.argsort(column, kind="stable").tolist():
            if not arms[number].perturbations and not np.delete(raised[number], place).any():
                series[place, arms[number].treatment(own_effect)[0]].append(number)
    return {
        middle: (below, above)
        for line in series.values()
        for below, middle, above in zip(line, line[1:], line[2:], strict=False)
    }
