"""Run independent fits side by side. Their operations are too small to share among threads."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from queue import SimpleQueue
from typing import TypeVar

import torch

Result = TypeVar("Result")
OnRound = Callable[[], None]


def side_by_side(
    jobs: Sequence[Callable[[OnRound], Result]], device: torch.device, on_round: OnRound
) -> Iterator[Result]:
    """Yield the results in order. `on_round` runs in the caller's thread, and may raise to stop."""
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

    pool = ThreadPoolExecutor(workers)
    try:
        for future in [pool.submit(work, job) for job in jobs]:
            future.add_done_callback(lambda _: events.put(False))
            while events.get():
                on_round()
            yield future.result()
    finally:
        stopped.set()
        pool.shutdown(wait=False, cancel_futures=True)
        torch.set_num_threads(threads)
