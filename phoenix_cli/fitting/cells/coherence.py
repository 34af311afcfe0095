"""Does the wiring matter? Ask whether held-out cells of one state vary along the fitted edges."""

import numpy as np
import torch

from phoenix_cli.fitting.cells.atlas import leading_components
from phoenix_cli.fitting.cells.covariation import residuals
from phoenix_cli.fitting.cells.once import CellOutcome
from phoenix_cli.fitting.cells.sample import Sample
from phoenix_cli.fitting.contrasts import group_means
from phoenix_cli.verdict import Gain

FEWEST_CELLS = 50
PROGRAMMES = 4
MOST_LEVERAGE = 0.5
LEFT_OVER = 0.1  # of a cell's deviation: what remains of programmes, however many cells there are


def wiring_gain(
    outcome: CellOutcome, held_out: Sample, generator: np.random.Generator
) -> Gain | None:
    """Sum how each regulator's gene and targets covary, beyond what any shuffle of them would.

    Programmes that many genes share covary without any wiring, so they are taken out.
    """
    if len(held_out.rows) < FEWEST_CELLS:
        return None
    atlas, wiring, units = outcome.atlas, outcome.wiring, outcome.wiring.courses.units[:, None]
    shares = atlas.metacells.memberships(atlas.projection @ held_out.values)
    left = residuals(held_out, atlas, held_out.rows, held_out.values, shares)
    means, sizes = group_means(left, held_out.library)
    left -= means[:, held_out.library]
    spreads = left.std(1, keepdim=True, correction=0) + 1e-6
    left /= spreads
    # A held-out time has states that no metacell has, and its cells spread out along them.
    unseen = (means / spreads)[:, sizes.topk(int((sizes > 0).sum().clamp(max=PROGRAMMES))).indices]
    own, _ = leading_components(left, PROGRAMMES, generator)
    noise = (held_out.values - atlas.metacells.means @ shares).std(1, keepdim=True, correction=0)
    # The metacells were told apart along the first of these, and depth acts along the last two.
    shared = torch.cat([atlas.lift / (noise + 1e-6), unseen, own, units, torch.ones_like(units)], 1)
    axes, loadings = torch.linalg.qr(shared).Q, wiring.weights.clone()
    if axes.shape[1] >= len(axes) or not loadings.any():
        return None
    positions = held_out.dataset.regulators[wiring.regulators]
    measured = positions < len(units)
    loadings[positions[measured], measured.nonzero()[0]] = units[positions[measured], 0]
    # No few genes may decide the test, least of all those that the programmes are mostly made of.
    limit = loadings.abs().amax(0).median() / 2
    loadings = loadings.clamp(-limit, limit) * (axes.square().sum(1, keepdim=True) < MOST_LEVERAGE)
    left -= axes @ (axes.T @ left)
    lengths, squares = loadings.square().sum(1), left.square()
    agreements = (loadings.T @ left).square().sum(0) - lengths @ squares
    # Taking the programmes out makes even independent genes covary, by this much.
    by_chance = lengths @ axes.square().sum(1) - (loadings.T @ axes).square().sum()
    agreements -= by_chance * squares.sum(0) / (len(axes) - axes.shape[1])
    # Cells are no replicates, so the verdict takes the variance from how the folds differ.
    return Gain(float(agreements.mean() / agreements.std()) - LEFT_OVER, 0.0, 0.0)
