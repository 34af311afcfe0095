from dataclasses import replace

import numpy as np
import pytest
import torch

from phoenix_cli.core.adjoint import advance_with_gradients
from phoenix_cli.core.field import Direct
from phoenix_cli.core.losses import PriorMatrix, prior_loss
from phoenix_cli.core.solver import advance, step_weights, take_steps
from phoenix_cli.core.tensors import map_tensors
from tests.core.fields import plain_production, random_field, random_states

TERMS = pytest.mark.parametrize(
    ("hidden", "direct"), [(True, True), (True, False), (False, True), (False, False)]
)


@TERMS
@pytest.mark.parametrize("seed", range(3))
def test_production_follows_the_formula(hidden, direct, seed):
    field, states = random_field(seed, hidden=hidden, direct=direct), 4 * random_states(seed) - 1
    torch.testing.assert_close(
        field.production(states), plain_production(field, states), rtol=1e-5, atol=1e-5
    )


@TERMS
def test_effects_are_autograds_jacobian_at_the_centre(hidden, direct):
    field = random_field(hidden=hidden, direct=direct)
    jacobian = torch.autograd.functional.jacobian(
        lambda x: field.rate * plain_production(field, x[:, None])[:, 0],
        torch.full((7,), 0.5, dtype=torch.float64),
    )
    sources = torch.tensor([5, 0, 3])
    torch.testing.assert_close(field.effects(sources), jacobian.T[sources])


@TERMS
@pytest.mark.parametrize("durations", [[0.7], [0.01, 1.0, 3.0]])
def test_hand_written_gradients_equal_autograds(hidden, direct, durations):
    durations, leaves = np.array(durations), [random_states()]

    def watch(tensor):
        if tensor.is_floating_point():
            leaves.append(tensor.requires_grad_())
        return tensor

    field = map_tensors(random_field(hidden=hidden, direct=direct), watch)
    states = leaves[0].requires_grad_()
    ours = advance_with_gradients(field, states, durations, 2)
    weights = step_weights(field.rate, durations / 2)
    plain = take_steps(lambda x: plain_production(field, x), states, weights, 2)
    direction = random_states(1) - 0.5
    torch.testing.assert_close(
        torch.autograd.grad(ours, leaves, direction),
        torch.autograd.grad(plain, leaves, direction),
        rtol=1e-4,
        atol=1e-5,
    )


def test_a_direct_term_without_edges_has_no_effect_and_can_be_trained():
    field, states = random_field(hidden=False), random_states()
    no_edges, weights = torch.zeros(0, dtype=torch.int64), states.new_zeros(3, 0).requires_grad_()
    direct = Direct(no_edges, torch.zeros(8, dtype=torch.int64), weights, field.direct.gains)
    moved = advance_with_gradients(replace(field, direct=direct), states, 1.0, 1)
    moved.sum().backward()
    torch.testing.assert_close(moved, advance(replace(field, direct=None), states, 1.0, 1))


def test_production_stays_finite_from_absurd_states():
    states = torch.tensor([-1e12, 1e12]).expand(7, 2)
    assert random_field(dtype=torch.float32).production(states).isfinite().all()


def test_prior_loss_equals_the_dense_formula():
    hidden = random_field().hidden
    sources, targets = torch.tensor([0, 0, 2, 6]), torch.tensor([1, 4, 0, 3])
    values = torch.tensor([1.0, -1.0, 0.5, 1.0], dtype=torch.float64)
    dense = torch.zeros(7, 7, dtype=torch.float64).index_put((targets, sources), values)
    effects = hidden.output_weight @ torch.cat([hidden.sum_weight, hidden.product_weight])
    expected = (effects - dense).square().sum() / 7 / 12
    torch.testing.assert_close(prior_loss(hidden, PriorMatrix(sources, targets, values)), expected)
