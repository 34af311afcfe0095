"""Spike-and-slab regression of each gene on its candidate regulators, by collapsed Gibbs sampling.

    w = 0, or p(w) is proportional to w^2 * N(w; sign * SIGN_LEAD * s, s^2)

That slab is Johnson and Rossell's moment prior: an edge with no effect is no edge. A gene has a few
slots, each empty or holding a regulator. Redrawing one slot given the others can add, drop or swap
an edge in one move, so regulators that look alike share the evidence. Weights and the noise level
are integrated out while a slot is drawn, with only its own factor w^2 taken into account.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from phoenix_cli.constants import SIGN_LEAD
from phoenix_cli.tensors.operations import draw_categorical, exponentials_, weighted_rows

LEAST_RESIDUAL = 1e-3


class SlabPrior(NamedTuple):
    """What is assumed before the data, as genes x candidates."""

    log_odds: Tensor
    signs: Tensor | None  # 1, -1 or 0
    ridge: Tensor  # genes x 1: a weight's prior precision, relative to the noise's
    noise: Tensor | float = 1.0  # genes x 1: the noise's standard deviation, as far as known


class Draw(NamedTuple):
    held: Tensor  # genes x slots: a candidate, or their number for an empty slot
    weights: Tensor  # genes x slots
    residual: Tensor  # per gene, the sum of squares
    # Genes x candidates: the inclusion probability, and the means of the weight and of its square.
    expected: Tensor


def sweep(
    grams: Tensor,
    degrees_of_freedom: float,
    slab_prior: SlabPrior,
    held: Tensor,
    generator: torch.Generator,
) -> Draw:
    """Redraw every slot once. `grams` hold the products of the candidates and then the response."""
    genes, count = slab_prior.log_odds.shape
    leads = SIGN_LEAD * (0 * slab_prior.log_odds if slab_prior.signs is None else slab_prior.signs)
    state = _Projection(grams, slab_prior.ridge, leads * slab_prior.noise, held)
    log_odds = slab_prior.log_odds - leads.square().log1p_()  # over the slab's second moment
    uniform = torch.rand(held.shape[1], genes, 1, generator=generator).to(grams.device)
    expected = grams.new_zeros(3, genes, count)
    for slot in range(held.shape[1]):
        state.remove(slot)
        norms = torch.maximum(state.norms[:, :count], slab_prior.ridge)
        weights = state.matches[:, :count] / norms
        residual = state.residual()
        explained = (weights * state.matches[:, :count]).div_(residual)
        squared_t = explained.clamp(max=1).mul_(degrees_of_freedom)
        explained.sub_(state.offsets[:, :count] / residual).clamp_(max=0.999)
        logits = log_odds.sub(explained.neg_().log1p_(), alpha=degrees_of_freedom / 2)
        top = logits.add_(state.taken[:, :count]).amax(1, keepdim=True).clamp_(min=0)
        shrinkage = norms.div(slab_prior.ridge).rsqrt_().pow_(3)
        odds = exponentials_(logits.sub_(top)).mul_(squared_t.add_(1)).mul_(shrinkage)
        # Any of the empty slots could have held an edge.
        empty = (state.held == count).sum(1, keepdim=True) * top.neg_().exp_()
        inclusion = torch.cat([odds, empty], 1)
        inclusion /= inclusion.sum(1, keepdim=True)
        state.add(slot, draw_categorical(inclusion, uniform[slot]))
        inclusion = inclusion[:, :count]
        expected[0] += inclusion
        expected[1].addcmul_(inclusion, weights)
        variances = (residual / degrees_of_freedom).div(norms)
        expected[2].addcmul_(inclusion, variances.addcmul_(weights, weights))
    residual = state.residual()
    noise = torch.randn(*held.shape, 1, generator=generator).to(grams.device)
    drawn = state.weights(noise, residual / degrees_of_freedom)
    return Draw(state.held, drawn, residual[:, 0], expected)


class _Projection:
    """The candidates and the response, with the held ones regressed out by rank-one updates."""

    def __init__(self, grams: Tensor, ridge: Tensor, leads: Tensor, held: Tensor) -> None:
        genes, self.width, slots = len(grams), grams.shape[1], held.shape[1]
        self.empty = self.width - 1
        # A slab is one more observation, of its own mean, that counts while its edge is held.
        self.pulls, self.offsets = leads * ridge.sqrt(), pad(leads.square(), (0, 1))
        grams.diagonal(dim1=1, dim2=2)[:, :-1].add_(ridge)
        grams[:, -1, :-1] += self.pulls
        grams[:, :-1, -1] += self.pulls
        self.rows, self.ridge = grams.flatten(0, 1), ridge
        self.first_rows = torch.arange(genes, device=grams.device)[:, None] * self.width
        self.norms, self.matches = grams.diagonal(dim1=1, dim2=2).clone(), grams[:, -1].clone()
        self.least = 1e-5 * grams[:, -1, -1:] + LEAST_RESIDUAL
        self.taken = torch.zeros_like(self.norms)
        self.held = held.clone()
        # The coefficients of every column on the held candidates, and their inverse Gram matrix.
        self.fits = grams.new_zeros(genes, slots, self.width + slots)
        for slot in range(slots):
            self.add(slot, held[:, slot])

    def residual(self) -> Tensor:
        offset = self.offsets.gather(1, self.held).sum(1, keepdim=True)
        return (self.matches[:, -1:] + offset).clamp(min=0) + self.least

    def add(self, slot: int, chosen: Tensor) -> None:
        column, filled = chosen[:, None], (chosen != self.empty)[:, None]
        fit = self.fits.gather(2, column[:, None].expand(-1, self.fits.shape[1], 1))[:, :, 0].neg_()
        fit[:, slot], self.held[:, slot] = 1, chosen
        left = weighted_rows(self.rows, self.first_rows + self.held, fit)
        scaled = torch.cat([left, fit], 1).mul_(filled / left.gather(1, column).maximum(self.ridge))
        self.fits.addcmul_(fit[:, :, None], scaled[:, None])
        self._update(left, scaled, -1)
        self.taken.scatter_(1, column, -1e30)

    def remove(self, slot: int) -> None:
        column, row = self.held[:, slot, None], self.fits[:, slot].clone()
        scaled = row / (row[:, self.width + slot, None] + (column == self.empty))
        self.fits.addcmul_(scaled[:, self.width :, None], row[:, None], value=-1)
        self._update(row[:, : self.width], scaled, 1)
        self.taken.scatter_(1, column, 0.0)
        self.held[:, slot] = self.empty

    def weights(self, noise: Tensor, variance: Tensor) -> Tensor:
        filled = self.held != self.empty
        inverse = self.fits[:, :, self.width :] + (~filled).float().diag_embed()
        factor, failed = torch.linalg.cholesky_ex(inverse)
        deviation = torch.where(failed[:, None] == 0, (factor @ noise)[:, :, 0], 0.0)
        return torch.addcmul(self.fits[:, :, self.empty], deviation, variance.sqrt()) * filled

    def _update(self, row: Tensor, scaled: Tensor, sign: int) -> None:
        self.norms.addcmul_(row, scaled[:, : self.width], value=sign)
        self.matches.addcmul_(row, scaled[:, self.empty, None], value=sign)
