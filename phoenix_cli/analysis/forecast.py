"""Forecasts on the user's scale, with genes optionally held, and the ensemble's intervals."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import stdtrit

from phoenix_cli.core.device import block_length
from phoenix_cli.core.field import Field
from phoenix_cli.core.solver import solve
from phoenix_cli.data.values.scaling import Scaling
from phoenix_cli.data.wording import count, examples
from phoenix_cli.model import Model

logger = logging.getLogger(__name__)

UPPER_QUANTILE = 0.975  # intervals aim to cover 95%
RANGE_MARGIN = 0.25  # in x: one pooled standard deviation


@dataclass(frozen=True)
class Scenario:
    """Where forecasts start and what is held. Values are on the transformed scale."""

    starts: np.ndarray  # genes x starts
    size_factors: np.ndarray  # per start
    held_genes: np.ndarray  # int64 positions
    held_values: np.ndarray  # held genes x starts

    def __getitem__(self, columns: slice) -> "Scenario":
        return Scenario(
            self.starts[:, columns],
            self.size_factors[columns],
            self.held_genes,
            self.held_values[:, columns],
        )

    def perturbed_starts(self) -> np.ndarray:
        starts = self.starts.copy()
        starts[self.held_genes] = self.held_values
        return starts


def follow(
    field: Field, scaling: Scaling, starts: np.ndarray, times: Sequence[float]
) -> np.ndarray:
    """Return transformed values as genes x (starts * times), each start's times side by side."""
    states = torch.tensor(scaling.to_state(starts), dtype=torch.float32, device=field.rate.device)
    solved = solve(field, states.contiguous(), [time / scaling.time_unit for time in times])
    return scaling.from_state(solved.permute(1, 2, 0).flatten(1).cpu().numpy())


def forecast_blocks(
    model: Model, scenario: Scenario, times: Sequence[float], device: torch.device
) -> Iterator[tuple[slice, dict[str, np.ndarray]]]:
    """Yield some of the starts at a time, with their output columns laid out as by `follow`."""
    _note_extrapolation(model, scenario, times)
    members = [member.field for member in model.members]
    if len(members) < model.settings.members:
        logger.warning("This is part of an ensemble. Merge all its members to get intervals.")
        members = []
    fields = [field.to(device) for field in (model.field, *members)]
    length = block_length(len(model.genes) * len(times), device)
    for first in range(0, scenario.starts.shape[1], length):
        block = slice(first, first + length)
        yield block, _columns(model, fields, scenario[block], times)


def _columns(
    model: Model, fields: list[Field], scenario: Scenario, times: Sequence[float]
) -> dict[str, np.ndarray]:
    """`fields` are the model's own, and then its members'."""
    size_factors = np.repeat(scenario.size_factors, len(times))

    def to_user(values: np.ndarray) -> np.ndarray:
        return model.preparation.transform.invert(values, size_factors)

    held = torch.as_tensor(scenario.held_genes, device=fields[0].rate.device)
    starts = scenario.perturbed_starts()
    values = np.stack([follow(f.holding(held), model.scaling, starts, times) for f in fields])
    # Exactly the value asked for, without the rounding of the trip through x.
    values[:, scenario.held_genes] = np.repeat(scenario.held_values, len(times), axis=1)
    columns = {"value": to_user(values[0])}

    def interval(estimates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        margin = _margin(model, estimates[1:])
        margin[scenario.held_genes] = 0
        return to_user(values[0] - margin), to_user(values[0] + margin)

    if len(fields) > 1:
        columns["lower"], columns["upper"] = interval(values)
    if len(held):
        free = np.stack([follow(f, model.scaling, scenario.starts, times) for f in fields])
        unperturbed = to_user(free[0])
        columns |= {"unperturbed": unperturbed, "change": columns["value"] - unperturbed}
        if len(fields) > 1:
            lower, upper = interval(values - free)
            columns |= {"change_lower": lower - unperturbed, "change_upper": upper - unperturbed}
    return columns


def _margin(model: Model, estimates: np.ndarray) -> np.ndarray:
    """Combine the members' jackknife variance with each gene's held-out error.

    A change needs the second part too: members that all miss an edge agree that it has no effect.
    """
    freedom = len(estimates) - 1
    jackknife = freedom * estimates.var(axis=0, dtype=np.float64)
    errors = model.gene_errors[:, None] * model.scaling.spread**2
    error_freedom = model.validation.intervals if model.validation else freedom
    quantiles = stdtrit([freedom, error_freedom], UPPER_QUANTILE)
    return np.sqrt(quantiles[0] ** 2 * jackknife + quantiles[1] ** 2 * errors)


def _note_extrapolation(model: Model, scenario: Scenario, times: Sequence[float]) -> None:
    if times[-1] > model.time_span * 1.001:
        logger.warning(
            "Time %g is beyond the longest training series (%g), so the forecast extrapolates.",
            times[-1],
            model.time_span,
        )
    scaling, starts = model.scaling, scenario.perturbed_starts()
    excess = np.maximum(scaling.lowest - starts.min(axis=1), starts.max(axis=1) - scaling.highest)
    outside = np.flatnonzero(excess > RANGE_MARGIN * scaling.spread)
    if len(outside):
        logger.warning(
            "The forecast extrapolates: it starts far outside the training range for %s (%s).",
            count(len(outside), "gene"),
            examples(model.genes[gene] for gene in outside[np.argsort(-excess[outside])]),
        )
