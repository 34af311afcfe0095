"""Score one fold's fit on the libraries that it never saw, by the distributions of their cells."""

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.dynamics.forecaster import Forecaster
from phoenix_cli.fitting.cells.coherence import wiring_gain
from phoenix_cli.fitting.cells.distances import Slices
from phoenix_cli.fitting.cells.once import CellOutcome
from phoenix_cli.fitting.cells.sample import Sample
from phoenix_cli.fitting.cells.transport import earliest_cells
from phoenix_cli.fitting.holdout import gain
from phoenix_cli.fitting.unseen import score_unseen
from phoenix_cli.verdict import BASELINES, FoldScores

CELLS = 256  # of each set that is compared
MOST_LIBRARIES = 12


class Holdout:
    def __init__(
        self, outcome: CellOutcome, held_out: Sample, generator: np.random.Generator
    ) -> None:
        self.outcome, self.training, self.held_out = outcome, outcome.sample, held_out
        self.generator, self.grouping = generator, held_out.libraries.grouping
        self.forecaster = Forecaster(
            outcome.dynamics, self.grouping.arms, held_out.dataset.regulators, held_out.device
        )
        assert self.forecaster.field.landscape is not None
        self.landscape = self.forecaster.field.landscape
        places = self.landscape.projection @ self._on_states(self.training.values)
        self.slices = Slices(places, generator)

    def scores(self, unseen: np.ndarray) -> FoldScores:
        """`unseen` libraries have a perturbation that the fit never saw."""
        sample, libraries = self.held_out, self.held_out.libraries
        later = sample.seen[self.grouping.times[sample.seen] > self.training.times.min()]
        tested = later[~unseen[later]]
        tested = tested[np.argsort(-libraries.sizes[tested], kind="stable")][:MOST_LIBRARIES]
        errors = sample.values.new_zeros(1 + len(BASELINES), self.slices.size, len(tested))
        gene_errors = np.zeros(len(sample.means), np.float32)
        for column, library in enumerate(tested):
            errors[:, :, column], missed = self._compare(library)
            gene_errors += missed
        # `judge` multiplies the squares by the square of the scale.
        unit = float(self.outcome.atlas.lift.norm(dim=0).min()) / sample.dataset.scaling.spread
        ours, *theirs = errors * unit**0.5
        states, held_out = sample.tensor(libraries.states), np.isin(range(len(unseen)), sample.seen)
        return FoldScores(
            intervals=len(tested),
            cultures=len(tested),
            values=float(len(tested)),
            error=float(ours.square().sum()),
            gains=tuple(gain(ours, each) for each in theirs),
            wiring=wiring_gain(self.outcome, sample, self.generator),
            perturbations=score_unseen(
                self.forecaster, sample.dataset.prior, states, self.grouping, held_out, unseen
            ),
            gene_errors=gene_errors,
            gene_counts=np.full_like(gene_errors, len(tested)),
        )

    def _compare(self, library: int) -> tuple[Tensor, np.ndarray]:
        """Return the errors of the forecast and of each baseline, and the genes' squared errors."""
        training, landscape = self.training, self.landscape
        arm, time = self.grouping.arm[library], self.grouping.times[library]
        before, baselines = self._baselines(arm, time)
        start = self.forecaster.read(training.values[:, before], [self.grouping.arms[arm]] * CELLS)
        wait = np.array([time - training.times[before[0]]])
        forecast = self.forecaster.follow(start, wait).expression[0]
        measured = self._on_states(self.held_out.values[:, self.held_out.library == library])
        missed = (forecast.mean(1) - measured.mean(1)).square()
        # Forecast counts are expected values, so they borrow the noise of cells of a like time.
        counting = (1 - landscape.metacells.lasting[:, None] ** 2).sqrt()
        forecast += counting * landscape.read(training.values[:, baselines[-1]])[1]
        sets = [forecast, *(self._on_states(training.values[:, each]) for each in baselines)]
        truth, *others = (self.slices(landscape.projection @ each) for each in (measured, *sets))
        return truth - torch.stack(others), missed.cpu().numpy()

    def _baselines(self, arm: int, time: float) -> tuple[np.ndarray, list[np.ndarray]]:
        """Return training cells to start from, and cells that stand for each of BASELINES."""
        times, own = self.training.times, self.training.arm == arm
        every, before = np.arange(len(own)), earliest_cells(self.training, arm)
        if (earlier := own & (times < time)).any():
            before = every[earlier & (times == times[earlier].max())]
        starts = alike = self._draw(before)
        if (own & (times == time)).any():
            alike = self._draw(every[own & (times == time)])
        elif (later := own & (times > time)).any():
            first, last = times[before[0]], times[later].min()
            alike = self._mixed(
                before, every[own & (times == last)], (time - first) / (last - first)
            )
        flat = self._draw(every[own] if own.any() else every)
        return starts, [starts, self._draw(every), self._mixed(before, every, 0.5), flat, alike]

    def _on_states(self, values: Tensor) -> Tensor:
        """Take out the bias that the log gives small counts, as a forecast has none."""
        states, deviations, _ = self.landscape.read(values)
        return states + deviations

    def _draw(self, cells: np.ndarray, count: int = CELLS) -> np.ndarray:
        return np.resize(self.generator.permutation(cells), count)

    def _mixed(self, first: np.ndarray, second: np.ndarray, share: float) -> np.ndarray:
        count = round(share * CELLS)
        return np.append(self._draw(first, CELLS - count), self._draw(second, count))
