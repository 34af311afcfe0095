"""The quick forms of torch's operations give what torch's own do."""

import pytest
import torch
from torch.testing import assert_close

from phoenix_cli.tensors.operations import places_of_largest, product, softmax, tanh_


def normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


@pytest.mark.parametrize(("width", "count"), [(5, 5), (40, 24), (216, 24), (997, 12), (1500, 1)])
def test_the_largest_of_each_row_are_found(width, count):
    rows = normal(50, width)
    rows[0], rows[1], rows[2, -1] = rows[0].sort().values, rows[1].round(), torch.inf
    places = places_of_largest(rows, count)
    assert (places.sort().values.diff() > 0).all()
    assert_close(rows.gather(1, places).sort(descending=True).values, rows.topk(count).values)


@pytest.mark.parametrize("shapes", [[(7, 5), (5, 3)], [(2, 7, 5), (5, 3)], [(7, 5), (4, 5, 3)]])
def test_products_broadcast(shapes, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    rows, matrices = (normal(*shape) for shape in shapes)
    assert_close(product(rows, matrices), rows @ matrices)


def test_softmax_takes_huge_and_impossible_logits():
    logits = 300 * normal(20, 9)
    logits[:, 3] = -1e30
    assert_close(softmax(logits), logits.softmax(1))


def test_tanh_has_the_gradient_of_torchs():
    values = normal(6, 4).requires_grad_()
    ours, theirs = (tanh(3 * values) * normal(6, 1) for tanh in (tanh_, torch.tanh))
    assert_close(ours, theirs)
    assert_close(*(torch.autograd.grad(each.sum(), values) for each in (ours, theirs)))
