"""Options that several commands share, and the readers of their values."""

import math
import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from phoenix_cli.errors import InputError

OUTPUT_PANEL = "Output"
RUNNING_PANEL = "Running"

ModelFile = Annotated[
    Path, Argument(metavar="MODEL", help="A model that `phoenix fit` wrote.", show_default=False)
]
Output = Annotated[
    Path | None,
    Option(
        "--output",
        "-o",
        metavar="FILE",
        help="Write .tsv, .csv (either with .gz) or .parquet. Default: TSV to standard output.",
        rich_help_panel=OUTPUT_PANEL,
    ),
]
Plot = Annotated[
    Path | None,
    Option(
        metavar="FILE", help="Also draw a figure: .png, .svg or .pdf.", rich_help_panel=OUTPUT_PANEL
    ),
]
Seed = Annotated[
    int,
    Option(
        min=0,
        max=2**32 - 1,
        metavar="N",
        help="Seed of the random draws.",
        rich_help_panel=RUNNING_PANEL,
    ),
]
Threads = Annotated[
    int | None,
    Option(
        min=1,
        max=1024,
        metavar="N",
        help="CPU threads. Default: OMP_NUM_THREADS, or else the cores allotted to this job.",
        rich_help_panel=RUNNING_PANEL,
    ),
]
Device = Annotated[
    str,
    Option(
        metavar="NAME",
        help="auto, cpu, cuda or cuda:N. auto takes CUDA when it is usable.",
        rich_help_panel=RUNNING_PANEL,
    ),
]
Quiet = Annotated[
    bool,
    Option("--quiet", "-q", help="Show only warnings and errors.", rich_help_panel=RUNNING_PANEL),
]
Debug = Annotated[
    bool,
    Option(
        "--debug", help="Show details, and tracebacks of errors.", rich_help_panel=RUNNING_PANEL
    ),
]


def parse_times(text: str) -> list[float]:
    """Read `--times 1,2,5`, where there is no model to give them a unit."""
    try:
        times = [float(part) for part in text.replace(",", " ").split()]
    except ValueError:
        times = []
    if not times or not all(map(math.isfinite, times)):
        raise InputError(
            f"--times is '{text}'. Give numbers without units, separated by commas, such as 1,2,5."
        )
    return times


def parse_part(option: str, text: str) -> tuple[int, int]:
    """Read `I/N`, the I-th of N jobs, counted from 1."""
    match = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise InputError(f"{option} is '{text}'. Give I/N with I from 1 to N, such as 2/5.")
    return int(match[1]), int(match[2])
