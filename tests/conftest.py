"""Fixtures that all tests share: a command runner, the example data, and models fitted once."""

import io
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest

from phoenix_cli.cli.main import main

ROOT = Path(__file__).parent.parent
os.environ["OMP_NUM_THREADS"] = "1"  # the tests run side by side themselves


@pytest.fixture(scope="session", autouse=True)
def few_chains():
    """Small data would get 16, which only makes its network steadier."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("phoenix_cli.bulk.fitter.MOST_CHAINS", 4)
        yield


@dataclass
class Result:
    status: int
    out: str
    err: str

    def table(self):
        assert self.status == 0, self.err
        return pd.read_csv(io.StringIO(self.out), sep="\t", keep_default_na=False, na_values=[""])


@pytest.fixture
def phoenix(capsys, tmp_path, monkeypatch):
    """Run a command in this process, with `tmp_path` as the current folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return Result(status, *capsys.readouterr())

    return run


@pytest.fixture(autouse=True)
def one_thread_again():
    """A command leaves torch with the threads that it was given."""
    yield
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(1)


@pytest.fixture
def two_threads():
    import torch

    torch.set_num_threads(2)


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def data():
    return ROOT / "test_data" / "simulated"


@pytest.fixture(scope="session")
def fit_inputs(data):
    """The arguments of `fit` that name the example's files."""
    expression, samples, prior = (
        data / f"{name}.tsv" for name in ("expression", "samples", "prior")
    )
    return [str(expression), "--samples", str(samples), "--prior", str(prior)]


def fitted(tmp_path_factory, *arguments):
    path = tmp_path_factory.mktemp("fit") / "model.safetensors"
    outputs = ["-o", str(path), "--metrics", str(path.with_suffix(".json"))]
    assert main(["fit", *arguments, *outputs, "--quiet", "--threads", "1", "--device", "cpu"]) == 0
    return path


@pytest.fixture(scope="session")
def model_file(tmp_path_factory, fit_inputs):
    """The default fit of `data`. Its metrics lie beside it, as model.json."""
    return fitted(tmp_path_factory, *fit_inputs)


@pytest.fixture(scope="session")
def ensemble_file(tmp_path_factory, fit_inputs):
    return fitted(tmp_path_factory, *fit_inputs, "--members", "3")


@pytest.fixture(scope="session")
def stimulus():
    """Counts from a control, doses of a stimulus and a mutant."""
    return ROOT / "test_data" / "stimulus"


@pytest.fixture(scope="session")
def stimulus_file(tmp_path_factory, stimulus):
    sheet, prior = (str(stimulus / f"{name}.tsv") for name in ("samples", "prior"))
    options = ["--samples", sheet, "--prior", prior, "--input", "dose"]
    return fitted(tmp_path_factory, str(stimulus / "counts.tsv"), *options)


@pytest.fixture(scope="session")
def branching():
    return ROOT / "test_data" / "branching"


@pytest.fixture(scope="session")
def branching_file(tmp_path_factory, branching):
    prior = str(branching / "prior.tsv")
    return fitted(tmp_path_factory, str(branching / "cells.h5ad"), "--prior", prior)


@pytest.fixture(scope="session")
def model(model_file):
    from phoenix_cli import load_model

    return load_model(model_file)
