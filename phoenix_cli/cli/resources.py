"""Stay within the job's share of the machine. Only the CLI changes these global settings."""

import ctypes
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def thread_count(asked: int | None) -> int:
    """Follow the option, then OMP_NUM_THREADS, then the least of Slurm, affinity and quota."""
    if count := asked or _count_in("OMP_NUM_THREADS"):
        return count
    import joblib

    available = joblib.cpu_count()
    allotted = _count_in("SLURM_CPUS_PER_TASK") or _count_in("SLURM_CPUS_ON_NODE")
    return min(available, allotted or available)


@contextmanager
def limited_threads(asked: int | None) -> Iterator[int]:
    count = thread_count(asked)
    with ExitStack() as stack:
        # Libraries read these as they load; those already loaded must be told.
        stack.enter_context(_environment(dict.fromkeys(_THREAD_VARIABLES, str(count))))
        if "numpy" in sys.modules:
            from threadpoolctl import threadpool_limits

            stack.enter_context(threadpool_limits(count))
        # Not imported here: loaded before conda's torch, it brings a C++ library too old for it.
        if "pyarrow" in sys.modules:
            sys.modules["pyarrow"].set_cpu_count(count)
        yield count


@contextmanager
def torch_settings(device: str | None, threads: int) -> Iterator[None]:
    if device is None:
        yield
        return
    defaults = {
        "CUBLAS_WORKSPACE_CONFIG": ":4096:8",  # for repeatable matrix products on CUDA
        # Waiting threads spin only briefly, or a fit would crawl when another job shares the cores.
        "GOMP_SPINCOUNT": "2000",
        "LOGNAME": "phoenix",  # torch names a cache after the user, who may have no name
    }
    with _environment({name: os.environ.get(name) or value for name, value in defaults.items()}):
        import torch

        from phoenix_cli.core.device import choose_device

        torch.set_num_threads(threads)
        _keep_freed_memory()
        if choose_device(device).type == "cuda":
            torch.set_deterministic_debug_mode("error")
        # Weights that decay to zero pass through denormals, which some CPUs handle very slowly.
        torch.set_flush_denormal(True)
        warnings.filterwarnings("ignore", "The value of the smallest subnormal")
        try:
            yield
        finally:
            torch.set_flush_denormal(False)


def _keep_freed_memory() -> None:
    """glibc would hand each freed tensor back to the kernel, and fault it in again a step later."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 512 << 20)


def _count_in(variable: str) -> int | None:
    first = os.environ.get(variable, "").split(",")[0].strip()
    return int(first) if first.isdecimal() else None


@contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    earlier = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            del os.environ[name]
        os.environ.update(earlier)
