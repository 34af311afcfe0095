"""What each edge adds to its target along an arm's trajectory, with the field taken as linear.

contribution = the edge's slope * its source's activity, delayed at its target's rate
"""

import numpy as np

from phoenix_cli.comparison.contrast import Contrast
from phoenix_cli.experiment.arms import Arm, Grouping
from phoenix_cli.model import Model
from phoenix_cli.network import probable_pairs
from phoenix_cli.ode.delays import delay_filters

RATE_STEP = 1.3  # genes' rates are rounded to powers of this


class Contributions:
    """Arrays have a row for each of the field's edges, sorted by regulator and then by target."""

    def __init__(self, model: Model) -> None:
        assert model.profiles is not None
        self.profiles, field = model.profiles, model.dynamics.field
        edges = field.edge_slopes
        self.sources, self.targets = edges.rows, edges.columns
        self.spread = model.scaling.spread
        self.slopes = edges.values * self.spread  # on the fitted scale, per activity
        pairs = self.sources * len(model.genes) + self.targets
        self.probable = np.isin(pairs, probable_pairs(model))
        powers = np.log(field.rate[self.targets].clip(1e-2, 1e2)) / np.log(RATE_STEP)
        powers, self._kinds = np.unique(powers.round(), return_inverse=True)
        self._rates = RATE_STEP**powers

    def differences(self, contrast: Contrast) -> np.ndarray:
        """Return how far each source's delayed activity differs, at each compared time."""
        theirs = contrast.at_reference(lambda groups: self.delayed(contrast.arms[1], groups))
        return self.delayed(contrast.arms[0], contrast.target) - theirs

    def delayed(self, arm: int, groups: np.ndarray) -> np.ndarray:
        """Return each source's activity at these groups of an arm, delayed at its target's rate."""
        trajectory = self.profiles.groups_of(arm)
        times, zeros = self.profiles.times[trajectory], np.zeros(len(trajectory), int)
        previous = np.where(np.isinf(times), -1, np.arange(len(times)) - 1)
        series = Grouping((Arm(0),), zeros, zeros > 0, times, zeros, previous, zeros)
        wanted = times.searchsorted(self.profiles.times[groups])
        filters = delay_filters(series, self._rates)[0][:, wanted]
        delayed = self.profiles.activities[:, trajectory] @ filters.transpose(0, 2, 1)
        return delayed[self._kinds, self.sources]
