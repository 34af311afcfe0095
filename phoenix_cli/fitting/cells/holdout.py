"""Score one fold's fit on the libraries that it never saw, by the distributions of their cells."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.design.arms import Arm
from phoenix_cli.dynamics.forecaster import Forecaster
from phoenix_cli.fitting.cells.covariation import residuals
from phoenix_cli.fitting.cells.distances import distances
from phoenix_cli.fitting.cells.once import CellOutcome
from phoenix_cli.fitting.cells.sample import Sample
from phoenix_cli.fitting.cells.transport import earliest_cells
from phoenix_cli.fitting.contrasts import group_means
from phoenix_cli.verdict import BASELINES, FoldScores, Gain, Unseen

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
            values=float(len(tested)),
            error=float(errors[0]),
            gains=tuple(
                Gain(*map(float, each))
                for each in zip(sizes[1:], variances[1:], errors[1:], strict=True)
            ),
            wiring=self._wiring(),
            perturbations=tuple(
                self._unseen(arm) for arm in np.unique(self.grouping.arm[later[unseen[later]]])
            ),
            gene_errors=gene_errors,
            gene_counts=np.full_like(gene_errors, len(tested)),
        )

    def _compare(self, library: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the energy distances, the gains and their variances; and each gene's squared error."""
        assert self.landscape is not None
        training, landscape, draw = self.training, self.landscape, self._draw
        arm, time = self.grouping.arm[library], self.grouping.times[library]
        own = training.arm == arm
        earlier, later = own & (training.times < time), own & (training.times > time)
        before = earliest_cells(training, arm)
        if earlier.any():
            before = np.flatnonzero(earlier & (training.times == training.times[earlier].max()))
        wait, anywhere = time - training.times[before[0]], np.arange(len(own))
        if (own & (training.times == time)).any():
            alike = draw(np.flatnonzero(own & (training.times == time)))
        elif later.any():
            following = training.times[later].min()
            share = wait / (wait + following - time)
            alike = self._mixed(
                before, np.flatnonzero(later & (training.times == following)), share
            )
        else:
            alike = draw(before)
        starts = draw(before)
        start = self.forecaster.read(
            training.values[:, starts], [self.grouping.arms[arm]] * len(starts)
        )
        forecast = self.forecaster.follow(start, np.array([wait])).expression[0]
        states, deviations, _ = landscape.read(
            self.held_out.values[:, self.held_out.library == library]
        )
        measured = states + deviations
        missed = (forecast.mean(1) - measured.mean(1)).square()
        counting = (1 - landscape.metacells.lasting[:, None] ** 2).sqrt()
        forecast += counting * landscape.read(training.values[:, draw(alike, len(starts))])[1]
        others = [
            starts,
            draw(anywhere),
            self._mixed(before, anywhere, 0.5),
            draw(np.flatnonzero(own) if own.any() else anywhere),
            alike,
        ]
        sets = [
            forecast,
            *(torch.add(*landscape.read(training.values[:, each])[:2]) for each in others),
        ]
        places = torch.stack([(landscape.projection @ each).T for each in sets])
        cells = (landscape.projection @ measured[:, : 2 * CELLS]).T[None]
        centre = cells.mean(1, keepdim=True)
        places, cells = places - centre, cells - centre

        def within(points: Tensor) -> Tensor:
            return distances(points, points).sum((1, 2)) / max(
                points.shape[1] ** 2 - points.shape[1], 1
            )

        across = distances(places, cells.expand(len(sets), -1, -1))
        by_cell = 2 * across.mean(1) - (within(places) + within(cells))[:, None]
        by_forecast = 2 * (across.mean(2) - distances(places, places).mean(2))
        gains, drawn = by_cell - by_cell[0], by_forecast.var(1) / CELLS
        variances = gains.var(1, correction=0) / cells.shape[1] + drawn + drawn[0]
        scores = torch.stack([by_cell.mean(1).clamp(min=0), gains.mean(1), variances])
        return scores.cpu().numpy(), missed.cpu().numpy()

    def _draw(self, cells: np.ndarray, count: int = CELLS) -> np.ndarray:
        return np.resize(self.generator.permutation(cells), count)

    def _mixed(self, first: np.ndarray, second: np.ndarray, share: float) -> np.ndarray:
        count = round(share * CELLS)
        return np.append(self._draw(first, CELLS - count), self._draw(second, count))

    def _wiring(self) -> Gain | None:
        """Do held-out cells of one state vary along the edges?

        The programmes that many genes share would do that without any wiring, so they are taken
        out. What remains is how each gene goes with its regulators' mRNAs.
        """
        held_out, atlas, wiring = self.held_out, self.outcome.atlas, self.outcome.wiring
        positions = held_out.dataset.regulators[wiring.regulators]
        measured = positions < len(held_out.means)
        shares = atlas.metacells.memberships(atlas.projection @ held_out.values)
        left = residuals(held_out, atlas, held_out.rows, held_out.values, shares)
        left -= group_means(left, held_out.library)[0][:, held_out.library]
        left /= left.std(1, keepdim=True) + 1e-6
        # The metacells were told apart along the first of these, and depth acts along the last two.
        units = wiring.courses.units[:, None]
        shared = torch.cat([atlas.lift, units, torch.ones_like(units)], 1)
        if held_out.counted:
            shared[:, :-2] /= (held_out.values - atlas.metacells.means @ shares).std(
                1, keepdim=True
            ) + 1e-6
        else:
            shared[:, :-2] *= units
        axes = torch.linalg.qr(shared).Q
        left -= axes @ (axes.T @ left)
        weights, sources = (
            wiring.weights[:, measured] / units[positions[measured], 0],
            positions[measured],
        )
        if left.shape[1] < CELLS // 4 or axes.shape[1] >= len(axes) or not weights.any():
            return None
        # Taking those out makes even independent genes covary, by this much.
        by_chance = -(weights * (axes @ axes[sources].T)).sum()
        by_chance = by_chance * left.square().sum(0) / (len(axes) - axes.shape[1])
        agreements = (weights @ left[sources] * left).sum(0) - by_chance
        # A cell's agreement is its own draw, however many genes it sums over.
        size = float(agreements.sum())
        return Gain(size, float(agreements.var()) * len(agreements), 0.0)

    def _unseen(self, number: int) -> Unseen:
        training, held_out, arm = self.training, self.held_out, self.grouping.arms[number]
        own = (held_out.arm == number) & (held_out.times > training.times.min())
        times, sizes = np.unique(held_out.times[own], return_counts=True)
        weights = held_out.tensor(sizes / sizes.sum())
        treatment = self.grouping.treatments[held_out.library[own][0]]

        def mean_at_times(perturbed: bool) -> Tensor:
            means = []
            for time in times:
                found = [
                    (
                        each,
                        (self.grouping.perturbed[each.library] == perturbed)
                        & (each.times == time)
                        & (self.grouping.treatments[each.library] == treatment)
                        & (each.arm != number),
                    )
                    for each in (training, held_out)
                ]
                source, cells = next(
                    (pair for pair in found if pair[1].any()),
                    (training, np.ones(len(training.arm), bool)),
                )
                means.append(source.values[:, cells].mean(1))
            return weights @ torch.stack(means)

        def forecast(arm: Arm) -> Tensor:
            start = self.forecaster.read(training.values[:, starts], [arm] * len(starts))
            return weights @ self.forecaster.follow(
                start, times - training.times.min()
            ).expression.mean(2)

        starts, controls = (
            self._draw(earliest_cells(training, number), MEAN_CELLS),
            mean_at_times(False),
        )
        dynamics = self.forecaster.dynamics
        features = dynamics.shifted(arm, arm.perturbations, self.forecaster.places, times)
        shared = self.forecaster.field.responses[:, dynamics.course.size :] @ (
            weights @ held_out.tensor(features)
        )
        change = forecast(arm) - forecast(replace(arm, perturbations=()))
        parts = torch.stack(
            [
                change - shared,
                shared,
                held_out.values[:, own].mean(1) - controls,
                mean_at_times(True) - controls,
            ]
        )
        genes = ~np.isin(np.arange(len(controls)), [each.regulator for each in arm.perturbations])
        return Unseen(
            parts[:, genes].cov().cpu().numpy(),
            all(each.mode != "kd" for each in arm.perturbations),
        )
