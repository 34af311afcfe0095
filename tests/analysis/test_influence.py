from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import expm

from phoenix_cli.analysis.influence import default_times, score_influence
from tests.analysis.linear_models import CPU, linear_field, linear_model, random_matrix

SIZE = 20
MATRIX = random_matrix(np.random.default_rng(0), SIZE)


def scores(model, genes=None, times=None, *, states=None, starts=None, seed=0):
    genes = model.regulators if genes is None else np.array(genes)
    times = default_times(model) if times is None else np.array(times)
    return score_influence(model, genes, times, states=states, starts=starts, seed=seed, device=CPU)


def responses(times):
    """The mean absolute change of the other genes per unit change of each gene's start."""
    flows = np.abs([expm((MATRIX - np.eye(SIZE)) * time) for time in times]).mean(axis=0)
    return (flows.sum(axis=0) - flows.diagonal()) / SIZE


def test_a_linear_field_gives_the_closed_form_in_the_users_time():
    half_ranges = np.linspace(0.1, 0.6, SIZE)
    table = scores(linear_model(MATRIX, time_unit=60.0, half_ranges=half_ranges))
    # Two uniform draws lie a third of their range apart on average.
    expected = responses([1, 2, 3, 4, 5]) * 2 * half_ranges / 3
    np.testing.assert_allclose(table["influence"], expected, rtol=0.01, atol=1e-8)


def test_given_states_are_the_starts_even_outside_the_range():
    states = np.random.default_rng(1).uniform(-0.5, 1.5, (SIZE, 3))
    distances = np.abs(states[:, :, None] - np.linspace(0, 1, 2001)).mean(axis=(1, 2))
    table = scores(linear_model(MATRIX), times=[0.5, 2], states=states)
    np.testing.assert_allclose(table["influence"], responses([0.5, 2]) * distances, rtol=0.01)


def test_constant_genes_and_genes_without_targets_score_zero():
    matrix = MATRIX.copy()
    matrix[:, 0] = 0
    table = scores(linear_model(matrix, half_ranges=np.where(np.arange(SIZE) == 1, 0, 0.5)))
    assert (table.loc[:1, ["influence", "standard_error"]] == 0).all(axis=None)
    assert (table.loc[2:, "influence"] > 0).all()


class Gated:
    """A nonlinear field: the targets' input is multiplied by a function of the last gene."""

    def __init__(self, matrix):
        self.linear = linear_field(matrix)
        self.rate, self.effects = self.linear.rate, self.linear.effects

    def production(self, states):
        return (self.linear.production(states) - 0.5) * 2 * states[-1].clamp(0, 1) ** 2 + 0.5

    def to(self, device):
        return self


def test_standard_errors_cover_the_scatter_between_seeds():
    model = replace(linear_model(MATRIX), field=Gated(MATRIX))
    runs = [scores(model, [2, 3, 4], [0.5], starts=24, seed=seed) for seed in range(12)]
    values, errors = (np.array([run[name] for run in runs]) for name in runs[0].columns[1:3])
    assert (values.std(axis=0) < 1.3 * errors.mean(axis=0)).all()
    finer = scores(model, [2, 3, 4], [0.5], starts=16 * 24)
    np.testing.assert_allclose(finer["standard_error"], errors.mean(axis=0) / 4, rtol=0.3)


def test_a_score_does_not_depend_on_which_other_genes_are_scored():
    model = replace(linear_model(MATRIX), field=Gated(MATRIX))
    alone, among_all = scores(model, [7]), scores(model)
    assert alone.loc[0, "influence"] == pytest.approx(among_all.loc[7, "influence"], rel=1e-4)


def test_times_by_which_every_start_is_forgotten_get_a_warning(caplog):
    scores(linear_model(MATRIX / 4), times=[1e6])
    assert "forgotten" in caplog.text
