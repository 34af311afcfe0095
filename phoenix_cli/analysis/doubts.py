"""What widens an interval beyond the errors that held-out samples showed."""

from collections.abc import Sequence

import numpy as np

from phoenix_cli.analysis.manipulations import Manipulation
from phoenix_cli.margins import Doubts
from phoenix_cli.model import Model

FAR_BEYOND = 0.3  # of a knock-out's depth: with this much outside the observed range, doubt is full
ONSET_RATE = 2.0


class Doubter:
    def __init__(self, model: Model) -> None:
        self._model, self._scorer = model, model.scorer()
        self._places = {position: n for n, position in enumerate(model.regulators.tolist())}
        field, self._extrapolation = model.dynamics.field, 0.0
        if field.activity is not None and field.direct is not None:
            floor = field.activity.floor
            unseen = np.median((field.direct.lowest - floor) / np.maximum(-floor, 1e-3))
            self._extrapolation = float(np.clip(unseen / FAR_BEYOND, 0, 1)) ** 2

    def about(self, manipulations: Sequence[Manipulation], times: np.ndarray) -> Doubts:
        """For changes laid out as times x genes x manipulations. `times` are in the user's unit."""
        model = self._model
        touched = [
            (self._places[position], column)
            for column, each in enumerate(manipulations)
            for position in (*(p.regulator for p in each.perturbations), *dict(each.held))
            if position in self._places
        ]
        scores = np.zeros((len(manipulations), len(model.genes)), np.float32)
        if touched and model.evidence is not None and model.evidence.calibrated:
            sources = np.unique([source for source, _ in touched])
            # A score is -log(1 - probability), so those of several regulators add up.
            found = self._scorer.block(sources, tabled_only=False)[0]
            for source, column in touched:
                scores[column] += found[sources.searchsorted(source)]
        onset = -np.expm1(-ONSET_RATE * times / model.scaling.time_unit).astype(np.float32)
        edges = np.ascontiguousarray(-np.expm1(-scores).T)
        return Doubts(edges, onset[:, None, None], self._extrapolation, len(model.regulators))


def start_variances(model: Model, times: np.ndarray) -> np.ndarray:
    """Return times x genes x 1: how much a culture's own start still moves it by then.

    Held-out forecasts were told that start, and one from the fitted start is not.
    """
    reading, grid = model.dynamics.reading, np.nan_to_num(times / model.scaling.time_unit)
    if reading is None or model.preparation.replication != "trajectories":
        return np.zeros((len(times), 1, 1), np.float32)
    grid = np.minimum(grid, 1e6)[:, None]
    kept = reading.lasting * np.exp(-2 * reading.drift * grid)
    kept += reading.fading * np.exp(-2 * model.dynamics.field.rate * grid)
    return (reading.usual**2 * kept).astype(np.float32)[:, :, None]
