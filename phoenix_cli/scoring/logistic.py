"""Small models of a yes-or-no outcome. SciPy's optimisers take longer to import than these fits."""

from collections.abc import Callable

import numpy as np

MOST_STEPS = 40


def expit(log_odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-np.clip(log_odds, -60, 60)))


def logistic_regression(
    features: np.ndarray,
    outcomes: np.ndarray,
    counts: np.ndarray,
    means: np.ndarray,
    precisions: np.ndarray,
) -> np.ndarray:
    """Return a constant, and slopes that may not be negative."""
    design = np.column_stack([np.ones(len(outcomes)), features]).astype(np.float64)

    def model(coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        chances = expit(design @ coefficients)
        return chances, design * (chances * (1 - chances))[:, None]

    means = means.copy()
    means[0] = np.log(counts @ outcomes + 0.5) - np.log(
        counts @ np.exp(design[:, 1:] @ means[1:]) + 1
    )
    return newton(model, outcomes, counts, means, precisions, np.append(-np.inf, 0 * means[1:]))


def newton(
    model: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
    outcomes: np.ndarray,
    counts: np.ndarray,
    means: np.ndarray,
    precisions: np.ndarray,
    lowest: np.ndarray,
) -> np.ndarray:
    """Find the mode under normal priors, by Fisher scoring. `model` gives chances and slopes."""

    def evaluate(parameters: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        chances, slopes = model(parameters)
        chances = chances.clip(1e-12, 1 - 1e-12)
        penalty = precisions @ (parameters - means) ** 2 / 2
        return penalty - counts @ np.log(np.where(outcomes, chances, 1 - chances)), chances, slopes

    parameters = means
    loss, chances, slopes = evaluate(parameters)
    for _ in range(MOST_STEPS):
        weighted = slopes.T * (counts / (chances * (1 - chances)))
        gradient = weighted @ (outcomes - chances) - precisions * (parameters - means)
        free = (parameters > lowest) | (gradient > 0)
        step = np.zeros_like(gradient)
        step[free] = np.linalg.solve(
            (weighted @ slopes + np.diag(precisions))[np.ix_(free, free)], gradient[free]
        )
        for length in 0.5 ** np.arange(12):
            trial = np.maximum(parameters + length * step, lowest)
            if (found := evaluate(trial))[0] <= loss:
                break
        gain, parameters, (loss, chances, slopes) = loss - found[0], trial, found
        if gain < 1e-3:
            break
    return parameters
