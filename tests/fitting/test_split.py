import numpy as np
import pytest
import torch

from phoenix_cli.core.timecourse import TimeCourse
from phoenix_cli.errors import InputError
from phoenix_cli.fitting.split import chains, hold_out, member_groups, to_series
from phoenix_cli.fitting.validation import clearly_better
from tests.fitting.systems import dataset_of, experiment


def course_of(lengths, replication="trajectories"):
    series = np.repeat(np.arange(len(lengths)), lengths)
    times = np.concatenate([np.arange(length) for length in lengths]).astype(float)
    names = tuple(map(str, range(len(series))))
    return TimeCourse(("gene",), names, np.zeros((1, len(series))), times, series, replication)


@pytest.mark.parametrize("replication", ["trajectories", "unpaired"])
@pytest.mark.parametrize("seed", range(30))
def test_held_out_runs_share_no_sample_with_training(seed, replication):
    generator = np.random.default_rng(seed)
    course = course_of(generator.integers(4, 40, generator.integers(1, 7)), replication)
    split = hold_out(course, generator)
    assert not set(np.concatenate(split.training)) & set(np.concatenate(split.held_out))
    for run in split.training + split.held_out:
        assert len(run) > 1
        assert (np.diff(course.times[run]) > 0).all()


def test_the_one_long_series_is_not_given_up_for_a_stub():
    split = hold_out(course_of([12, 2]), np.random.default_rng(0))
    assert sum(map(len, split.training)) > sum(map(len, split.held_out))


def test_three_times_are_too_few_to_hold_any_out():
    assert hold_out(course_of([3]), np.random.default_rng(0)) is None


def test_every_unpaired_replicate_is_used_even_where_one_time_has_more():
    course = course_of([3, 3, 1, 1], "unpaired")
    assert set(np.concatenate(chains(course))) == set(range(8))


def test_members_leave_out_whole_series_or_else_blocks_of_time():
    groups, kind = member_groups(course_of([2, 2, 2]), 2)
    assert (list(groups), kind) == ([1, 1, 2, 2, 1, 1], "replicates")
    groups, kind = member_groups(course_of([6]), 3)
    assert (list(groups), kind) == ([1, 1, 2, 2, 3, 3], "times")
    with pytest.raises(InputError, match="--members 3 or fewer"):
        member_groups(course_of([2, 2, 2]), 4)


def test_a_missing_value_is_masked_and_never_filled_from_the_future():
    data = experiment(trajectories=2)
    data.expression.iloc[0, 1] = np.nan
    dataset = dataset_of(data)
    series = to_series(dataset, chains(dataset.course), torch.device("cpu"))
    ((gene, sample),) = (series.observed == 0).nonzero()
    assert series.states[gene, sample] == series.states[gene, sample - 1]


@pytest.mark.parametrize("programmes", [1, 50])
def test_a_lucky_forecast_seldom_passes_however_the_genes_move_together(programmes):
    generator, passed = torch.Generator().manual_seed(0), 0
    for _ in range(400):
        loadings = torch.randn(50, programmes, generator=generator)
        noise, guess = loadings @ torch.randn(2, programmes, 5, generator=generator)
        passed += clearly_better(noise - 0.2 * guess, noise)
    assert passed <= 0.04 * 400


def test_a_gain_in_one_interval_of_five_passes_when_many_genes_show_it():
    noise, signal = torch.randn(2, 200, 5, generator=torch.Generator().manual_seed(0))
    signal[:, 1:] = 0
    assert clearly_better(noise, noise + signal)
