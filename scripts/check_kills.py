"""Kill fits at random moments, resume each, and compare the results with an unbroken run's.

Usage: python scripts/check_kills.py [ARGUMENTS OF phoenix fit]
"""

import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

KILLS = 20
SIGNALS = [signal.SIGKILL, signal.SIGTERM, signal.SIGKILL, signal.SIGUSR2, signal.SIGINT]
OUTPUTS = ["model.safetensors", "metrics.json"]
DATA = Path(__file__).parent.parent / "test_data" / "simulated"
EXAMPLE = [DATA / "expression.tsv", "--samples", DATA / "samples.tsv"]
EXAMPLE += ["--prior", DATA / "prior.tsv", "--members", "3"]


def start(folder):
    """Start a fit, and return once it has saved its first checkpoint."""
    folder.mkdir()
    process = subprocess.Popen(command(folder))
    while process.poll() is None and not (folder / "checkpoint").exists():
        time.sleep(0.01)
    return process


def command(folder):
    return [
        *(sys.executable, "-m", "phoenix_cli", "fit", *(sys.argv[1:] or EXAMPLE), "--quiet"),
        *("-o", folder / OUTPUTS[0], "--metrics", folder / OUTPUTS[1]),
        *("--checkpoint", folder / "checkpoint", "--checkpoint-interval", "0.05"),
    ]


def outputs(folder):
    return {name: (folder / name).read_bytes() for name in OUTPUTS if (folder / name).exists()}


def main(scratch):
    unbroken = start(scratch / "unbroken")
    began = time.monotonic()
    if unbroken.wait():
        sys.exit("The unbroken fit failed.")
    duration, expected = time.monotonic() - began, outputs(scratch / "unbroken")
    generator, kills = random.Random(0), 0
    while kills < KILLS:
        folder, stop = Path(tempfile.mkdtemp(dir=scratch)) / "fit", SIGNALS[kills % len(SIGNALS)]
        process, delay = start(folder), generator.uniform(0, duration)
        time.sleep(delay)
        process.send_signal(stop)
        if process.wait() == 0:
            continue  # it had finished
        kills += 1
        if not outputs(folder).items() <= expected.items():
            sys.exit(f"{stop.name} after {delay:.2f} s left a partial output.")
        subprocess.run(command(folder), check=True)
        if outputs(folder) != expected:
            sys.exit(f"{stop.name} after {delay:.2f} s led to another result.")
        print(f"{stop.name} after {delay:.2f} s: status {process.returncode}, the same bytes")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
