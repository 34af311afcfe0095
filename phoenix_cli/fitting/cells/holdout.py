"""Score one fold's fit on the libraries that it never saw, by the distributions of their cells."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.dynamics.forecaster import Forecaster, Intervention
from phoenix_cli.fitting.cells.coherence import wiring_gain
from phoenix_cli.fitting.cells.distances import compare_sets
from phoenix_cli.fitting.cells.once import CellOutcome
from phoenix_cli.fitting.cells.sample import Sample
from phoenix_cli.fitting.cells.transport import earliest_cells
from phoenix_cli.fitting.unseen import unseen_of
from phoenix_cli.stacking import Unseen
from phoenix_cli.verdict import BASELINES, FoldScores, Gain

CELLS = 256  # of each set that is compared
MOST_LIBRARIES = 12
MEAN_CELLS = 64  # forecast for a mean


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

    def scores(self, unseen: np.ndarray) -> FoldScores:
        """`unseen` libraries have a perturbation that the fit never saw."""
        libraries = np.unique(self.held_out.library)
        later = libraries[self.grouping.times[libraries] > self.training.times.min()]
        tested = later[~unseen[later]]
        tested = tested[np.argsort(-self.held_out.libraries.sizes[tested], kind="stable")][
            :MOST_LIBRARIES
        ]
        totals, gene_errors = (
            np.zeros((3, 1 + len(BASELINES))),
            np.zeros(len(self.training.means), np.float32),
        )
        for library in tested:
            scores, missed = self._compare(library)
            totals, gene_errors = totals + scores, gene_errors + missed
        # `judge` takes errors for squares, and multiplies them by the square of the scale.
        unit = (
            float(self.outcome.atlas.lift.norm(dim=0).min()) / self.held_out.dataset.scaling.spread
        )
        errors, sizes, variances = totals * np.array([[unit], [unit], [unit**2]])
        return FoldScores(
            intervals=len(tested),
            cultures=len(tested),
            values=float(len(tested)),
            error=float(errors[0]),
            gains=tuple(
                Gain(*map(float, each))
                for each in zip(sizes[1:], variances[1:], errors[1:], strict=True)
            ),
            wiring=wiring_gain(self.outcome, self.held_out, self.generator),
            perturbations=tuple(
                self._unseen(arm) for arm in np.unique(self.grouping.arm[later[unseen[later]]])
            ),
            gene_errors=gene_errors,
            gene_counts=np.full_like(gene_errors, len(tested)),
        )

    def _compare(self, library: int) -> tuple[np.ndarray, np.ndarray]:
        """Return `compare_sets` of the forecast and the baselines, and genes' squared errors."""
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
        cells = measured[:, self.generator.permutation(measured.shape[1])[: 2 * CELLS]]
        places = (landscape.projection @ torch.stack(sets)).mT
        scores = compare_sets(places, (landscape.projection @ cells).T)
        return scores.cpu().numpy(), missed.cpu().numpy()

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

    def _unseen(self, number: int) -> Unseen:
        training, held_out, arm = self.training, self.held_out, self.grouping.arms[number]
        own = (held_out.arm == number) & (held_out.times > training.times.min())
        times, sizes = np.unique(held_out.times[own], return_counts=True)
        weights, forecaster = held_out.tensor(sizes / sizes.sum()), self.forecaster
        starts = training.values[:, self._draw(earliest_cells(training, number), MEAN_CELLS)]
        plain = forecaster.read(starts, [replace(arm, perturbations=())] * MEAN_CELLS)
        perturbed, unperturbed = (
            weights @ forecaster.follow(plain, times, [each] * MEAN_CELLS).expression.mean(2)
            for each in (Intervention(arm.perturbations), Intervention())
        )
        controls, others = (
            weights @ torch.stack([self._peers(number, time, kind) for time in times])
            for kind in (False, True)
        )
        measured = held_out.values[:, np.flatnonzero(own)].mean(1) - controls
        means = torch.stack([perturbed - unperturbed, measured, others - controls, 0 * measured])
        return unseen_of(forecaster, training.dataset.prior, arm, times, means)

    def _peers(self, arm: int, time: float, perturbed: bool) -> Tensor:
        """Return the mean of other arms' cells of this treatment and time, trained on or not."""
        grouping = self.grouping
        alike = grouping.treatments == grouping.treatments[grouping.arm == arm][0]
        alike &= (
            (grouping.perturbed == perturbed) & (grouping.times == time) & (grouping.arm != arm)
        )
        for sample in (self.training, self.held_out):
            if alike[sample.library].any():
                return sample.values[:, alike[sample.library]].mean(1)
        return self.training.values.mean(1)
