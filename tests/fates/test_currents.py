"""The current through a graph of cells, against closed forms and random walks."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from phoenix_cli.fates.currents import Current, neighbour_graph


def test_a_fork_divides_as_its_ends_do_however_long_its_branches():
    links = np.array([(0, 1), (1, 2), (1, 3), (3, 4), (4, 5)]).T
    graph = sparse.csr_array((np.ones(5), tuple(links)), (6, 6))
    ends, each = np.array([0, 0, 0.3, 0, 0, 0.7]), np.eye(6)
    current = Current(graph + graph.T, each[0], ends)
    np.testing.assert_allclose(current.fates(each)[:, 2], [0.3, 0.3, 1, 0, 0, 0], atol=1e-6)
    np.testing.assert_allclose(current.visits(each)[5], [1, 1, 0, 1, 1, 1], atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_fates_and_visits_are_those_of_walks_along_the_current(seed):
    generator = np.random.default_rng(seed)
    points = generator.normal(size=(40, 2))
    groups = np.eye(3)[np.digitize(points[:, 0], [-0.5, 0.5])]
    starts, ends = 1.0 * (points[:, 1] < -0.8), generator.random(40)
    current = Current(neighbour_graph(points), starts, ends)
    steps = np.c_[current.flux.toarray(), current.ends]
    steps, stops, seen = (steps / steps.sum(1, keepdims=True)).cumsum(1), [], []
    for cell in generator.choice(40, 4000, p=current.starts):
        passed = [cell]
        while (onward := steps[passed[-1]].searchsorted(generator.random())) < 40:
            passed.append(onward)
        stops.append(groups[passed[-1]])
        seen.append(groups[passed].max(0))
    np.testing.assert_allclose(current.starts @ current.fates(groups), current.ends @ groups, 1e-6)
    np.testing.assert_allclose(np.mean(stops, 0), current.ends @ groups, atol=0.03)
    np.testing.assert_allclose(np.mean(seen, 0), current.ends @ current.visits(groups), atol=0.03)


def test_islands_are_joined():
    points = np.random.default_rng(0).normal(size=(90, 3)) + np.repeat([0, 50, 200], 30)[:, None]
    assert connected_components(neighbour_graph(points))[0] == 1
