"""`phoenix perturb`."""

from phoenix_cli.cli.command import Job, ModelFile, command
from phoenix_cli.cli.outputs import Output, Plot, figure_labels, write_batches, write_plot
from phoenix_cli.options.commands import PerturbOptions


@command(uses_torch=True)
def perturb(
    job: Job, model: ModelFile, options: PerturbOptions, output: Output = None, plot: Plot = None
) -> None:
    """Predict what knocking out or over-expressing regulators does, with 95% intervals.

    Example: phoenix perturb model.safetensors --condition stimulated --genes MYC,FOS+JUN

    Example: phoenix perturb model.safetensors --condition mutant --toward wild_type
    """
    from phoenix_cli.api.perturb import plan_screen
    from phoenix_cli.io.model_file import load_model
    from phoenix_cli.io.table_writer import write_table

    job.check(output, plot=plot)
    fitted = load_model(model)
    result = plan_screen(fitted, options, job.progress)
    labels = figure_labels(fitted, "perturbations", result.about)
    if plot is None or result.shifts is None:
        write_batches(result.kind, result.tables, output, plot, labels)
    else:
        write_table(result.tables, output)
        write_plot("shift", result.shifts(), plot, labels)
