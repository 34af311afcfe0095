"""`phoenix simulate`."""

import logging
from pathlib import Path
from typing import Annotated

from phoenix_cli.cli.command import Job, command
from phoenix_cli.cli.outputs import main_output
from phoenix_cli.errors import InputError
from phoenix_cli.options.simulation import BRANCHING, SCREEN, SimulateOptions

logger = logging.getLogger(__name__)


@command(uses_torch=False)
def simulate(
    job: Job,
    options: SimulateOptions,
    output: Annotated[Path, main_output("DIR", "Folder for the data, the prior and the truths.")],
) -> None:
    """Make an experiment, a prior, and the true network to score a fit against.

    Example: phoenix simulate -o simulated --design laboratory
    """
    from phoenix_cli.api.simulate import simulate
    from phoenix_cli.io.simulation_folder import write_simulation

    if output.exists() and not output.is_dir():
        raise InputError(f"The output {output} is a file. Name a folder.")
    data = simulate(**vars(options))
    write_simulation(data.files(), output, job.inputs)
    rows, columns = data.expression.shape
    of_cells = options.design in (BRANCHING, SCREEN)
    shape = f"{rows} cells x {columns} genes" if of_cells else f"{rows} genes x {columns} samples"
    logger.info("Wrote %s and %d true edges to %s.", shape, len(data.truth), output)
