"""The ways between metacells."""

import numpy as np


class Paths:
    """The shortest ways between metacells. Long hops cost more, so ways follow the cells."""

    def __init__(self, places: np.ndarray) -> None:
        self.places, count = places, len(places)
        self.hops = np.linalg.norm(places[:, None] - places, axis=2).astype(np.float64)
        costs, self.lengths = self.hops**2, self.hops
        self.onward = np.tile(np.arange(count), (count, 1))
        for via in range(count):
            shorter = costs[:, via, None] + costs[via] < costs
            costs = np.where(shorter, costs[:, via, None] + costs[via], costs)
            self.lengths = np.where(
                shorter, self.lengths[:, via, None] + self.lengths[via], self.lengths
            )
            self.onward = np.where(shorter, self.onward[:, via, None], self.onward)

    def generator(self, moved: np.ndarray, waits: np.ndarray) -> np.ndarray:
        """Return the matrix that turns metacells' states into their velocities.

        `moved` is the mass that goes from each metacell to each, and `waits` that times its time.
        """
        count = len(moved)
        here, goal = np.indices((count, count)).reshape(2, -1)
        flux, stays = np.zeros((count, count)), waits.diagonal().copy()
        mass, slowness = moved.ravel(), (waits / np.maximum(self.lengths, 1e-9)).ravel()
        while (going := here != goal).any():
            here, goal, mass, slowness = (each[going] for each in (here, goal, mass, slowness))
            onward = self.onward[here, goal]
            np.add.at(flux, (here, onward), mass)
            for end in (here, onward):
                stays += np.bincount(end, slowness * self.hops[here, onward] / 2, count)
            here = onward
        net = (flux - flux.T) / 2
        return (net - np.diag(net.sum(1))).T / (stays + 0.02 * stays.mean())

    def ages(self, velocities: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Return how long cells take to reach each metacell, by least squares over short hops."""
        here, there = np.nonzero((self.onward == np.arange(len(sizes))) & (self.hops > 0))
        between = (velocities[here] + velocities[there]) / 2
        squares = np.square(between).sum(1)
        usual = np.average(np.square(velocities).sum(1), weights=sizes) + 1e-12
        steps = ((self.places[there] - self.places[here]) * between).sum(1) / (squares + usual / 4)
        differences = np.eye(len(sizes))[there] - np.eye(len(sizes))[here]
        ages = np.linalg.lstsq(differences, steps, rcond=None)[0]
        return ages - ages.min()

    def way(self, start: int, goal: int) -> list[int]:
        passed = [start]
        while passed[-1] != goal:
            passed.append(int(self.onward[passed[-1], goal]))
        return passed
