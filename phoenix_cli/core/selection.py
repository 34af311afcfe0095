"""Bayesian choice of each gene's regulators, by Gibbs sampling on all genes at once.

A gene has a few slots, each empty or holding a regulator. Redrawing one slot given the others can
add, drop or swap an edge in one move, so regulators that look alike share the evidence instead of
the first one taking it all. Slopes and the noise level are integrated out.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from phoenix_cli.core.regression import COVARIATES

SLOTS = 8
# Consecutive intervals share a noisy sample and the field is never exact, so each counts for less.
TEMPERING = 0.55
SIGN_TRUST = 0.9  # the chance that a real edge has the sign that the prior gives it


@dataclass(frozen=True)
class Beliefs:
    """What is assumed of each candidate edge before the data: all are targets x candidates."""

    sources: Tensor
    listed_odds: Tensor  # from the prior's listing it
    open_odds: Tensor  # that any pair has; 0 for a self-edge
    signs: Tensor  # 1, -1 or 0
    ridge: Tensor  # the slope's prior precision, relative to the noise's


@dataclass(frozen=True)
class Posterior:
    inclusion: Tensor  # targets x candidates: the probability of the edge
    slopes: Tensor  # its expected slope
    evidence: Tensor  # its expected |t| statistic, counting 0 where it is absent


def covariate_fits(grams: Tensor) -> Tensor:
    """Return the coefficients of the candidates and the response on the covariates."""
    own = grams[:, :COVARIATES, :COVARIATES]
    jitter = (1e-4 * own[:, 1, 1] + 1e-6 * own[:, 0, 0] + 1e-12)[:, None, None]
    eye = torch.eye(COVARIATES, device=grams.device)
    return torch.linalg.solve(own + jitter * eye, grams[:, :COVARIATES, COVARIATES:])


def sample_posterior(
    grams: Tensor,
    freedom: Tensor,
    beliefs: Beliefs,
    sweeps: int,
    generator: torch.Generator,
    *,
    learn_hubs: bool,
) -> Posterior:
    """Average each slot's conditional distribution over the sweeps after the first third.

    `freedom` is each target's number of observed intervals. With `learn_hubs`, a regulator that
    explains many genes becomes a likelier regulator of the others.
    """
    partial = grams[:, COVARIATES:, COVARIATES:] - (
        grams[:, COVARIATES:, :COVARIATES] @ covariate_fits(grams)
    )
    sampler = _Slots(partial, (freedom - COVARIATES).clamp(min=1)[:, None], beliefs)
    totals = torch.zeros(3, *beliefs.sources.shape, device=grams.device)
    open_odds, burn_in = beliefs.open_odds, sweeps // 3
    for sweep in range(sweeps):
        log_odds = (beliefs.listed_odds + open_odds).log()
        draws = torch.rand(SLOTS, len(grams), 1, generator=generator).to(grams.device)
        if sweep == burn_in:
            totals.zero_()
        for slot in range(SLOTS):
            chances, slopes, t_values = sampler.redraw(slot, log_odds, draws[slot])
            totals[0] += chances
            totals[1].addcmul_(chances, slopes)
            totals[2].addcmul_(chances, t_values.abs())
        averaged = sweep + 1 - (burn_in if sweep >= burn_in else 0)
        if learn_hubs:
            open_odds = beliefs.open_odds * _popularity(totals[0] / averaged, beliefs.sources)
    inclusion, slopes, evidence = totals / (sweeps - burn_in)
    return Posterior(inclusion.clamp(max=1), slopes, evidence)


def _popularity(inclusion: Tensor, sources: Tensor) -> Tensor:
    """Return each candidate's number of targets relative to the average regulator's, smoothed."""
    places = sources.flatten()
    targets = inclusion.new_zeros(len(sources)).index_add_(0, places, inclusion.flatten())
    regulators = torch.bincount(places).count_nonzero()
    return ((targets + 1) / (targets.sum() / regulators + 1))[sources]


class _Slots:
    """The sampler's state. One extra all-zero candidate stands for an empty slot."""

    def __init__(self, partial: Tensor, freedom: Tensor, beliefs: Beliefs) -> None:
        self.empty = partial.shape[1] - 1
        self.products = pad(partial[:, :-1], (0, 0, 0, 1))  # the last column is the response's
        self.matches = partial[:, :-1, -1].contiguous()
        self.first_rows = (
            torch.arange(len(partial), device=partial.device)[:, None] * partial.shape[1]
        )
        self.identity = torch.eye(SLOTS - 1, device=partial.device)
        self.total = partial[:, -1, -1:].clamp(min=1e-10)
        self.ridge = pad(beliefs.ridge, (0, 1), value=1.0)
        self.norms = partial.diagonal(dim1=1, dim2=2)[:, :-1] + beliefs.ridge
        self.freedom, self.signs = freedom, beliefs.signs
        self.held = torch.full((len(partial), SLOTS), self.empty, device=partial.device)

    def redraw(self, slot: int, log_odds: Tensor, draws: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Draw one slot anew; return each candidate's chance, slope and t statistic in it."""
        others = torch.cat([self.held[:, :slot], self.held[:, slot + 1 :]], 1)
        is_empty, ridge = others == self.empty, self.ridge[:, :-1]
        rows = self.products.flatten(0, 1).index_select(0, (self.first_rows + others).flatten())
        rows = rows.unflatten(0, others.shape)
        inner = rows.gather(2, others[:, None].expand(-1, SLOTS - 1, -1)) * ~is_empty[:, None]
        factor, _ = torch.linalg.cholesky_ex(inner + self.ridge.gather(1, others).diag_embed())
        # For such small systems, the inverse and a product beat solving for the rows.
        whitened = torch.linalg.solve_triangular(factor, self.identity, upper=False) @ rows
        squares = whitened.square().sum(1)
        norms = torch.maximum(self.norms - squares[:, :-1], ridge)
        matches = self.matches - (whitened * whitened[:, :, -1:]).sum(1)[:, :-1]
        left = torch.maximum(self.total - squares[:, -1:], 1e-5 * self.total)
        correlations = (matches * (norms * left).rsqrt()).clamp(-0.9999, 0.9999)
        t_values = correlations * self.freedom.sqrt()
        agreement = torch.erf(self.signs * t_values * (TEMPERING / 2) ** 0.5)
        logits = (
            log_odds
            - TEMPERING / 2 * self.freedom * (1 - correlations.square()).log()
            + ((ridge / norms).sqrt() * (1 + (2 * SIGN_TRUST - 1) * agreement)).log()
        )
        logits = pad(logits, (0, 1)).scatter_(1, others, -torch.inf)
        logits[:, -1] = (is_empty.sum(1) + 1).log()  # any of the empty slots could have held it
        chances = logits.softmax(1)
        self.held[:, slot] = (chances.cumsum(1) <= draws).sum(1).clamp(max=self.empty)
        return chances[:, :-1], matches / norms, t_values
