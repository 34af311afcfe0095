"""`phoenix simulate`."""

import logging
import shutil
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from typer import Option

from phoenix_cli.cli.options import OUTPUT_PANEL, Debug, Quiet, Seed, Threads, parse_times
from phoenix_cli.cli.running import running
from phoenix_cli.errors import InputError
from phoenix_cli.io.output import check_outputs, open_output, write_bytes
from phoenix_cli.simulation.ledger import LEDGER, entry, ledger_bytes, read_ledger, unchanged_files

logger = logging.getLogger(__name__)

ALL, STARTS = "Every design", "Design random-starts"
ACTIVITIES, CELLS = "Designs two-arms, laboratory, branching and screen", "Design branching"


def _option(panel: str, metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=help, rich_help_panel=panel)


def simulate(
    output: Annotated[
        Path,
        Option(
            "--output",
            "-o",
            metavar="DIR",
            help="Folder for the data, the prior and the truths.",
            rich_help_panel=OUTPUT_PANEL,
        ),
    ],
    design: Annotated[
        str,
        _option(
            ALL,
            "NAME",
            "random-starts; two-arms (a control and a stimulus); laboratory (doses, two stimuli "
            "and mutants); branching (single cells that choose a fate); screen (Perturb-seq "
            "at one time); or drivers (treated against control, with hundreds of listed "
            "regulators of which few act).",
        ),
    ] = "random-starts",
    genes: Annotated[
        int | None,
        _option(
            ALL,
            "N",
            "Default: 100 from random starts, 400 in cells, 4000 in drivers, else 800.",
        ),
    ] = None,
    times: Annotated[
        str | None, _option(ALL, "T,T,...", "Times to sample: hours for cultures, days for cells.")
    ] = None,
    prior_noise: Annotated[
        float | None,
        _option(
            ALL,
            "FRACTION",
            "Share of the prior that is wrong. Default: 0 from random starts, else 0.5.",
        ),
    ] = None,
    network: Annotated[
        Path | None,
        _option(
            STARTS,
            "EDGES",
            "Your own network: source, target, and optionally weight, ec50 and hill.",
        ),
    ] = None,
    rules: Annotated[
        Path | None,
        _option(
            STARTS, "FILE", "Columns target and rule, such as !A | (B & C). Default: random rules."
        ),
    ] = None,
    trajectories: Annotated[
        int | None, _option(STARTS, "N", "Random starts. Default: 160.")
    ] = None,
    initial: Annotated[
        Path | None,
        _option(STARTS, "EXPR", "Start a trajectory from each sample of this table instead."),
    ] = None,
    noise: Annotated[
        float | None, _option(STARTS, "SD", "Gaussian noise on each value. Default: 0.")
    ] = None,
    regulators: Annotated[
        int | None, _option(ACTIVITIES, "N", "Default: about one for every 20 genes.")
    ] = None,
    kinetics: Annotated[
        str | None,
        _option(
            ACTIVITIES, "NAME", "How regulators combine: hill (default), logistic or additive."
        ),
    ] = None,
    replicates: Annotated[
        int | None, _option(ACTIVITIES, "N", "Cultures in each arm. Default: 3.")
    ] = None,
    mutants: Annotated[
        int | None,
        _option(
            ACTIVITIES, "N", "Knock-outs. Default: up to 8 in laboratory, 24 in screen, else 0."
        ),
    ] = None,
    drivers: Annotated[
        int | None, _option("Design drivers", "1|2", "A second is switched off. Default: 1.")
    ] = None,
    prior_coverage: Annotated[
        float | None,
        _option(ACTIVITIES, "FRACTION", "Share of the true edges in the prior. Default: 0.6."),
    ] = None,
    signed_prior: Annotated[
        bool, Option("--signed-prior", help="Give the prior signs.", rich_help_panel=ACTIVITIES)
    ] = False,
    cells: Annotated[
        int | None,
        _option(ACTIVITIES, "N", "Default: 3600 over all days of branching, 6000 in screen."),
    ] = None,
    fates: Annotated[int | None, _option(CELLS, "N", "2 to 6. Default: 3.")] = None,
    growth: Annotated[
        float | None,
        _option(CELLS, "RATE", "How much faster the last fate grows than the first, per day."),
    ] = None,
    donors: Annotated[int | None, _option(CELLS, "N", "Default: 1.")] = None,
    velocity_noise: Annotated[
        float | None,
        _option(CELLS, "RATIO", "Add a layer of velocities, with this ratio of noise to signal."),
    ] = None,
    seed: Seed = 0,
    threads: Threads = None,
    quiet: Quiet = False,
    debug: Debug = False,
) -> None:
    """Make an experiment, a prior, and the true network to score a fit against.

    Example: phoenix simulate -o simulated --design laboratory
    """
    with running(threads=threads, quiet=quiet, debug=debug):
        from phoenix_cli.api.simulate import simulate

        if output.exists() and not output.is_dir():
            raise InputError(f"The output {output} is a file. Name a folder.")
        data = simulate(
            design=design,
            genes=genes,
            regulators=regulators,
            kinetics=kinetics,
            network=network,
            rules=rules,
            fates=fates,
            growth=growth,
            times=None if times is None else parse_times(times),
            trajectories=trajectories,
            initial=initial,
            noise=noise,
            replicates=replicates,
            mutants=mutants,
            drivers=drivers,
            cells=cells,
            donors=donors,
            velocity_noise=velocity_noise,
            prior_noise=prior_noise,
            prior_coverage=prior_coverage,
            signed_prior=signed_prior,
            seed=seed,
        )
        _write_folder(data.files(), output, inputs=[network, rules, initial])
        rows, columns = data.expression.shape
        shape = (
            f"{rows} cells x {columns} genes"
            if design in ("branching", "screen")
            else f"{rows} genes x {columns} samples"
        )
        logger.info("Wrote %s and %d true edges to %s.", shape, len(data.truth), output)


def _write_folder(files: Mapping[str, Any], folder: Path, inputs: list[Path | None]) -> None:
    """Put `files` in place of an earlier simulation, or change nothing."""
    from phoenix_cli.io.table_writer import write_table

    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / name for name in files]
    check_outputs([*paths, folder / LEDGER], inputs)
    with TemporaryDirectory(prefix=".phoenix-", dir=folder) as drafts:
        for name, content in files.items():
            if name.endswith(".h5ad"):
                content.write_h5ad(Path(drafts, name), compression="gzip", compression_opts=1)
            else:
                write_table(
                    content.reset_index() if content.index.name else content, Path(drafts, name)
                )
        new = {entry(Path(drafts, name)) for name in files}
        known = read_ledger(folder) | new
        ours = unchanged_files(folder, known)
        if theirs := [path for path in paths if path.exists() and path not in ours]:
            raise InputError(
                f"{theirs[0]} was edited, or `simulate` has no record of writing it. "
                "Choose another folder, or remove the file."
            )
        outdated = [path for path in ours if path not in paths]
        check_outputs(outdated, inputs)
        write_bytes(folder / LEDGER, ledger_bytes(known))  # so that a stopped run can be repeated
        for path in paths:
            with Path(drafts, path.name).open("rb") as draft, open_output(path) as file:
                shutil.copyfileobj(draft, file)
    for path in outdated:  # truths of another system would mislead
        path.unlink()
    write_bytes(folder / LEDGER, ledger_bytes(new))
