import json
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
import torch

import phoenix_cli
from phoenix_cli.api import fit
from phoenix_cli.api.checkpoint import Checkpoint
from phoenix_cli.api.metrics import log_verdict
from phoenix_cli.core.field import Hidden
from phoenix_cli.io.model_file import fingerprint, load_object

ONE_CPU = ["--threads", 1, "--device", "cpu"]


def test_the_metrics_set_the_error_beside_the_baselines(model_file):
    metrics = json.loads(model_file.with_suffix(".json").read_text())
    scores = metrics["validation"]
    assert (metrics["schema_version"], metrics["data"]["genes"]) == (1, 30)
    assert scores["beats_baselines"] is True
    assert scores["mse"] < min(
        scores[f"{name}_mse"] for name in ("no_change", "gene_mean", "decay")
    )


def test_a_model_that_is_no_better_or_untested_says_so_as_a_warning(model, caplog):
    log_verdict(replace(model, validation=replace(model.validation, beats_baselines=False)))
    untested = replace(model, validation=None)
    log_verdict(untested)
    warnings = [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
    assert "does not beat the baselines" in warnings[0]
    assert "too few samples" in warnings[1]
    assert phoenix_cli.fit_metrics(untested)["validation"]["beats_baselines"] is False


def test_a_stopped_fit_resumes_to_the_same_bytes(phoenix, fit_inputs, model_file, monkeypatch):
    command = ["fit", *fit_inputs, *ONE_CPU, "--checkpoint", "state"]
    fit_model = fit.fit_model

    def interrupted(*arguments, on_state, **options):
        def signal_midway(state):
            if len(state.trials) == 2:
                signal.raise_signal(signal.SIGUSR2)
            on_state(state)

        return fit_model(*arguments, on_state=signal_midway, **options)

    with monkeypatch.context() as patch:
        patch.setattr(fit, "fit_model", interrupted)
        assert phoenix(*command).status == 128 + signal.SIGUSR2
    assert [path.name for path in Path().iterdir()] == ["state"]
    assert len(load_object(Checkpoint, Path("state"), "checkpoint").state.trials) == 2

    for change, message in {"--seed=1": "seed", "--regulators=all": "list of regulators"}.items():
        refused = phoenix(*command, change)
        assert (refused.status, message in refused.err) == (2, True)

    resumed = phoenix(*command)
    assert "Resuming" in resumed.err
    assert "beats all three baselines" in resumed.err
    assert [path.name for path in Path().iterdir()] == ["expression.safetensors"]
    assert Path("expression.safetensors").read_bytes() == model_file.read_bytes()


def test_a_file_that_is_no_checkpoint_is_left_alone(phoenix, fit_inputs):
    Path("notes").write_text("mine")
    assert phoenix("fit", *fit_inputs, "--checkpoint", "notes").status == 2
    assert Path("notes").read_text() == "mine"


def test_python_hands_the_fit_what_the_command_does(data, model, monkeypatch):
    expression, prior, samples = (
        pd.read_csv(data / f"{name}.tsv", sep="\t") for name in ("expression", "prior", "samples")
    )
    monkeypatch.setattr(fit, "fit_model", lambda *arguments, **_: arguments)
    dataset, settings = phoenix_cli.fit(expression.set_index("gene"), prior, samples)
    assert settings == model.settings
    assert fingerprint((dataset.scaling, dataset.prior)) == fingerprint(
        (model.scaling, model.prior)
    )


def test_a_dry_run_describes_the_inputs_without_torch_or_outputs(fit_inputs, tmp_path):
    script = (
        "import sys; from phoenix_cli.cli.main import main; "
        "sys.exit(main(sys.argv[1:]) or 'torch' in sys.modules)"
    )
    command = [sys.executable, "-c", script, "fit", *fit_inputs, "--dry-run"]
    shown = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert "30 genes" in shown
    assert "Expected peak memory" in shown
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--member", "0/3"], "from 1 to N"),
        (["--member", "1/3", "--members", 3], "Choose one"),
        (["--members", 1], "2 members or more"),
        (["--prior-weight", 2], "from 0 to 1"),
        (["--metrics", "missing/metrics.json"], "does not exist"),
        (["--metrics", "expression.safetensors"], "Two outputs"),
        (["--device", "cuda:99"], "CUDA_VISIBLE_DEVICES"),
    ],
)
def test_bad_options_are_refused_before_the_fit(phoenix, fit_inputs, options, message):
    result = phoenix("fit", *fit_inputs, *options)
    assert (result.status, list(Path().iterdir())) == (2, [])
    assert message in result.err


def test_a_model_that_rests_on_shared_programmes_says_so(model, caplog):
    log_verdict(model)
    assert "programmes" not in caplog.text
    hidden = Hidden(*torch.zeros(2, 1, 30), torch.zeros(30, 2))
    log_verdict(
        replace(model, field=replace(model.field, hidden=hidden), chosen={"edge_gain": 0.0})
    )
    assert "not which cause them" in caplog.text
