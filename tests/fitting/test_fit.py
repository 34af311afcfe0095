from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import phoenix_cli
from benchmarks import systems
from phoenix_cli.api.inputs import load_dataset
from phoenix_cli.experiment.arms import group_samples
from phoenix_cli.fitting import fit_model
from phoenix_cli.inference.problem import Regulons, problem_of
from phoenix_cli.inference.sampler import Schedule, sample_posterior
from phoenix_cli.io.model_file import fingerprint
from phoenix_cli.model import Settings
from phoenix_cli.ode.time_basis import choose_time_basis
from phoenix_cli.options.input_files import InputOptions
from phoenix_cli.simulation.random_starts import build_system, run_random_starts
from phoenix_cli.validation.folds import NEVER, assign_folds

PLANTED = pd.DataFrame(
    [("A", "B", 1), ("A", "C", -1), ("D", "E", -1), ("B", "F", 1)],
    columns=["source", "target", "weight"],
)


@pytest.fixture(scope="module")
def planted():
    generator = np.random.default_rng(0)
    return run_random_starts(build_system(PLANTED, generator), generator, 21, (0, 1, 2, 3), 0.02)


@pytest.fixture(scope="module")
def planted_model(planted):
    return phoenix_cli.fit(planted.expression, None, planted.samples)


def signed(network):
    return set(zip(network.source, network.target, np.sign(network.weight), strict=True))


def test_planted_edges_are_the_whole_default_network_without_a_prior(planted_model):
    assert signed(phoenix_cli.extract_grn(planted_model)) == signed(PLANTED)
    assert planted_model.validation.beats_baselines and planted_model.regulation_supported


def test_planted_edges_lead_in_the_papers_model(planted):
    model = phoenix_cli.fit(planted.expression, None, planted.samples, model="paper")
    assert signed(phoenix_cli.extract_grn(model, top=len(PLANTED))) == signed(PLANTED)


def test_an_unsigned_prior_leaves_signs_to_the_data_and_its_false_edge_is_dropped(planted):
    prior = pd.concat([PLANTED, pd.DataFrame([{"source": "D", "target": "B"}])]).assign(weight=1)
    model = phoenix_cli.fit(planted.expression, prior, planted.samples)
    assert signed(phoenix_cli.extract_grn(model)) == signed(PLANTED)


def test_renaming_genes_samples_and_trajectories_changes_nothing(planted, planted_model):
    genes = dict(zip("ABCDEF", "ZYXWVU", strict=True))
    sheet = planted.samples.assign(
        sample=[f"n{997 * n % 1000}" for n in range(len(planted.samples))],
        trajectory=planted.samples.trajectory.astype(str).str[::-1] + "x",
    )
    expression = planted.expression[planted.samples["sample"]].set_axis(sheet["sample"], axis=1)
    renamed = phoenix_cli.fit(expression.rename(index=genes), None, sheet.iloc[::-1])
    first, second = (phoenix_cli.extract_grn(model) for model in (planted_model, renamed))
    first = first.replace(genes).set_index(["source", "target"])
    second = second.set_index(["source", "target"]).loc[first.index]
    np.testing.assert_allclose(*(x[["weight", "probability"]] for x in (first, second)), rtol=1e-4)
    assert renamed.validation.mse == pytest.approx(planted_model.validation.mse, rel=1e-4)


def test_one_bad_sample_is_named_and_does_not_wreck_the_fit():
    data = systems.sigmoid_series(0, regulators=4, series=14, genes=40)
    spoilt = data.expression.assign(s3_t1=np.random.default_rng(0).uniform(-0.5, 1.5, 40))
    model = phoenix_cli.fit(spoilt, data.prior, data.samples)
    assert any("left out" in note and "s3_t1" in note for note in model.preparation.notes)
    scores = phoenix_cli.evaluate_network(model, data.truth, all_pairs=True).set_index("measure")
    assert scores.network["ap"] > 0.9


@pytest.mark.parametrize("draw", [systems.pure_noise, systems.smooth_curves])
def test_data_without_regulation_supports_none_and_exports_no_edge(draw):
    data = draw(0, genes=120, regulators=8)
    model = phoenix_cli.fit(data.expression, data.prior, data.samples)
    assert model.regulation_supported is False
    assert phoenix_cli.extract_grn(model).empty
    assert draw is systems.smooth_curves or not model.validation.beats_baselines


def test_a_stimulus_experiment_adds_edges_to_its_prior_with_honest_probabilities(
    stimulus, stimulus_file
):
    edges = phoenix_cli.extract_grn(stimulus_file)
    truth = pd.read_csv(stimulus / "truth.tsv", sep="\t")
    true = (edges.source + edges.target).isin(truth.source + truth.target)
    assert abs(true.mean() - edges.probability.mean()) < 0.1
    assert true.sum() > 0.5 * len(truth) and (true & ~edges.in_prior).sum() > 20


def test_a_cycle_shared_by_many_noisy_genes_is_followed_from_its_first_sample():
    generator, times = np.random.default_rng(0), np.arange(24)
    clean = np.sin(2 * np.pi * times / 11 + generator.uniform(0, 2 * np.pi, (100, 1)))
    noisy = pd.DataFrame(clean + generator.normal(0, 0.5, clean.shape), columns=times.astype(str))
    noisy = noisy.rename(index="gene{:03}".format)
    table = phoenix_cli.predict(phoenix_cli.fit(noisy), noisy[["0"]], times[1:].tolist())
    forecast = table.pivot(index="gene", columns="time", values="value").to_numpy()
    assert np.mean((forecast - clean[:, 1:]) ** 2) < 0.3 * clean.var()


def test_folds_hold_out_whole_cultures_and_every_sample_once(stimulus):
    files = (stimulus / f"{name}.tsv" for name in ("counts", "prior", "samples"))
    dataset = load_dataset(*files, InputOptions(inputs=["dose"]))
    grouping = group_samples(dataset.experiment, dataset.scaling.time_unit)
    folds = assign_folds(dataset.experiment, grouping, 0)
    assert folds.leave_out == "replicates" and NEVER not in folds.fold
    np.testing.assert_array_equal(folds.fold, folds.fold[grouping.roots])
    assert all(len(set(folds.fold[grouping.arm == arm])) > 1 for arm in set(grouping.arm))


def test_a_resumed_fit_on_two_threads_ends_as_an_unbroken_one(planted, two_threads):
    dataset = load_dataset(planted.expression, PLANTED, planted.samples)
    unbroken = fit_model(dataset, Settings(), device=torch.device("cpu"))
    halfway = replace(unbroken, members=[], validation=None)
    assert fingerprint(
        fit_model(dataset, Settings(), device=torch.device("cpu"), resume=halfway)
    ) == fingerprint(unbroken)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("kind", ["full", "paper"])
def test_cuda_agrees_with_the_cpu(kind):
    data = systems.sigmoid_series(0, genes=120, series=30)
    on_cpu, on_gpu = (
        phoenix_cli.fit(data.expression, data.prior, data.samples, model=kind, device=name)
        for name in ("cpu", "cuda")
    )
    assert on_gpu.validation.mse == pytest.approx(on_cpu.validation.mse, rel=0.1)
    first, second = (signed(phoenix_cli.extract_grn(m, top=200)) for m in (on_cpu, on_gpu))
    assert len(first & second) > 170


def test_training_through_the_solver_improves_forecasts_of_saturating_genes(monkeypatch):
    data = systems.sigmoid_series(7, 8, 36, 40, times=(0, 1, 2, 3, 5))
    new = data.samples.trajectory.isin(data.samples.trajectory.unique()[-6:])
    training, test = data.samples[~new], data.samples[new]

    def error():
        model = phoenix_cli.fit(
            data.expression[training["sample"]], data.prior, training, members=2
        )
        scores = phoenix_cli.evaluate_forecast(model, data.clean[test["sample"]], test).overall
        assert model.chosen["network_share"] > 0.9
        return scores.set_index("measure")["model"]["whole_mse"]

    trained = error()
    monkeypatch.setattr("phoenix_cli.bulk.assembly.refined", lambda fit, *_: fit.dynamics)
    assert trained < 0.7 * error()


@pytest.mark.parametrize(("overlaps", "chains"), [([1.0], 2), ([0.5, 1.0], 4), ([0.5] * 3, 6)])
def test_chains_stop_when_their_halves_agree_or_the_budget_ends(
    planted, monkeypatch, overlaps, chains
):
    seen, rounds = iter(overlaps), []
    monkeypatch.setattr("phoenix_cli.inference.sampler.jaccard_index", lambda *_: next(seen))
    dataset = load_dataset(planted.expression, None, planted.samples)
    grouping = group_samples(dataset.experiment, dataset.scaling.time_unit)
    rows = np.arange(len(grouping.times))
    problem = problem_of(
        dataset,
        grouping,
        choose_time_basis(grouping),
        rows,
        Regulons(dataset, None),
        torch.device("cpu"),
    )
    posterior = sample_posterior(
        problem, Schedule(6, 1, 1), np.random.default_rng(0), lambda: rounds.append(1)
    )
    assert len(posterior.inclusion) == chains == len(rounds) / 2
