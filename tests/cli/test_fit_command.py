import io
import json
import logging
import re
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import phoenix_cli
from phoenix_cli.api.fit import dataset_for
from phoenix_cli.dataset.description import fits_at_once
from phoenix_cli.fitting import fit_model
from phoenix_cli.io.checkpoint import Checkpoint
from phoenix_cli.io.model_file import fingerprint, load_object
from phoenix_cli.options.commands import FitOptions
from phoenix_cli.report.summary import log_summary

ONE_CPU = ["--threads", 1, "--device", "cpu"]


def test_the_metrics_set_the_error_beside_the_baselines(model_file):
    metrics = json.loads(model_file.with_suffix(".json").read_text())
    scores = metrics["validation"]
    assert (metrics["schema_version"], metrics["data"]["genes"]) == (1, 30)
    assert scores["beats_baselines"] is scores["regulation_supported"] is True
    assert scores["perturbations_supported"] is None
    assert scores["mse"] < min(
        scores[f"{name}_mse"] for name in ("no_change", "gene_mean", "decay", "time_mean")
    )


def test_a_stopped_fit_resumes_to_the_same_bytes(phoenix, fit_inputs, model_file, monkeypatch):
    command = ["fit", *fit_inputs, *ONE_CPU, "--checkpoint", "state"]

    def interrupted(*arguments, on_state, **options):
        def signal_midway(state):
            if state is not None and len(state.members) == 1:
                signal.raise_signal(signal.SIGUSR2)
            on_state(state)

        return fit_model(*arguments, on_state=signal_midway, **options)

    with monkeypatch.context() as patch:
        patch.setattr("phoenix_cli.fitting.fit_model", interrupted)
        assert phoenix(*command).status == 128 + signal.SIGUSR2
    assert [path.name for path in Path().iterdir()] == ["state"]
    assert len(load_object(Checkpoint, Path("state"), "checkpoint").finished.members) == 1

    for change, message in {"--seed=1": "seed", "--regulators=all": "list of regulators"}.items():
        refused = phoenix(*command, change)
        assert (refused.status, message in refused.err) == (2, True)

    resumed = phoenix(*command)
    assert "Resuming" in resumed.err
    assert "Does it forecast? Yes." in resumed.err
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
    monkeypatch.setattr("phoenix_cli.fitting.fit_model", lambda *arguments, **_: arguments)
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


def test_the_summary_has_the_verdict_the_network_and_what_switches(stimulus_file, caplog):
    model = phoenix_cli.load_model(stimulus_file)
    with caplog.at_level(logging.INFO):
        log_summary(model)
    assert "Does the wiring matter? Yes." in caplog.text
    assert f"at least 0.5: {len(phoenix_cli.extract_grn(model))}," in caplog.text
    assert re.search(r"stimulated.* on.* G\d+", caplog.text)


def test_the_expected_memory_grows_with_threads_only_as_far_as_fits_run_side_by_side():
    assert [fits_at_once(threads, 0, None) for threads in (1, 2, 16)] == [1, 2, 4]
    assert [fits_at_once(16, 5, member) for member in (None, 1, 2)] == [6, 2, 1]


def test_the_paper_s_model_takes_cells_in_bins(root):
    cells = root / "test_data/single_cell/cells.h5ad"
    assert dataset_for(cells, FitOptions()).cells is not None
    binned = dataset_for(cells, FitOptions(model="paper"))
    assert binned.cells is None
    assert binned.preparation.bins == len(set(binned.experiment.times)) > 5


def test_standard_input_is_read_without_a_path(phoenix, fit_inputs, monkeypatch):
    expression, *others = fit_inputs
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path(expression).read_bytes())))
    piped = phoenix("fit", "-", *others, "--dry-run")
    assert (piped.status, piped.out) == (0, phoenix("fit", *fit_inputs, "--dry-run").out)
