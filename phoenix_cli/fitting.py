"""Fit all samples, and once more without each fold. No fit depends on another."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from queue import SimpleQueue
from typing import TypeVar

import torch
from threadpoolctl import threadpool_limits

from phoenix_cli.bulk.fitter import BulkFitter
from phoenix_cli.cells.fitter import CellFitter
from phoenix_cli.dataset.record import Dataset
from phoenix_cli.ensemble import Fitter, with_verdict
from phoenix_cli.errors import InputError
from phoenix_cli.inference.source_worth import with_source_worth
from phoenix_cli.model import Model, Settings
from phoenix_cli.paper import PaperFitter
from phoenix_cli.progress import OnRound, Progress, no_progress

Result = TypeVar("Result")


def fit_model(
    dataset: Dataset,
    settings: Settings,
    *,
    device: torch.device,
    only_member: int | None = None,
    progress: Progress = no_progress,
    resume: Model | None = None,
    on_state: Callable[[Model | None], None] | None = None,
) -> Model:
    """`on_state` is handed the finished fits after every round; `resume` takes them back.

    The job of member 1 also fits all samples.
    """
    fitter = _choose_fitter(with_source_worth(dataset, device), settings, device)
    wanted = list(range(fitter.folds + 1))
    if only_member is not None:
        wanted = [0, 1] if only_member == 1 else [only_member]
    model, total = resume, sum(map(fitter.rounds, wanted))
    finished = [] if model is None else [0, *(member.number for member in model.members)]
    done = sum(fitter.rounds(number) for number in wanted if number in finished)

    def on_round() -> None:
        nonlocal done
        done += 1
        progress("Fitting", min(done, total - 1), total)
        if on_state is not None:
            on_state(model)

    jobs = [partial(fitter.fit, number) for number in wanted if number not in finished]
    for part in side_by_side(jobs, device, on_round):
        model = part if model is None else replace(model, members=model.members + part.members)
    assert model is not None
    progress("Fitting", total, total)
    return with_verdict(model)


def _choose_fitter(dataset: Dataset, settings: Settings, device: torch.device) -> Fitter:
    if dataset.cells is None:
        return (PaperFitter if settings.kind == "paper" else BulkFitter)(dataset, settings, device)
    if settings.kind == "paper":
        raise InputError(
            "The paper's model fits series of samples, not single cells. Average the cells with "
            "--bins N, such as --bins 30, or leave out --model paper."
        )
    return CellFitter(dataset, settings, device)


def side_by_side(
    jobs: Sequence[Callable[[OnRound], Result]], device: torch.device, on_round: OnRound
) -> Iterator[Result]:
    """Yield the results in order. A fit's operations are too small to share among threads.

    `on_round` runs in the caller's thread, and may raise to stop.
    """
    threads = torch.get_num_threads()
    workers = min(threads, len(jobs)) if device.type == "cpu" else 1
    if workers <= 1:
        yield from (torch.no_grad()(job)(on_round) for job in jobs)
        return
    events: SimpleQueue[bool] = SimpleQueue()
    stopped = threading.Event()

    def report() -> None:
        if stopped.is_set():
            raise CancelledError
        events.put(True)

    @torch.no_grad()
    def work(job: Callable[[OnRound], Result]) -> Result:
        # The last to start would end alone, beside idle cores.
        is_late = job is jobs[-1] and len(jobs) > workers
        torch.set_num_threads(threads if is_late else threads // workers)
        return job(report)

    pool, limits = ThreadPoolExecutor(workers), threadpool_limits(threads // workers, "blas")
    try:
        for future in [pool.submit(work, job) for job in jobs]:
            future.add_done_callback(lambda _: events.put(False))
            while events.get():
                on_round()
            yield future.result()
    finally:
        stopped.set()
        pool.shutdown(wait=False, cancel_futures=True)
        limits.restore_original_limits()
        torch.set_num_threads(threads)
