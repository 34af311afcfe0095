"""`phoenix predict`."""

from dataclasses import replace

from phoenix_cli.cli.command import Job, ModelFile, command
from phoenix_cli.cli.outputs import Output, Plot, write_batches, write_plot
from phoenix_cli.options.commands import PredictOptions
from phoenix_cli.report.figures import Labels


@command(uses_torch=True)
def predict(
    job: Job, model: ModelFile, options: PredictOptions, output: Output = None, plot: Plot = None
) -> None:
    """Forecast an arm over time or at steady state, optionally with genes knocked out or held.

    The forecast has 95% intervals. -o FILE.h5ad writes a cell for each start and time.

    Example: phoenix predict model.safetensors --input dose=3 --times 1,2,5 --knockout MYC
    """
    from phoenix_cli.api.predict import plan_forecast
    from phoenix_cli.io.model_file import load_model

    cells = output if output and output.suffix.lower() == ".h5ad" else None
    job.check(None if cells else output, plot=plot, others=[cells])
    forecast = plan_forecast(load_model(model), options, job.progress)
    labels = Labels.of(forecast.model, forecast.caveat, forecast.about)
    if cells is None:
        write_batches("forecast", forecast.tables(), output, plot, labels)
    elif plot is None:
        forecast.write_cells(cells)
    else:
        forecast = replace(forecast, blocks=list(forecast.blocks))
        forecast.write_cells(cells)
        write_plot("forecast", forecast.frame(), plot, labels)
