import logging
import os
import signal
import subprocess
import sys
import time
from functools import partial

import pytest
import torch

from phoenix_cli import InputError
from phoenix_cli.errors import WorkerKilled
from phoenix_cli.workers import side_by_side

pytestmark = [
    pytest.mark.usefixtures("two_threads"),
    pytest.mark.skipif(
        sys.platform != "linux" or torch.cuda.is_available(), reason="nothing is forked"
    ),
]


def endless(on_round):
    while True:
        on_round()


def test_results_keep_their_order_and_rounds_and_messages_reach_the_caller(caplog):
    def job(number, on_round):
        time.sleep(0.2 * (number == 0))
        logging.getLogger("phoenix_cli.job").warning("%d%% done", number)
        on_round()
        return number, os.getpid(), torch.get_num_threads(), float(torch.ones(10**6).sum())

    torch.set_num_threads(6)
    torch.ones(10**6).sum()  # OpenMP has now started helpers, which a fork leaves behind
    rounds, jobs = [], [partial(job, number) for number in range(3)]
    results = side_by_side(jobs, lambda: rounds.append(os.getpid()))
    numbers, processes, threads, sums = zip(*results, strict=True)
    assert (numbers, threads, sums) == ((0, 1, 2), (2, 2, 2), (1e6,) * 3)
    assert rounds == [os.getpid()] * 3 and os.getpid() not in processes
    assert sorted(caplog.messages) == ["0% done", "1% done", "2% done"]


def refuse(on_round):
    raise InputError("no such gene")


def die(on_round):
    os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.parametrize(
    ("job", "error", "words"), [(refuse, InputError, "no such gene"), (die, WorkerKilled, "memory")]
)
def test_a_failure_reaches_the_caller_and_ends_the_other_jobs(job, error, words):
    with pytest.raises(error, match=words):
        list(side_by_side([endless, job], lambda: None))


def test_stopping_the_caller_ends_the_jobs(tmp_path):
    def job(on_round):
        (tmp_path / str(os.getpid())).touch()
        endless(on_round)

    def interrupt():
        if len(list(tmp_path.iterdir())) == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        list(side_by_side([job] * 3, interrupt))
    for process in tmp_path.iterdir():
        with pytest.raises(ProcessLookupError):
            os.kill(int(process.name), 0)


def test_no_job_outlives_a_killed_caller():
    program = """
import os, torch
from phoenix_cli.workers import side_by_side
def endless(on_round):
    while True:
        on_round()
torch.set_num_threads(2)
list(side_by_side([endless] * 2, lambda: os.kill(os.getpid(), 9)))
"""
    # The output ends only when every process that holds it has.
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=120)
    assert (done.returncode, done.stderr) == (-signal.SIGKILL, b"")
