"""The one training loop: Adam on batches of forecast windows, through the solver."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam  # the class would import dynamo, which takes over a second

from phoenix_cli.core.field import Field
from phoenix_cli.core.losses import PriorMatrix, prior_loss, ridge
from phoenix_cli.core.parameters import Parameters
from phoenix_cli.core.series import Series, forecast_error, roll_out
from phoenix_cli.errors import PhoenixError

REVIEW_EVERY = 20
WARM_UP_SHARE = 0.1
# Steps are refined when halving them moves the forecasts by this share of their error.
SOLVER_ERROR_SHARE = 0.02
FINEST = 4.0


@dataclass(frozen=True)
class Lesson:
    """One run of the loop."""

    steps: int
    horizon: int  # intervals per window
    learning_rates: dict[str, float]  # by value; a value without one stays fixed
    ridge: dict[str, float]  # by value: the precision of a normal prior around 0
    prior: PriorMatrix | None = None
    prior_weight: float = 0.0


def train(
    parameters: Parameters,
    series: Series,
    lesson: Lesson,
    generator: np.random.Generator,
    on_step: Callable[[], None],
) -> tuple[Parameters, list[float]]:
    """Return the trained parameters, and the mean training error between reviews."""
    values = {name: value.clone() for name, value in parameters.values.items()}
    learned = {
        name: values[name].requires_grad_() for name in lesson.learning_rates if name in values
    }
    parameters = replace(parameters, values=values)
    optimizer = _Adam(learned, lesson.learning_rates)
    draw_starts = _start_sampler(series, lesson.horizon, generator)
    errors: list[Tensor] = []
    history: list[float] = []
    for step in range(lesson.steps):
        starts, field = draw_starts(), parameters.field()
        error = forecast_error(field, series, starts, lesson.horizon, parameters.fineness)
        loss = _loss(error, field, values, lesson, len(series.starts))
        optimizer.step(loss, _one_cycle((step + 0.5) / lesson.steps))
        errors.append(error.detach())
        if len(errors) == REVIEW_EVERY or step == lesson.steps - 1:
            history.append(float(torch.stack(errors).mean()))
            errors.clear()
            parameters = _reviewed(parameters, series, starts, lesson.horizon, history[-1])
        on_step()
    return replace(parameters, values={name: v.detach() for name, v in values.items()}), history


def _loss(
    error: Tensor, field: Field, values: dict[str, Tensor], lesson: Lesson, intervals: int
) -> Tensor:
    """Return the loss summed over genes, which keeps its gradients the same size for any genome."""
    genes = len(field.rate)
    # With the error standing in for the noise variance, this is the negative log posterior.
    loss = genes * error + error.detach() / intervals * ridge(values, lesson.ridge)
    if lesson.prior is None or field.hidden is None or lesson.prior_weight == 0:
        return loss
    return torch.lerp(loss, genes * prior_loss(field.hidden, lesson.prior), lesson.prior_weight)


def _one_cycle(share_done: float) -> float:
    if share_done < WARM_UP_SHARE:
        return share_done / WARM_UP_SHARE
    return math.cos(math.pi / 2 * (share_done - WARM_UP_SHARE) / (1 - WARM_UP_SHARE)) ** 2


def _start_sampler(
    series: Series, horizon: int, generator: np.random.Generator
) -> Callable[[], np.ndarray]:
    """Draw windows so that a series' first intervals, which few windows cover, are not slighted."""
    starts = series.starts
    lengths = series.remaining[starts].clip(max=horizon)
    is_first = np.roll(series.remaining, 1)[starts] == 0
    weights = lengths * np.where(is_first, lengths, 1.0)
    intervals_per_step = np.clip(len(starts) / 4, 24, 128)
    windows = intervals_per_step / lengths.max()
    count = min(len(starts), 4 if windows <= 4 else 8 * math.ceil(windows / 8))  # whole vectors
    return lambda: generator.choice(starts, count, replace=False, p=weights / weights.sum())


@torch.no_grad()
def _reviewed(
    parameters: Parameters, series: Series, starts: np.ndarray, horizon: int, error: float
) -> Parameters:
    """Stop on divergence, and refine the solver before the field learns to lean on its error."""
    if not (math.isfinite(error) and all(v.isfinite().all() for v in parameters.values.values())):
        raise PhoenixError(
            "Training diverged. Check the data for extreme values, or try another --seed."
        )
    field, fineness = parameters.field(), parameters.fineness
    coarse = roll_out(field, series, starts, horizon, fineness)
    fine = roll_out(field, series, starts, horizon, 2 * max(fineness, 1.0))
    gaps = [(a - b).square().mean() for (a, _), (b, _) in zip(coarse, fine, strict=True)]
    if torch.stack(gaps).mean() <= SOLVER_ERROR_SHARE * error + 1e-7:
        return parameters
    return replace(parameters, fineness=min(2 * fineness, FINEST))


class _Adam:
    def __init__(self, values: dict[str, Tensor], learning_rates: dict[str, float]) -> None:
        self.values = list(values.values())
        self.learning_rates = [learning_rates[name] for name in values]
        self.moments = [
            (torch.zeros_like(value), torch.zeros_like(value), value.new_zeros(()))
            for value in self.values
        ]

    def step(self, loss: Tensor, pace: float) -> None:
        gradients = torch.autograd.grad(loss, self.values)
        for value, gradient, (mean, square, count), rate in zip(
            self.values, gradients, self.moments, self.learning_rates, strict=True
        ):
            adam(
                [value.detach()], [gradient.contiguous()], [mean], [square], [], [count],
                fused=True, amsgrad=False, maximize=False,
                lr=rate * pace, beta1=0.9, beta2=0.99, eps=1e-8, weight_decay=0.0,
            )  # fmt: skip
