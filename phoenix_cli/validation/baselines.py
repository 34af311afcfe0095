"""Forecasts that need no regulation, from the training samples of each sample's own arm."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.constants import ITERATIONS, SOME_SAMPLES
from phoenix_cli.experiment.arms import Grouping
from phoenix_cli.experiment.table import Perturbation
from phoenix_cli.genes.prior import Prior
from phoenix_cli.tensors.device import evenly_spaced
from phoenix_cli.validation.folds import held_out_doses

SLOWEST_DECAY, FASTEST_DECAY, DECAY_RATES = 2e-3, 8.0, 32  # the grid of rates that are tried


class Baselines:
    def __init__(self, states: Tensor, grouping: Grouping, training: np.ndarray) -> None:
        self.states, self.grouping, self.training = states, grouping, training
        self.doses = held_out_doses(grouping)

    def peers(self, sample: int, plain: bool = False) -> np.ndarray:
        """The training samples of its arm, or the unperturbed ones of its treatment."""
        grouping = self.grouping
        own = self.training & ((grouping.arm == grouping.arm[sample]) | grouping.shared)
        if plain or not (own & ~grouping.shared).any():
            alike = grouping.treatments == grouping.treatments[sample]
            own = self.training & ~grouping.perturbed & (alike | grouping.shared)
        return own if own.any() else self.training

    def time_mean(self, samples: np.ndarray, times: np.ndarray, plain: bool = False) -> Tensor:
        """Return the mean of the samples' peers at these times; between theirs, a straight line."""
        weights = np.zeros((len(self.training), len(samples)), np.float32)
        for column, (sample, time) in enumerate(zip(samples, times, strict=True)):
            peers = self.peers(sample, plain)
            sampled = self.grouping.times[peers]
            grid, ranks, sizes = np.unique(sampled, return_inverse=True, return_counts=True)
            # A steady state gets the last place, whether or not its peers have one.
            place = np.interp(time, np.nan_to_num(grid, posinf=1e12), np.arange(len(grid)))
            weights[peers, column] = np.maximum(0, 1 - np.abs(ranks - place)) / sizes[ranks]
        return self.states @ self.states.new_tensor(weights)

    def forecasts(self, samples: np.ndarray) -> list[Tensor]:
        """Return no change, the gene's mean, decay to it, a flat line and the mean at that time.

        The flat line suits pure noise: the mean of all arms, and part of a start's offset.
        """
        if self.grouping.end_points:
            return self._of_end_points(samples)
        before, waits, means = self._starts(samples)
        trained = np.flatnonzero(self.training & (self.grouping.times > self.grouping.times.min()))
        previous = self.grouping.previous[trained]
        trained = trained[(previous < 0) | self.training[previous]]
        trained = evenly_spaced(trained, SOME_SAMPLES)
        kept = torch.exp(-self._rates(trained)[:, None] * self.states.new_tensor(waits))
        level = self.states[:, self.training].mean(1, keepdim=True)
        start, end = self._starts(trained)[0] - level, self.states[:, trained] - level
        share = (start * end).sum() / (start.square().sum() + 1e-12)
        at_time = self.time_mean(samples, self.grouping.times[samples])
        return [before, means, means.lerp(before, kept), level.lerp(before, share), at_time]

    def _of_end_points(self, samples: np.ndarray) -> list[Tensor]:
        """With no earlier time, the first four are all the gene's mean.

        The last is the mean of the other replicates or, for a whole dose, of its two neighbours.
        """
        arm = self.grouping.arm
        sides = np.array([self.doses.get(own, (own, own)) for own in arm[samples]], int)
        members = np.unique(arm, return_index=True)[1][sides.reshape(-1, 2)]
        below, above = (self.time_mean(each, self.grouping.times[each]) for each in members.T)
        level = self.states[:, self.training].mean(1, keepdim=True).expand_as(below)
        return [level] * 4 + [(below + above) / 2]

    def _starts(self, samples: np.ndarray) -> tuple[Tensor, np.ndarray, Tensor]:
        """A sample with no earlier one of its own starts from its peers' previous mean."""
        times, previous = self.grouping.times, self.grouping.previous[samples]
        peers = np.array([self.peers(sample) for sample in samples], bool).reshape(-1, len(times))
        earlier = np.where(peers & (times < times[samples, None]), times, times.min())
        earlier = earlier.max(1, initial=0)
        before = self.states[:, previous]
        before[:, previous < 0] = self.time_mean(samples[previous < 0], earlier[previous < 0])
        began = np.where(previous < 0, np.nan_to_num(earlier, posinf=0), times[previous])
        waits = np.nan_to_num(times[samples] - began, posinf=1e6)
        return before, waits, self.states @ self.states.new_tensor(peers.T / peers.sum(1))

    def _rates(self, samples: np.ndarray) -> Tensor:
        """Score a grid of rates for every gene, and shrink towards those that many share."""
        before, waits, means = self._starts(samples)
        before, after = before - means, self.states[:, samples] - means
        ends = math.log(SLOWEST_DECAY), math.log(FASTEST_DECAY)
        log_rates = torch.linspace(*ends, DECAY_RATES).to(before)
        kept = torch.exp(-before.new_tensor(waits)[:, None] * log_rates.exp())
        errors = after.square().sum(1, keepdim=True) - 2 * (before * after) @ kept
        errors += before.square() @ kept.square()
        posterior = likelihoods = (-len(samples) / 2 * errors.clamp(min=1e-12).log()).softmax(1)
        for _ in range(ITERATIONS):
            posterior = likelihoods * posterior.mean(0)
            posterior /= posterior.sum(1, keepdim=True)
        return (posterior @ log_rates).exp()


def prior_changes(prior: Prior, perturbations: Sequence[Perturbation], genes: int) -> np.ndarray:
    """Return the change that the prior alone predicts: targets follow their regulator."""
    pattern = np.zeros(genes)
    for each in perturbations:
        edges = slice(*np.searchsorted(prior.sources, [each.regulator, each.regulator + 1]))
        pushes = prior.weights[edges] * np.where(prior.signs[edges] < 0, -1, 1)
        pattern[prior.targets[edges]] += pushes if each.mode == "oe" else -pushes
    return pattern
