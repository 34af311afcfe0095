"""Time every command as a whole process, with its peak memory, beside the baselines.

Run from the repository's root: python -m benchmarks.speed DATA_FOLDER --peers PYTHON
"""

import logging
import sys
import tempfile
import time
from pathlib import Path

import torch

import phoenix_cli
from benchmarks import recipe, synthetic
from benchmarks.cells import large_cells
from benchmarks.commands import (
    Run,
    command_line,
    fit,
    inputs_in,
    phoenix,
    print_header,
    print_row,
    run,
    use_threads,
)
from benchmarks.public import HUMAN, files_of
from phoenix_cli.api.inputs import load_dataset

AGAINST_PEERS = ("sim350", "yeast", "bsubtilis", "tcell", "mcf10a", "cells")
RECIPES = {"sim350": (40, 14_000), "yeast": (120, 205)}  # units, steps
# Genes, regulators, samples and conditions. The first and the last are also timed from Python.
SIZES = [
    (200, 20, 48, 2),
    (2000, 150, 48, 2),
    (20_000, 150, 48, 2),
    (2000, 1500, 48, 2),
    (2000, 150, 480, 2),
    (2000, 150, 480, 20),
    (20_000, 1500, 200, 2),
]
COMMANDS = "fit extract-grn activity predict perturb influence diff-grn pathways evaluate report"


def cost(done: Run) -> str:
    return f"{done.seconds:.1f} ({done.gigabytes:.1f})"


def slower(theirs: float, ours: float) -> str:
    return f"{theirs:,.0f} s ({theirs / ours:,.1f}x)"


def against_the_pipeline(data: Path, scratch: Path, peers: Path, threads: str) -> None:
    print_header("Data", "`fit` + `diff-grn`", "PyDESeq2 + decoupler")
    folder, prior = data / "drivers" / "airway_dex", data / "human" / "collectri.tsv"
    model, arms = scratch / "model.safetensors", ("--target", "dex", "--reference", "control")
    ours = fit(inputs_in(folder) | {"prior": prior}, model).seconds
    ours += phoenix("diff-grn", model, *arms, "--genes", scratch / "genes.tsv").seconds
    script = Path(__file__).with_name("differential_peers.py")
    theirs = run(peers, script, "pipeline", folder, *arms[1::2], prior, threads)
    print_row("`airway_dex`", f"{ours:.1f} s", slower(theirs.seconds, ours))


def against_others(data: Path, scratch: Path, peers: Path, threads: str) -> None:
    print_header("Data", "`fit`", "Recipe", "`fit` + `extract-grn`", "GRNBoost2", "Inferelator")
    for name in AGAINST_PEERS:
        model, others = scratch / "model.safetensors", ["", "", ""]
        inputs = large_cells(scratch, genes=2000) if name == "cells" else files_of(data, name)
        fitting = fit(inputs, model).seconds
        both = fitting + phoenix("extract-grn", model, "-o", scratch / "network.tsv").seconds
        if name in RECIPES:
            units, steps = RECIPES[name]
            step = recipe.training_step_seconds(
                load_dataset(**inputs, measured_only=True), units, 3
            )
            others[0] = slower(step * steps, fitting)
        tools = (
            ["cells"] if name == "cells" else ["grnboost2", "inferelator"][: 2 - (name in HUMAN)]
        )
        files = inputs["expression"], inputs.get("samples"), inputs["prior"]
        for place, tool in enumerate(tools, 1):
            timed = run(peers, Path(__file__).with_name("peers.py"), tool, *files, threads)
            others[place] = slower(float(timed.output.split()[-1]), both)
        print_row(f"`{name}`", f"{fitting:.1f} s", others[0], f"{both:.1f} s", *others[1:])


def through_the_cli(folder: Path) -> list[str]:
    inputs, model, genes = inputs_in(folder), folder / "model.safetensors", folder / "genes.tsv"
    arm, data = (
        ["--condition", "arm1"],
        ["--expression", inputs["expression"], "--samples", inputs["samples"]],
    )
    runs = [
        fit(inputs, model),
        phoenix("extract-grn", model),
        phoenix("activity", model, *data),
        phoenix("predict", model, *arm, "--initial", folder / "starts.tsv", "--times", "1,2,4,8"),
        phoenix("perturb", model, *arm),
        phoenix("influence", model, *arm),
        phoenix("diff-grn", model, "--target", "arm2", "--reference", "arm1", "--genes", genes),
        phoenix("pathways", genes, "--gene-sets", folder / "sets.gmt"),
        phoenix("evaluate", model, "--truth", folder / "truth.tsv"),
        phoenix("report", model, *data, "-o", folder / "report.html"),
    ]
    return [cost(each) for each in runs]


def through_python(folder: Path) -> list[str]:
    inputs, cells = inputs_in(folder), []

    def timed(function, *arguments, **keywords):
        started = time.perf_counter()
        result = function(*arguments, **keywords)
        cells.append(f"{time.perf_counter() - started:.1f}")
        return result

    model = timed(phoenix_cli.fit, **inputs)
    data = {role: inputs[role] for role in ("expression", "samples")}
    timed(phoenix_cli.extract_grn, model)
    timed(phoenix_cli.activity, model, **data)
    timed(phoenix_cli.predict, model, folder / "starts.tsv", "1,2,4,8", condition="arm1")
    timed(phoenix_cli.perturb, model, condition="arm1")
    timed(phoenix_cli.influence, model, condition="arm1")
    genes = timed(phoenix_cli.diff_genes, model, target="arm2", reference="arm1")
    timed(phoenix_cli.pathways, genes, folder / "sets.gmt")
    timed(phoenix_cli.evaluate_network, model, folder / "truth.tsv")
    timed(phoenix_cli.build_report, model, **data)
    return cells


def by_size(scratch: Path) -> None:
    print_header(
        "Genes, regulators, samples, conditions", *(f"`{name}`" for name in COMMANDS.split())
    )
    for size in SIZES:
        folder = Path(tempfile.mkdtemp(dir=scratch))
        synthetic.write_course(folder, *size)
        print_row(", ".join(map(str, size)), *through_the_cli(folder))
        if size in (SIZES[0], SIZES[-1]):
            print_row("the same in Python", *through_python(folder))


def other_jobs(data: Path, scratch: Path) -> None:
    print_header("Job", "Seconds (GB)")
    print_row('`python -c "import torch"`', cost(run(sys.executable, "-c", "import torch")))
    print_row("`--help`", cost(run(sys.executable, "-m", "phoenix_cli", "--help")))
    small, parts = scratch / "small", [scratch / f"part{n}.safetensors" for n in (1, 2)]
    print_row(
        "`simulate --design laboratory`",
        cost(phoenix("simulate", "-o", small, "--design", "laboratory")),
    )
    for number, part in enumerate(parts, 1):
        member = fit(
            inputs_in(small),
            part,
            "--member",
            f"{number}/2",
            "--input",
            "dose_a",
            "--input",
            "dose_b",
        )
    print_row("`fit --member 2/2` on that", cost(member))
    print_row("`merge` of both", cost(phoenix("merge", *parts, "-o", scratch / "both.safetensors")))
    for threads in (1, 2):
        fitting = fit(files_of(data, "tcell"), scratch / "tcell.safetensors", "--threads", threads)
        print_row(f"`fit` of `tcell`, `--threads {threads}`", cost(fitting))


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument(
        "--peers", type=Path, help="a Python with the peers: see docs/benchmarks.md"
    )
    parser.add_argument("--only", nargs="+", default=["pipeline", "others", "sizes", "jobs"])
    asked = parser.parse_args()
    if {"pipeline", "others"} & set(asked.only) and asked.peers is None:
        parser.error("the comparison with others needs --peers")
    use_threads(asked.threads)
    torch.set_num_threads(int(asked.threads))
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        parts = {
            "pipeline": lambda: against_the_pipeline(
                asked.data, scratch, asked.peers, asked.threads
            ),
            "others": lambda: against_others(asked.data, scratch, asked.peers, asked.threads),
            "sizes": lambda: by_size(scratch),
            "jobs": lambda: other_jobs(asked.data, scratch),
        }
        for name in asked.only:
            parts[name]()


if __name__ == "__main__":
    main()
