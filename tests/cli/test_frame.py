import errno
import logging
import os
import signal
import subprocess
import sys

import joblib
import pytest
import torch
import typer

from phoenix_cli.cli import console
from phoenix_cli.cli.failures import explained_failures
from phoenix_cli.cli.main import COMMANDS
from phoenix_cli.cli.resources import job_resources, thread_count
from phoenix_cli.errors import InputError, PhoenixError
from phoenix_cli.io.output import open_output


def status_of(body, threads=1, quiet=False, debug=False, device=None):
    try:
        with (
            explained_failures(quiet=quiet, debug=debug) as progress,
            job_resources(threads, device),
        ):
            body(progress)
    except typer.Exit as ending:
        return ending.exit_code
    return 0


def raising(error):
    def body(_):
        raise error

    return body


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (InputError("[bold]bad[/bold] input"), 2, "Error: [bold]bad[/bold] input\n"),
        (PhoenixError("diverged"), 1, "Error: diverged\n"),
        (OSError(errno.EACCES, "Permission denied", "a.tsv"), 2, "a.tsv: Permission denied"),
        (OSError(errno.EIO, "Input/output error"), 1, "Input/output error"),
        (MemoryError(), 1, "Out of memory"),
        (torch.OutOfMemoryError("CUDA out of memory"), 1, "--device cpu"),
        (KeyError("x"), 1, "--debug"),
    ],
)
def test_a_failure_is_a_short_message_and_a_status(capsys, error, status, message):
    assert status_of(raising(error)) == status
    shown = capsys.readouterr().err
    assert message in shown
    assert "Traceback" not in shown
    status_of(raising(error), debug=True)
    assert "Traceback" in capsys.readouterr().err


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR2])
def test_a_signal_removes_the_unfinished_output(tmp_path, number):
    def body(_):
        with open_output(tmp_path / "out.tsv"):
            signal.raise_signal(number)

    assert status_of(body) == 128 + number
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("asked", "environment", "expected"),
    [
        (3, {"OMP_NUM_THREADS": "5"}, 3),
        (None, {"OMP_NUM_THREADS": "12,2", "SLURM_CPUS_PER_TASK": "2"}, 12),
        (None, {"OMP_NUM_THREADS": "", "SLURM_CPUS_PER_TASK": "2", "SLURM_CPUS_ON_NODE": "4"}, 2),
        (None, {"SLURM_CPUS_ON_NODE": "4"}, 4),
        (None, {"SLURM_CPUS_PER_TASK": "64"}, 8),
        (None, {}, 8),
    ],
)
def test_threads_follow_the_option_then_openmp_then_the_allocation(
    monkeypatch, asked, environment, expected
):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 8)
    monkeypatch.setattr(os, "environ", environment)
    assert thread_count(asked) == expected


def chatter(progress):
    for done in range(1, 4):
        progress("Training", done, 3)
    logging.getLogger("phoenix_cli.test").info("note")
    logging.getLogger("phoenix_cli.test").warning("beware")


def test_a_log_gets_occasional_plain_lines_and_quiet_keeps_warnings(capsys, monkeypatch):
    status_of(chatter)
    assert capsys.readouterr().err == "note\nWarning: beware\n"
    monkeypatch.setattr(console, "SECONDS_BETWEEN_LINES", 0)
    status_of(chatter)
    assert capsys.readouterr().err.startswith("Training: 1 of 3\nTraining: 2 of 3\n")
    status_of(chatter, quiet=True)
    assert capsys.readouterr().err == "Warning: beware\n"


def test_a_terminal_gets_a_bar(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    assert status_of(chatter) == 0
    assert "━" in capsys.readouterr().err


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_s_help_has_an_example(phoenix, command):
    name = command.replace("_", "-")
    assert f"Example: phoenix {name}" in phoenix(name, "--help").out


def test_bad_usage_has_status_2(phoenix):
    assert phoenix("fit", "--no-such-option").status == 2


def test_merge_names_a_missing_model_and_not_the_output(phoenix):
    assert "absent" in phoenix("merge", "absent.safetensors", "-o", "model.safetensors").err


def test_help_imports_nothing_heavy():
    script = (
        "import sys; from phoenix_cli.cli.main import main; main(['fit', '--help']); "
        "sys.exit(str({'numpy', 'torch', 'pandas', 'pyarrow'} & set(sys.modules) or ''))"
    )
    assert not subprocess.run([sys.executable, "-c", script], capture_output=True).stderr.strip()


def test_the_shell_completes_commands(phoenix, monkeypatch):
    monkeypatch.setenv("_PHOENIX_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", "phoenix extr")
    monkeypatch.setenv("COMP_CWORD", "1")
    assert phoenix().out.split() == ["extract-grn"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_a_small_address_space_is_named_before_a_library_hangs_in_it(data):
    command = [
        "sh",
        "-c",
        'ulimit -v 1000000; exec "$@"',
        "sh",
        sys.executable,
        "-m",
        "phoenix_cli",
    ]
    ended = subprocess.run(
        [*command, "fit", data / "expression.tsv"], capture_output=True, text=True, timeout=60
    )
    assert ended.returncode == 1
    assert "ulimit -v 1000000" in ended.stderr and "bug" not in ended.stderr


@pytest.mark.parametrize(
    ("error", "limit_named"),
    [
        (ImportError("libtorch.so: failed to map segment from shared object"), True),
        (RuntimeError("can't start new thread"), True),
        (MemoryError(), True),
        (KeyError("x"), False),
    ],
)
def test_a_larger_limit_is_named_when_it_is_reached(error, limit_named, capsys, monkeypatch):
    monkeypatch.setattr("phoenix_cli.cli.failures.address_limit", lambda: 8 << 30)
    assert status_of(raising(error)) == 1
    shown = capsys.readouterr().err
    assert ("ulimit -v 8388608" in shown, "bug" in shown) == (limit_named, not limit_named)


def test_a_closed_pipe_ends_quietly(model_file):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "phoenix_cli", "extract-grn", model_file, "--quiet"]
    ended = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (ended.returncode, ended.stderr) == (141, b"")
