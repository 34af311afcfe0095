import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import phoenix_cli
from phoenix_cli.core.solver import solve
from phoenix_cli.errors import PhoenixError
from phoenix_cli.fitting import stages
from phoenix_cli.fitting.fit import fit_model
from phoenix_cli.io.model_file import fingerprint
from phoenix_cli.model import Settings
from phoenix_cli.simulation.experiment import run_experiment
from phoenix_cli.simulation.system import build_system
from tests.fitting.systems import dataset_of, experiment

PLANTED = pd.DataFrame(
    [("A", "B", 1), ("A", "C", -1), ("D", "E", -1), ("B", "F", 1)],
    columns=["source", "target", "weight"],
)


@pytest.fixture(scope="module")
def planted():
    generator = np.random.default_rng(0)
    return run_experiment(build_system(PLANTED, generator), generator, 30, (0, 1, 2, 3), 0.02)


@pytest.mark.parametrize("kind", ["full", "paper"])
def test_planted_edges_lead_with_the_right_direction_and_sign_without_a_prior(planted, kind):
    model = fit_model(dataset_of(planted), Settings(kind))
    leading = phoenix_cli.extract_grn(model, top=len(PLANTED))
    found = set(zip(leading.source, leading.target, np.sign(leading.weight), strict=True))
    assert found == set(PLANTED.itertuples(index=False, name=None))
    assert model.validation.beats_baselines


def test_an_unsigned_prior_leaves_signs_to_the_data_and_its_false_edge_ranks_last(planted):
    prior = pd.concat([PLANTED, pd.DataFrame([{"source": "D", "target": "B"}])]).assign(weight=1)
    network = phoenix_cli.extract_grn(fit_model(dataset_of(planted, prior), Settings()))
    listed = network[network.in_prior].set_index(["source", "target"])
    true = listed.loc[list(zip(PLANTED.source, PLANTED.target, strict=True))]
    assert list(np.sign(true.weight)) == list(PLANTED.weight)
    assert true.support.str.contains("dynamics").all()
    assert listed.index[-1] == ("D", "B")
    assert "dynamics" not in listed.support.iloc[-1]


def test_a_permuted_prior_does_little_harm():
    data = experiment(trajectories=30)
    permuted = data.prior.assign(target=np.random.default_rng(0).permutation(data.prior.target))
    wrong, none = (fit_model(dataset_of(data, prior), Settings()) for prior in (permuted, None))
    assert wrong.validation.mse < 1.2 * none.validation.mse


@pytest.mark.parametrize("kind", ["noise", "shuffled"])
def test_data_without_dynamics_does_not_beat_the_baselines(kind):
    data, generator = experiment(), np.random.default_rng(1)
    values = data.expression.to_numpy()
    values = generator.random(values.shape) if kind == "noise" else generator.permutation(values, 1)
    expression = pd.DataFrame(values, data.expression.index, data.expression.columns)
    model = fit_model(dataset_of(replace(data, expression=expression), data.prior), Settings())
    assert not model.validation.beats_baselines
    assert not model.evidence.supported.any()


def test_a_cycle_shared_by_many_noisy_genes_is_followed_from_its_first_sample():
    generator, times = np.random.default_rng(0), np.arange(24)
    clean = np.sin(2 * np.pi * times / 11 + generator.uniform(0, 2 * np.pi, (150, 1)))
    noisy = pd.DataFrame(clean + generator.normal(0, 0.5, clean.shape), columns=times.astype(str))
    model = phoenix_cli.fit(noisy.rename(index="gene{:03}".format))
    start = model.scaling.to_state(noisy.to_numpy(np.float32)[:, :1])
    forecast = solve(model.field, torch.tensor(start), times.tolist())[:, :, 0].T.numpy()
    assert np.mean((model.scaling.from_state(forecast) - clean)[:, 1:] ** 2) < 0.3 * clean.var()


def test_a_fit_resumed_from_its_state_ends_as_an_unbroken_one(planted):
    dataset, settings, states = dataset_of(planted, PLANTED), Settings(members=2), {}

    def keep(state):
        place = len(state.trials), len(state.refits)
        if place not in states:
            states[place] = copy.deepcopy(state)

    unbroken = fit_model(dataset, settings, on_state=keep)
    during_a_member = next(state for (_, refits), state in states.items() if refits == 2)
    for state in (states[2, 0], during_a_member):
        assert fingerprint(fit_model(dataset, settings, resume=state)) == fingerprint(unbroken)


def test_divergence_fails_clearly(planted, monkeypatch):
    monkeypatch.setitem(stages.LEARNING_RATES, "level", 1e30)
    with pytest.raises(PhoenixError, match="diverged"):
        fit_model(dataset_of(planted), Settings())


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("kind", ["full", "paper"])
def test_cuda_agrees_with_the_cpu(kind):
    data = experiment(genes=120, trajectories=30)
    dataset = dataset_of(data, data.prior)
    on_cpu, on_gpu = (
        fit_model(dataset, Settings(kind), device=torch.device(name)) for name in ("cpu", "cuda")
    )
    assert on_gpu.validation.mse == pytest.approx(on_cpu.validation.mse, rel=0.1)
    effects = [model.field.effects(torch.arange(120)).flatten() for model in (on_cpu, on_gpu)]
    assert torch.corrcoef(torch.stack(effects))[0, 1] > 0.9
