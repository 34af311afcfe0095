"""The peak memory of fits, beside what `fit --dry-run` expects.

Usage: python -m benchmarks.memory [--threads N] [CASE...]
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.commands import run

PHOENIX = [sys.executable, "-m", "phoenix_cli"]
# Each case's options for `simulate`, and then for `fit`.
CASES = {
    "small": ("--design two-arms --genes 800", ""),
    "genes-5k": ("--design two-arms --genes 5000 --regulators 100", ""),
    "genes-30k": ("--design two-arms --genes 30000 --regulators 100", ""),
    "regulators-500": ("--design two-arms --genes 5000 --regulators 500", ""),
    "regulators-1500": ("--design two-arms --genes 20000 --regulators 1500", ""),
    "samples-420": ("--design two-arms --genes 5000 --regulators 100 --replicates 30", ""),
    "samples-4000": ("--genes 1000 --trajectories 800", ""),
    "no-prior": ("--design two-arms --genes 3000", "--regulators all"),
    "paper": ("--genes 3000 --trajectories 20", "--model paper"),
    "cells-4k": ("--design branching", ""),
    "cells-30k": ("--design branching --genes 2000 --cells 30000", ""),
    "cells-100k": ("--design branching --genes 2000 --cells 100000", ""),
}


def measure(name, folder, threads):
    simulated, fitted = (words.split() for words in CASES[name])
    subprocess.run([*PHOENIX, "simulate", "-o", folder, "-q", *simulated], check=True)
    cells, sheet = folder / "cells.h5ad", ["--samples", folder / "samples.tsv"]
    inputs = [cells] if cells.exists() else [folder / "expression.tsv", *sheet]
    fit = [*PHOENIX, "fit", *inputs, "--prior", folder / "prior.tsv", "--threads", threads, *fitted]
    plan = subprocess.check_output([*fit, "--dry-run"], text=True)
    expected = float(re.search(r"about ([\d.]+) GB", plan)[1])
    peak = run(*fit, "--device", "cpu", "-o", folder / "model.safetensors").gigabytes
    print(f"| {name} | {expected:.1f} | {peak:.2f} | {expected / peak:.2f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("cases", nargs="*", default=CASES, metavar="CASE")
    parser.add_argument("--threads", default="1")
    arguments = parser.parse_args()
    print("| Case | Expected, GB | Measured, GB | Ratio |\n|---|---|---|---|")
    for case in arguments.cases:
        with tempfile.TemporaryDirectory() as scratch:
            measure(case, Path(scratch), arguments.threads)
