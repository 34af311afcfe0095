"""Time every command as a whole process, with its peak memory, beside the baselines.

Run from the repository's root: python -m benchmarks.speed DATA_FOLDER --peers PYTHON
"""

import sys
import tempfile
from pathlib import Path

import torch

import phoenix_cli
from benchmarks import recipe, synthetic, training_step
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
from phoenix_cli.api.inputs import load_dataset
from phoenix_cli.fitting.plain import plain_dataset

RECIPES = {"sim350": (40, 14_000), "yeast": (120, 205), "bsubtilis": None}  # units, steps
# Genes, regulators, samples, the table's format, and whether the fit gets the prior.
SIZES = [
    (100, 20, 24, "tsv", True),
    (2000, 1500, 48, "tsv", True),
    (3551, 300, 24, "tsv", True),
    (3551, 300, 2000, "parquet", True),
    (20_000, 1500, 48, "tsv", True),
    (20_000, 1500, 200, "parquet", True),
    (20_000, 1500, 48, "parquet", False),
]
INFLUENCE_GENES = 300


def cost(done: Run) -> str:
    return f"{done.seconds:.1f} s, {done.gigabytes:.1f} GB"


def against_others(data: Path, scratch: Path, peers: Path | None, threads: str) -> None:
    print_header("Data", "`fit`", "Recipe", "`fit` + `extract-grn`", "GRNBoost2", "Inferelator")
    for name, settings in RECIPES.items():
        inputs, model = inputs_in(data / name), scratch / "model.safetensors"
        fitting = fit(inputs, model).seconds
        both = fitting + phoenix("extract-grn", model, "-o", scratch / "network.tsv").seconds
        others = ["", "", ""]
        if settings:
            step = recipe.training_step_seconds(
                plain_dataset(load_dataset(**inputs)), settings[0], steps=3
            )
            others[0] = slower(step * settings[1], fitting)
        for place, tool in enumerate(("grnboost2", "inferelator") if peers else (), 1):
            timed = run(
                peers, Path(__file__).with_name("peers.py"), tool, *inputs.values(), threads
            )
            others[place] = slower(float(timed.output.split()[-1]), both)
        print_row(f"`{name}`", f"{fitting:.1f} s", others[0], f"{both:.1f} s", *others[1:])


def slower(theirs: float, ours: float) -> str:
    return f"{theirs:,.0f} s ({theirs / ours:,.1f}x)"


def by_size(scratch: Path) -> None:
    commands = ("fit", "predict", "extract-grn", "influence", "pathways", "diff-grn", "evaluate")
    print_header(
        "Genes", "Regulators", "Samples", "Format", *(f"`{name}`" for name in commands),
        "`influence` per gene against the recipe", "AP (prior alone)",
    )  # fmt: skip
    for genes, regulators, samples, suffix, with_prior in SIZES:
        folder = Path(tempfile.mkdtemp(dir=scratch))
        synthetic.write_course(folder, genes, regulators, samples, suffix)
        inputs, model, scores = (
            inputs_in(folder),
            folder / "model.safetensors",
            folder / "scores.tsv",
        )
        if not with_prior:
            del inputs["prior"]
        runs = [fit(inputs, model)]
        fitted = phoenix_cli.load_model(model)
        scored = [fitted.genes[place] for place in fitted.regulators[:INFLUENCE_GENES]]
        (folder / "scored.txt").write_text("\n".join(scored))
        (folder / "all.tsv").write_text(
            "".join(f"{gene}\t{n * 7919 % 1009}\n" for n, gene in enumerate(fitted.genes))
        )
        runs += [
            phoenix("predict", model, "--initial", folder / "starts.tsv", "--times", "1,2,4,8"),
            phoenix("extract-grn", model, "--top", 1_000_000, "-o", folder / "network.tsv"),
            phoenix("influence", model, "--genes", folder / "scored.txt", "-o", scores),
            phoenix("pathways", folder / "all.tsv", "--gene-sets", folder / "sets.gmt"),
            phoenix("diff-grn", model, model),
            phoenix(
                "evaluate", folder / "network.tsv", "--truth", folder / "truth.tsv", "--all-pairs"
            ),
        ]
        ratio = recipe.influence_seconds_per_gene(genes) * len(scored) / runs[3].seconds
        ap = runs[-1].table().loc["ap"]
        size = f"{genes:,}", f"{regulators:,}" if with_prior else "no prior", f"{samples:,}", suffix
        accuracy = f"{ap['network']:.2f}" + with_prior * f" ({ap['prior']:.2f})"
        print_row(*size, *map(cost, runs), f"{ratio:.0f}x", accuracy)


def other_jobs(scratch: Path) -> None:
    print_header("Job", "Cost")
    print_row('`python -c "import torch"`', cost(run(sys.executable, "-c", "import torch")))
    print_row("`--help`", cost(run(sys.executable, "-m", "phoenix_cli", "--help")))
    small, parts = scratch / "small", [scratch / f"part{n}.safetensors" for n in (1, 2)]
    print_row("`simulate`, 100 genes x 800 samples", cost(phoenix("simulate", "-o", small)))
    for number, part in enumerate(parts, 1):
        member = fit(inputs_in(small), part, "--member", f"{number}/2")
    print_row("`fit --member 2/2` on that", cost(member))
    print_row("`merge` of both", cost(phoenix("merge", *parts, "-o", scratch / "both.safetensors")))
    synthetic.write_cells(cells := scratch / "cells.h5ad")
    print_row(
        "`fit --dry-run`, 100,000 cells x 30,000 genes", cost(phoenix("fit", cells, "--dry-run"))
    )
    fitting = fit({"expression": cells}, scratch / "cells.safetensors", "--top-genes", 3000)
    print_row("`fit --top-genes 3000` on those", cost(fitting))


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--peers", type=Path, help="a Python that has inferelator and arboreto")
    parser.add_argument("--only", nargs="+", default=["others", "sizes", "jobs", "step"])
    arguments = parser.parse_args()
    use_threads(arguments.threads)
    torch.set_num_threads(int(arguments.threads))
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        parts = {
            "others": lambda: against_others(
                arguments.data, scratch, arguments.peers, arguments.threads
            ),
            "sizes": lambda: by_size(scratch),
            "jobs": lambda: other_jobs(scratch),
            "step": lambda: training_step.report(scratch),
        }
        for name in arguments.only:
            parts[name]()


if __name__ == "__main__":
    main()
