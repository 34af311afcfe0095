"""Sequencing: from expected expression to counts."""

import numpy as np


def draw_counts(
    means: np.ndarray, dispersion: float | np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    """Draw negative binomial counts with the variance mean + dispersion * mean^2."""
    if np.any(dispersion):
        means = generator.gamma(1 / dispersion, means * dispersion)
    return generator.poisson(means)


def draw_factors(
    spread: float, shape: int | tuple[int, ...], generator: np.random.Generator
) -> np.ndarray:
    """Draw factors around 1, such as depths, whose log2 has the standard deviation `spread`."""
    return 2 ** generator.normal(0, spread, shape)
