"""Store models of today's format, with their tables: python -m tests.io.store_models

Run it once, for the release that brings a new format. It replaces no file.
"""

import sys
from pathlib import Path

from phoenix_cli.cli.main import main
from phoenix_cli.io.model_file import FORMAT_VERSION

STORED = Path(__file__).parent / "stored_models"
DATA = Path(__file__).parents[2] / "test_data"


def inputs(folder, expression, *names):
    options = [word for name in names for word in (f"--{name}", DATA / folder / f"{name}.tsv")]
    return [DATA / folder / expression, *options]


FITS = {
    "experiment": [*inputs("stimulus", "counts.tsv", "samples", "prior"), "--input", "dose"],
    "cells": inputs("branching", "cells.h5ad", "prior"),
}
NETWORK = ["extract-grn", "--top", 20]
FORECAST = ["predict", "--initial", STORED / "start.tsv", "--times", 2]
KNOCKOUT = ["predict", "--initial", STORED / "start_mixed.tsv", "--times", 2, "--knockout", "G01"]
# Each stored model's tables, and the commands that gave them.
TABLES = {
    "format1_full": {"network": NETWORK, "forecast": FORECAST},
    "format1_paper": {"network": NETWORK, "forecast": FORECAST},
    "format1_mixed": {"network": NETWORK, "knockout": KNOCKOUT},
    "format2_experiment": {
        "network": NETWORK,
        "forecast": ["predict", "--condition", "mutant", "--times", 2],
        "activity": ["activity"],
    },
    # Of `simulate --design laboratory --genes 40 --regulators 10 --mutants 6`. G03 is no mutant.
    "format2_mutants": {
        "knockout": ["predict", "--condition", "A10", "--times", "6,12", "--knockout", "G03"]
    },
    "format2_cells": {"network": NETWORK, "forecast": ["predict", "--times", 2]},
}
TABLES |= {f"format3_{kind}": TABLES[f"format2_{kind}"] for kind in FITS}


def run(*words):
    if status := main([*map(str, words), "--quiet", "--threads", "1"]):
        sys.exit(status)


def store():
    for kind, arguments in FITS.items():
        model = STORED / f"format{FORMAT_VERSION}_{kind}.safetensors"
        if model.exists():
            sys.exit(f"{model} is stored already.")
        run("fit", *arguments, "--top-genes", 40, "--device", "cpu", "-o", model)
        for table, (command, *options) in TABLES[model.stem].items():
            run(command, model, *options, "-o", model.with_suffix(f".{table}.tsv"))


if __name__ == "__main__":
    store()
