import numpy as np
import pytest
from scipy.special import expit

from benchmarks import systems


def centred_logs(counts):
    logs = np.log2(counts + 0.5)
    logs = logs.sub(logs.mean(axis=1), axis=0)
    return logs - logs.median()


def test_a_sigmoid_target_of_a_resting_regulator_has_the_closed_form():
    system = systems.Sigmoid(
        np.array([[0, 0], [4.0, 0]]), np.array([1.0, -0.5]), np.array([1, 2.0])
    )
    times, goal = np.array([0, 0.5, 2]), expit(-0.5 + 4 * (expit(1) - 0.5))
    solved = system.solve(np.array([[expit(1)], [0.1]]), times)[1, 0]
    np.testing.assert_allclose(solved, goal + (0.1 - goal) * np.exp(-2 * times), atol=1e-5)


@pytest.mark.parametrize("regulators", [5, 100])
def test_more_series_keep_the_system_and_the_prior(regulators):
    few, many = (systems.sigmoid_series(0, regulators, series) for series in (3, 12))
    assert few.prior.equals(many.prior)
    np.testing.assert_allclose(few.clean, many.clean[few.clean.columns], atol=1e-4)
    assert few.truth.source.nunique() == regulators
    assert np.count_nonzero(few.system.weights) == len(few.truth)
    found = len(few.prior.merge(few.truth, on=["source", "target"]))
    assert (found / len(few.prior), found / len(few.truth)) == pytest.approx((0.7, 0.7), abs=0.01)
    assert (many.expression - many.clean).to_numpy().std() == pytest.approx(0.05, rel=0.05)


def test_sigmoid_counts_follow_the_states():
    data = systems.sigmoid_series(0, counts=True)
    assert centred_logs(data.expression).corrwith(data.clean, axis=1).median() > 0.9


def test_only_curves_change_with_time():
    def change(data):
        logs, time = centred_logs(data.expression), data.samples.time.to_numpy()
        return (logs.loc[:, time == 4].mean(axis=1) - logs.loc[:, time == 0].mean(axis=1)).std()

    assert change(systems.pure_noise(0)) < 0.2 < 0.4 < change(systems.smooth_curves(0))


def test_shared_programmes_have_nothing_to_do_with_the_prior():
    data = systems.smooth_curves(0, latent_factors=4)
    alike = centred_logs(data.expression).T.corr().abs()
    pairs = data.prior.merge(data.prior, on="source").query("target_x != target_y")
    places = (alike.index.get_indexer(pairs[column]) for column in ("target_x", "target_y"))
    assert alike.to_numpy().mean() > 0.2
    assert alike.to_numpy()[tuple(places)].mean() == pytest.approx(alike.mean().mean(), abs=0.02)


@pytest.mark.parametrize(("across", "libraries"), [("series", 3 + 6 * 4), ("arms", 9 + 6 * 4)])
def test_shared_samples_are_listed_for_several_series(across, libraries):
    data = systems.shared_samples(0, across=across)
    assert set(data.samples["sample"]) == set(data.expression)
    assert (len(data.samples), data.expression.shape[1]) == (42, libraries)


def test_unregulated_cells_of_one_day_vary_independently():
    cells = systems.unregulated_cells(0, genes=100, cells=1200, days=(0, 4)).expression
    counts = cells[cells.obs.day == 0].to_df()
    correlations = counts.div(counts.sum(axis=1), axis=0).corr().to_numpy()
    assert np.abs(correlations[np.triu_indices(100, 1)]).mean() < 0.05
