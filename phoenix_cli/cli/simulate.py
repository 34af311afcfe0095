"""`phoenix simulate`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Option

from phoenix_cli.cli.options import OUTPUT_PANEL, Debug, Quiet, Seed, Threads, parse_times
from phoenix_cli.cli.running import running
from phoenix_cli.errors import InputError
from phoenix_cli.io.output import check_outputs

logger = logging.getLogger(__name__)

SYSTEM, EXPERIMENT = "System", "Experiment"
TABLES = ("rules", "truth", "prior", "samples", "expression")  # rules.tsv marks a folder as ours


def simulate(
    output: Annotated[
        Path,
        Option(
            "--output",
            "-o",
            metavar="DIR",
            help="Folder for expression.tsv, samples.tsv, prior.tsv, truth.tsv and rules.tsv.",
            rich_help_panel=OUTPUT_PANEL,
        ),
    ],
    genes: Annotated[
        int | None,
        Option(
            min=2,
            metavar="N",
            help="Genes of a random network. Default: 100.",
            rich_help_panel=SYSTEM,
        ),
    ] = None,
    network: Annotated[
        Path | None,
        Option(
            metavar="EDGES",
            help="Your own network: source, target, and optionally weight, ec50 and hill.",
            rich_help_panel=SYSTEM,
        ),
    ] = None,
    rules: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Columns target and rule, such as !A | (B & C). Default: random rules.",
            rich_help_panel=SYSTEM,
        ),
    ] = None,
    trajectories: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Random starts. Default: 160.", rich_help_panel=EXPERIMENT),
    ] = None,
    initial: Annotated[
        Path | None,
        Option(
            metavar="EXPR",
            help="Start a trajectory from each sample of this table instead.",
            rich_help_panel=EXPERIMENT,
        ),
    ] = None,
    times: Annotated[
        str,
        Option(
            metavar="T,T,...",
            help="Times to sample. Trajectories start at the first.",
            rich_help_panel=EXPERIMENT,
        ),
    ] = "0,2,3,7,9",
    noise: Annotated[
        float,
        Option(metavar="SD", help="Gaussian noise on each value.", rich_help_panel=EXPERIMENT),
    ] = 0.0,
    prior_noise: Annotated[
        float,
        Option(
            metavar="FRACTION",
            help="Share of the prior's edges moved to random pairs.",
            rich_help_panel=EXPERIMENT,
        ),
    ] = 0.0,
    seed: Seed = 0,
    threads: Threads = None,
    quiet: Quiet = False,
    debug: Debug = False,
) -> None:
    """Make a time course, a prior and the true network, from Hill kinetics.

    Example: phoenix simulate -o simulated --genes 50 --noise 0.05 --prior-noise 0.1
    """
    with running(threads=threads, quiet=quiet, debug=debug):
        from phoenix_cli.api.simulate import simulate
        from phoenix_cli.io.table_writer import write_table

        paths = {name: output / f"{name}.tsv" for name in TABLES}
        _check_folder(output, paths, inputs=[network, rules, initial])
        experiment = simulate(
            genes=genes,
            network=network,
            rules=rules,
            trajectories=trajectories,
            initial=initial,
            times=parse_times(times),
            noise=noise,
            prior_noise=prior_noise,
            seed=seed,
        )
        output.mkdir(parents=True, exist_ok=True)
        for name, path in paths.items():
            table = getattr(experiment, name)
            write_table(table.reset_index() if name == "expression" else table, path)
        logger.info(
            "Wrote %d genes x %d samples and %d true edges to %s.",
            *experiment.expression.shape,
            len(experiment.truth),
            output,
        )


def _check_folder(folder: Path, paths: dict[str, Path], inputs: list[Path | None]) -> None:
    if not folder.exists():
        return
    if not folder.is_dir():
        raise InputError(f"The output {folder} is a file. Name a folder.")
    check_outputs(paths.values(), inputs)
    taken = [path for path in paths.values() if path.exists()]
    if taken and paths["rules"] not in taken:
        raise InputError(
            f"{taken[-1]} exists and may be real data, since no rules.tsv of an earlier "
            "simulation lies beside it. Choose another folder."
        )
