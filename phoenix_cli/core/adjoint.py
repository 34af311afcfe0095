"""Backpropagate through the solver's steps by hand, which is several times faster than autograd.

These are the exact derivatives of the steps taken, except that a capped product passes gradients on
as if it had just reached its cap, so that it can come back down.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.core.field import Evaluation, Field
from phoenix_cli.core.solver import step_weights, take_steps
from phoenix_cli.core.wiring import sparse_product


def advance_with_gradients(
    field: Field, states: Tensor, durations: np.ndarray | float, steps: int
) -> Tensor:
    """Do what `solver.advance` does, as part of autograd's graph."""
    tensors = [field.baseline, *_hidden_weights(field)]
    if field.direct is not None:
        tensors += [field.direct.weights, field.direct.gains]
    weights = step_weights(field.rate, durations / steps).expand(-1, *states.shape).contiguous()
    return _Steps.apply(field, steps, states, weights, *tensors)


def _hidden_weights(field: Field) -> list[Tensor]:
    return [] if field.hidden is None else list(vars(field.hidden).values())


class _Steps(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, field: Field, steps: int, states: Tensor, weights: Tensor, *_: Tensor
    ) -> Tensor:
        tape: list[Evaluation] = []

        def production(states: Tensor) -> Tensor:
            tape.append(field.evaluate(states))
            return tape[-1].production

        context.field, context.weights, context.tape = field, weights, tape
        return take_steps(production, states, weights, steps)

    @staticmethod
    def backward(context: Any, *outputs: Tensor) -> tuple[Tensor | None, ...]:
        """Undo `take_steps` line by line. `to_x` is the loss's gradient by x."""
        (to_states,), tape, weights = outputs, context.tape, context.weights
        half_relaxed, half_linear, relaxed, linear, middle_weight, end_weight = weights.unbind()
        to_weights = torch.zeros_like(weights)
        by_weight = to_weights.unbind()
        pull_back = _Gradients(context.field, to_states)
        while tape:
            end, second, first, start = (tape.pop() for _ in range(4))
            to_end, to_middle = end_weight * to_states, middle_weight * to_states
            to_end_states = pull_back(end, to_end)
            to_second = torch.addcmul(to_middle, linear, to_end_states)
            to_second_states = pull_back(second, to_second)
            to_first = to_middle.addcmul_(half_linear, to_second_states)
            to_halfway = pull_back(first, to_first).add_(to_second_states)
            to_whole_way = to_states + to_end_states

            gap = start.production - start.states
            first_change = first.production - start.production
            second_change = second.production - start.production
            by_weight[0].addcmul_(to_halfway, gap)
            by_weight[1].addcmul_(to_second_states, first_change)
            by_weight[2].addcmul_(to_whole_way, gap)
            by_weight[3].addcmul_(to_end_states, second_change)
            by_weight[4].addcmul_(to_states, first_change.add_(second_change))
            by_weight[5].addcmul_(to_states, end.production - start.production)

            to_gap = (half_relaxed * to_halfway).addcmul_(relaxed, to_whole_way)
            pull_back.to_baseline += to_gap
            to_start = to_gap - to_first.add_(to_second).add_(to_end)
            to_states = pull_back(start, to_start).add_(to_halfway).add_(to_whole_way).sub_(to_gap)
        return None, None, to_states, to_weights, *pull_back.totals()


class _Gradients:
    """Pulls gradients back through evaluations of one field, adding up those of its weights."""

    def __init__(self, field: Field, like_states: Tensor) -> None:
        self.hidden, self.direct = field.hidden, field.direct
        self.to_baseline = torch.zeros_like(like_states)
        self.to_hidden = [torch.zeros_like(weight) for weight in _hidden_weights(field)]
        if self.direct is not None:
            order, units, offsets = self.direct.wiring.transposed
            weights = self.direct.weights.detach().view(-1)
            self.transposed = units, offsets, weights.index_select(0, order)
            gains = self.direct.unit_gains.T
            self.unit_gains = gains.unsqueeze(2).expand(-1, -1, like_states.shape[1]).contiguous()
            self.to_edges = self.direct.wiring.zeros(gains.dtype)
            self.to_gains = torch.zeros_like(self.unit_gains[1:])

    def __call__(self, at: Evaluation, to_production: Tensor) -> Tensor:
        """Return the gradient by the evaluation's states."""
        if self.direct is not None and at.direct_units is not None:
            products = at.direct_units[1:]
            to_regulated = to_production.index_select(0, self.direct.wiring.regulated)
            self.to_gains.addcmul_(products, to_regulated)
            to_units = self.unit_gains * to_regulated
            to_units[1:].mul_(products)
            to_units, edges = to_units.flatten(0, 1), self.to_edges
            torch.sparse.sampled_addmm(edges, to_units, at.features.flatten(0, 1).T, out=edges)
            to_features = sparse_product(*self.transposed, to_units).view_as(at.features)
        else:
            to_features = torch.zeros_like(at.features)
        to_activity, to_logarithm = to_features.unbind()
        if self.hidden is not None and at.hidden_units is not None:
            # For a narrow batch, the transposed product is several times faster.
            to_sums, to_products = (to_production.T @ self.hidden.output_weight).T.chunk(2)
            to_products.mul_(at.hidden_units[len(to_sums) :])
            to_activity.addmm_(self.hidden.sum_weight.T, to_sums)
            to_logarithm.addmm_(self.hidden.product_weight.T, to_products)
            activity, logarithm = at.features.unbind()
            self.to_hidden[0].addmm_(to_sums, activity.T)
            self.to_hidden[1].addmm_(to_products, logarithm.T, alpha=math.log(2))
            self.to_hidden[2].addmm_(to_production, at.hidden_units.T)
        return to_activity.addcdiv_(to_logarithm, at.factors).div_(at.divisor).div_(at.divisor)

    def totals(self) -> list[Tensor]:
        totals = [self.to_baseline.sum(1), *self.to_hidden]
        if self.direct is not None:
            to_edges = self.to_edges.values().view(3, -1)
            to_edges[1:] *= math.log(2)  # the features are logarithms to base 2
            to_gains = torch.zeros_like(self.direct.gains)
            totals += [
                to_edges,
                to_gains.index_copy_(1, self.direct.wiring.regulated, self.to_gains.sum(2)),
            ]
        return totals
