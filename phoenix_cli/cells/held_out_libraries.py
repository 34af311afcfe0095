"""Cross-validation of cells: score a fold model on libraries that it never saw.

    error = 2 E|X - Y| - E|X - X'| - E|Y - Y'|      (the energy distance of forecast and measured)

The wiring is scored by whether held-out cells of one state vary along the fitted edges.
"""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from phoenix_cli.cells.field_assembly import CellFit
from phoenix_cli.cells.gene_trends import cell_residuals
from phoenix_cli.cells.libraries import CellSample
from phoenix_cli.ode.forecaster import Forecaster
from phoenix_cli.tensors.linear_algebra import leading_components
from phoenix_cli.tensors.operations import group_means
from phoenix_cli.validation.held_out_perturbations import score_perturbations
from phoenix_cli.validation.held_out_samples import error_gain
from phoenix_cli.validation.verdict import BASELINES, FoldScores, Gain

DIRECTIONS, CUTS = 128, 32
COMPARED_CELLS = 256  # of each set that is compared
MOST_LIBRARIES = 12  # whose forecasts are scored
FEWEST_TESTED = 50  # cells, for the wiring's score
LATENT_FACTORS = 4
MOST_LEVERAGE = 0.5  # of a gene on the latent factors
LEFT_OVER = 0.1  # of a cell's deviation: what remains of latent factors, with any number of cells


class Slices:
    """Turns a set of cells into a vector, so that squared errors are energy distances.

    The vector holds the cells' distribution functions along random directions (Cramer's distance).
    """

    size = DIRECTIONS * CUTS

    def __init__(self, places: Tensor, generator: np.random.Generator) -> None:
        """`places` are axes x cells, and span the sets that will be compared."""
        axes = len(places)
        directions = places.new_tensor(generator.standard_normal((DIRECTIONS, axes)))
        self.directions = normalize(directions, dim=1)
        lowest, highest = (self.directions @ places).aminmax(dim=1, keepdim=True)
        self.cuts = lowest.lerp(highest, (torch.arange(CUTS, device=places.device) + 0.5) / CUTS)
        # A distance over the mean length of its shadow on a random direction.
        stretch = math.pi**0.5 * math.exp(math.lgamma((axes + 1) / 2) - math.lgamma(axes / 2))
        self.weights = (2 * stretch * (highest - lowest) / self.size).sqrt()

    def __call__(self, places: Tensor) -> Tensor:
        below = torch.searchsorted((self.directions @ places).sort(1).values, self.cuts)
        return (self.weights * below / places.shape[1]).flatten()


class Holdout:
    def __init__(self, fit: CellFit, held_out: CellSample) -> None:
        self.fit, self.training, self.held_out = fit, fit.atlas.sample, held_out
        self.generator, self.grouping = held_out.generator, held_out.libraries.grouping
        arms, regulators = self.grouping.arms, held_out.dataset.regulators
        self.forecaster = Forecaster(fit.dynamics, arms, regulators, held_out.device)
        assert self.forecaster.field.landscape is not None
        self.landscape = self.forecaster.field.landscape
        places = self.landscape.projection @ self._on_states(self.training.values)
        self.slices = Slices(places, self.generator)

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
        unit = float(self.fit.atlas.lift.norm(dim=0).min()) / sample.dataset.scaling.spread
        ours, *theirs = errors * unit**0.5
        states, held_out = sample.tensor(libraries.states), np.isin(range(len(unseen)), sample.seen)
        return FoldScores(
            intervals=len(tested),
            cultures=len(tested),
            values=float(len(tested)),
            error=float(ours.square().sum()),
            gains=tuple(error_gain(ours, each) for each in theirs),
            wiring=_wiring_gain(self.fit, sample),
            perturbations=score_perturbations(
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
        arms = [self.grouping.arms[arm]] * COMPARED_CELLS
        start = self.forecaster.read(training.values[:, before], arms)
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
        every, before = np.arange(len(own)), self.training.earliest(arm)
        if (earlier := own & (times < time)).any():
            before = every[earlier & (times == times[earlier].max())]
        starts = alike = self._draw(before)
        if (own & (times == time)).any():
            alike = self._draw(every[own & (times == time)])
        elif (later := own & (times > time)).any():
            first, last = times[before[0]], times[later].min()
            share = (time - first) / (last - first)
            alike = self._mixed(before, every[own & (times == last)], share)
        flat = self._draw(every[own] if own.any() else every)
        return starts, [starts, self._draw(every), self._mixed(before, every, 0.5), flat, alike]

    def _on_states(self, values: Tensor) -> Tensor:
        """Take out the bias that the log gives small counts, as a forecast has none."""
        states, deviations, _ = self.landscape.read(values)
        return states + deviations

    def _draw(self, cells: np.ndarray, count: int = COMPARED_CELLS) -> np.ndarray:
        return np.resize(self.generator.permutation(cells), count)

    def _mixed(self, first: np.ndarray, second: np.ndarray, share: float) -> np.ndarray:
        count = round(share * COMPARED_CELLS)
        return np.append(self._draw(first, COMPARED_CELLS - count), self._draw(second, count))


def _wiring_gain(fit: CellFit, held_out: CellSample) -> Gain | None:
    """Sum how each regulator's gene and targets covary, beyond what any shuffle of them would.

    Latent factors that many genes share covary without any wiring, so they are taken out.
    """
    if len(held_out.rows) < FEWEST_TESTED:
        return None
    atlas, wiring, units = fit.atlas, fit.wiring, fit.wiring.trends.units[:, None]
    left, shares = cell_residuals(held_out, atlas, held_out.rows, held_out.values)
    means, sizes = group_means(left, held_out.library)
    left -= means[:, held_out.library]
    deviations = left.std(1, keepdim=True, correction=0) + 1e-6
    left /= deviations
    # A held-out time has states that no metacell has, and its cells spread out along them.
    largest = sizes.topk(int((sizes > 0).sum().clamp(max=LATENT_FACTORS))).indices
    unseen = (means / deviations)[:, largest]
    own, _ = leading_components(left, LATENT_FACTORS, held_out.generator)
    noise = (held_out.values - atlas.metacells.means @ shares).std(1, keepdim=True, correction=0)
    # The metacells were told apart along the first of these, and depth acts along the last two.
    shared = torch.cat([atlas.lift / (noise + 1e-6), unseen, own, units, torch.ones_like(units)], 1)
    axes, loadings = torch.linalg.qr(shared).Q, wiring.weights.clone()
    if axes.shape[1] >= len(axes) or not loadings.any():
        return None
    positions = held_out.dataset.regulators[wiring.regulators]
    measured = positions < len(units)
    loadings[positions[measured], measured.nonzero()[0]] = units[positions[measured], 0]
    # No few genes may decide the test, least of all those that make up the latent factors.
    limit = loadings.abs().amax(0).median() / 2
    loadings = loadings.clamp(-limit, limit) * (axes.square().sum(1, keepdim=True) < MOST_LEVERAGE)
    left -= axes @ (axes.T @ left)
    lengths, squares = loadings.square().sum(1), left.square()
    agreements = (loadings.T @ left).square().sum(0) - lengths @ squares
    # Taking the latent factors out makes even independent genes covary, by this much.
    by_chance = lengths @ axes.square().sum(1) - (loadings.T @ axes).square().sum()
    agreements -= by_chance * squares.sum(0) / (len(axes) - axes.shape[1])
    # Cells are no replicates, so the verdict takes the variance from how the folds differ.
    return Gain(float(agreements.mean() / agreements.std()) - LEFT_OVER, 0.0, 0.0)
