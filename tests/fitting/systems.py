"""Small simulated data sets for the tests of fitting."""

import numpy as np

from phoenix_cli.api.inputs import load_dataset
from phoenix_cli.fitting.plain import plain_dataset
from phoenix_cli.simulation.experiment import run_experiment
from phoenix_cli.simulation.system import random_system


def experiment(genes=20, trajectories=15, times=(0, 1, 2, 4), seed=0, noise=0.03):
    generator = np.random.default_rng(seed)
    return run_experiment(random_system(genes, generator), generator, trajectories, times, noise)


def dataset_of(data, prior=None):
    return plain_dataset(load_dataset(data.expression, prior, data.samples))
