import numpy as np
from scipy.integrate import solve_ivp

from phoenix_cli.constants import SETTLING
from phoenix_cli.experiment.arms import Arm, Grouping
from phoenix_cli.ode.delays import block_order, delay_filters
from phoenix_cli.ode.time_basis import DoseCurve, TimeBasis


def cultures(count, times):
    size = count * len(times)
    previous = np.where(np.arange(size) % len(times), np.arange(size) - 1, -1)
    series = np.arange(size) // len(times)
    return Grouping(
        (Arm(0),), 0 * series, series < 0, np.tile(times, count), series, previous, 0 * series
    )


def test_memory_solves_the_decay_of_a_gene_whose_production_settles():
    times, rates = np.array([0, 0.5, 1, 3, 8]), np.array([0.05, SETTLING, 6])

    def production(time):
        return 2 - np.exp(-SETTLING * time)

    expected = solve_ivp(
        lambda t, x: rates * (production(t) - x), (0, 8), np.ones(3), t_eval=times, rtol=1e-8
    )
    filters, _ = delay_filters(cultures(1, times), rates)
    np.testing.assert_allclose(filters @ production(times), expected.y, atol=1e-4)


def test_blocks_hold_every_sample_once_and_keep_cultures_whole():
    grouping = cultures(150, np.arange(5.0))
    blocks = block_order(grouping)
    assert len(blocks) > 1 and sorted(np.concatenate(blocks)) == list(range(750))
    assert sum(len(set(grouping.series[rows])) for rows in blocks) == 150


def test_a_sample_follows_the_nearest_earlier_one_that_remains():
    assert list(cultures(2, np.arange(3.0)).take(np.array([0, 2, 4, 5])).previous) == [-1, 0, -1, 2]


def test_a_wash_out_is_a_step_up_less_a_later_one():
    time_basis, times = (
        TimeBasis((0.0, 1.0, 2.0, 4.0), dose_curves=(DoseCurve(0, 0, 1, 1),)),
        np.arange(0, 8, 0.5),
    )
    dosed, washed = (
        Arm(0, schedule=((0.0, (3.0,)),)),
        Arm(0, schedule=((0.0, (3.0,)), (1.5, (0.0,)))),
    )
    of_dose = slice(time_basis.length, None)
    steps = time_basis.features(dosed, times) - time_basis.features(dosed, times - 1.5)
    np.testing.assert_allclose(
        time_basis.features(washed, times)[:, of_dose], steps[:, of_dose], atol=1e-6
    )
    assert steps[:, of_dose].any() and not steps[-1].any()
