"""Stay within the job's share of the machine. Only the CLI changes these global settings."""

import ctypes
import os
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from phoenix_cli.errors import PhoenixError

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from glibc's malloc.h
_LIBRARY_BYTES, _TORCH_BYTES, _THREAD_BYTES = 5e8, 5e8, 8e7  # of address space, as measured


@contextmanager
def job_resources(asked: int | None, device: str | None) -> Iterator[int]:
    """Yield the number of threads. Only a `device` loads torch."""
    threads = thread_count(asked)
    with ExitStack() as stack:
        # Libraries read these as they load; those already loaded must be told.
        stack.enter_context(_environment(dict.fromkeys(_THREAD_VARIABLES, str(threads))))
        if "numpy" in sys.modules:
            from threadpoolctl import threadpool_limits

            stack.enter_context(threadpool_limits(threads))
        # Not imported here: loaded before conda's torch, it brings a C++ library too old for it.
        if "pyarrow" in sys.modules:
            sys.modules["pyarrow"].set_cpu_count(threads)
        if (limit := address_limit()) is not None:
            _check_address_limit(limit, threads, torch=device is not None)
            _mallopt(_M_ARENA_MAX, 1)  # each further arena reserves 64 MB, and Arrow's pool 1 GB
            stack.enter_context(_environment({"ARROW_DEFAULT_MEMORY_POOL": "system"}))
        # scanpy cannot be imported unless numba can write its cache somewhere.
        if "NUMBA_CACHE_DIR" not in os.environ and not os.access(os.getenv("HOME", ""), os.W_OK):
            with suppress(OSError):  # nothing is writable, which other commands do not mind
                folder = stack.enter_context(tempfile.TemporaryDirectory())
                stack.enter_context(_environment({"NUMBA_CACHE_DIR": folder}))
        if device is not None:
            stack.enter_context(_torch_settings(device, threads))
        yield threads


def thread_count(asked: int | None) -> int:
    """Follow the option, then OMP_NUM_THREADS, then the least of Slurm, affinity and quota."""
    if count := asked or _count_in("OMP_NUM_THREADS"):
        return count
    import joblib

    available = joblib.cpu_count()
    allotted = _count_in("SLURM_CPUS_PER_TASK") or _count_in("SLURM_CPUS_ON_NODE")
    return min(available, allotted or available)


def address_limit() -> int | None:
    """The bytes that `ulimit -v` allows, as Grid Engine's h_vmem sets it."""
    if sys.platform == "win32":
        return None
    import resource

    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    return None if limit == resource.RLIM_INFINITY else limit


def limit_in_words(limit: int) -> str:
    return (
        f"The job's address space is limited to {limit / 1e9:.1f} GB (ulimit -v {limit // 1024}), "
        "and libraries reserve far more of it than they use. Raise that limit, lift it with "
        "`ulimit -v unlimited`, or give fewer --threads."
    )


def _check_address_limit(limit: int, threads: int, *, torch: bool) -> None:
    """Refuse a limit that the libraries alone exceed, for OpenBLAS then hangs or aborts."""
    if limit < (needed := _LIBRARY_BYTES + torch * _TORCH_BYTES + threads * _THREAD_BYTES):
        raise PhoenixError(
            f"{limit_in_words(limit)} This command needs over {needed / 1e9:.1f} GB."
        )


@contextmanager
def _torch_settings(device: str, threads: int) -> Iterator[None]:
    defaults = {
        "CUBLAS_WORKSPACE_CONFIG": ":4096:8",  # for repeatable matrix products on CUDA
        # Waiting threads spin only briefly, or a fit would crawl when another job shares the cores.
        "GOMP_SPINCOUNT": "2000",
        "LOGNAME": "phoenix",  # torch names a cache after the user, who may have no name
    }
    with _environment({name: os.environ.get(name) or value for name, value in defaults.items()}):
        import torch

        from phoenix_cli.tensors.device import choose_device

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
    _mallopt(_M_ARENA_MAX, 1)  # a thread's own arena ignores these limits
    _mallopt(_M_MMAP_THRESHOLD, 32 << 20)
    _mallopt(_M_TRIM_THRESHOLD, 512 << 20)


def _mallopt(parameter: int, value: int) -> None:
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(parameter, value)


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
