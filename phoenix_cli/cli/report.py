"""`phoenix report`."""

import logging
from pathlib import Path
from typing import Annotated

from phoenix_cli.cli.command import Job, ModelFile, command
from phoenix_cli.cli.outputs import main_output
from phoenix_cli.io.output import write_bytes
from phoenix_cli.options.commands import ReportOptions

logger = logging.getLogger(__name__)


@command(uses_torch=True)
def report(
    job: Job,
    model: ModelFile,
    options: ReportOptions,
    output: Annotated[Path, main_output("PAGE", "The HTML file.")],
) -> None:
    """Write one page, which opens offline, with what happened in the experiment.

    Example: phoenix report model.safetensors --genes FOS,JUN -o report.html
    """
    from phoenix_cli.api.report import build_report

    job.check(others=[output])
    write_bytes(output, build_report(model, **vars(options)).encode())
    logger.info("Wrote %s.", output)
