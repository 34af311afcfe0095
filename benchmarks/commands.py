"""Run commands as whole processes, and print what they measured."""

import argparse
import io
import logging
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import psutil

SAMPLING_SECONDS = 0.5


class Run(NamedTuple):
    seconds: float
    gigabytes: float  # peak resident memory
    output: str

    def table(self) -> pd.DataFrame:
        return pd.read_csv(io.StringIO(self.output), sep="\t", index_col=0)


def run(*command: object) -> Run:
    """Time a process. GNU time starts it, since a child of ours would inherit our peak memory.

    That gives the peak of the largest process. The memory of all of them together is sampled.
    """
    with tempfile.NamedTemporaryFile("r") as usage, ThreadPoolExecutor(1) as pool:
        started, together = time.perf_counter(), 0
        timed = ["time", "-f", "%M", "-o", usage.name, *map(str, command)]
        process = psutil.Popen(timed, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        outputs = pool.submit(process.communicate)
        while not wait([outputs], SAMPLING_SECONDS).done:
            with suppress(psutil.Error):  # one has just ended
                if len(children := process.children(recursive=True)) > 1:
                    together = max(together, sum(each.memory_full_info().pss for each in children))
        seconds, (output, errors) = time.perf_counter() - started, outputs.result()
        if process.returncode:
            raise SystemExit(f"{' '.join(timed[5:])} failed:\n{errors}")
        return Run(seconds, max(int(usage.read()) * 1024, together) / 1e9, output)


def phoenix(*arguments: object) -> Run:
    return run(sys.executable, "-m", "phoenix_cli", *arguments, "--quiet")


def inputs_in(folder: Path) -> dict[str, Path]:
    """Return a data set's expression, samples and, if it has one, prior."""
    patterns = {
        "expression": ["expression.*"],
        "samples": ["samples.tsv"],
        "prior": ["prior.tsv", "motif.tsv"],
    }
    return {
        role: path
        for role, names in patterns.items()
        for name in names
        for path in folder.glob(name)
    }


def fit(inputs: dict[str, Path], model: Path, *options: object) -> Run:
    named = [f"--{role}={path}" for role, path in inputs.items() if role != "expression"]
    return phoenix("fit", inputs["expression"], *named, "-o", model, *options)


def command_line(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("--threads", default=str(os.cpu_count()), help="for every command timed")
    return parser


def use_threads(count: str) -> None:
    os.environ["OMP_NUM_THREADS"] = count


def run_parts(description: str, *parts: Callable[[Path], None]) -> None:
    """Run each part on the data folder, or those that --only names."""
    by_name, parser = {part.__name__: part for part in parts}, command_line(description)
    parser.add_argument("--only", nargs="+", choices=by_name, default=list(by_name))
    arguments = parser.parse_args()
    use_threads(arguments.threads)
    logging.disable(logging.WARNING)
    for name in arguments.only:
        by_name[name](arguments.data)


def print_header(*names: str) -> None:
    print("\n| " + " | ".join(names) + " |\n" + "|---" * len(names) + "|")


def print_row(*cells: object) -> None:
    texts = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("| " + " | ".join("" if text == "nan" else text for text in texts) + " |", flush=True)
