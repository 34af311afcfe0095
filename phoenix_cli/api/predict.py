"""`predict`: forecast expression in an arm, from its fitted start or from given ones."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from phoenix_cli.api import model_inputs
from phoenix_cli.arms.choice import arm_label, choose_arm
from phoenix_cli.arms.names import perturbation_label
from phoenix_cli.dataset.alignment import states_of
from phoenix_cli.errors import InputError
from phoenix_cli.experiment.table import Perturbation
from phoenix_cli.expression.transform import CENTRE, LOGGED
from phoenix_cli.io.anndata_writer import write_forecast
from phoenix_cli.io.model_file import ModelSource, load_model
from phoenix_cli.model import Model
from phoenix_cli.options.commands import PredictOptions, Times
from phoenix_cli.options.declaration import GeneList, Source, with_keywords
from phoenix_cli.perturbation import origins
from phoenix_cli.perturbation.forecast import ForecastColumns, forecast_columns
from phoenix_cli.perturbation.manipulations import Manipulation, note_manipulations
from phoenix_cli.progress import Progress, no_progress
from phoenix_cli.report.answers import caveat
from phoenix_cli.result_columns import gene_columns, time_column, time_text
from phoenix_cli.tensors.device import block_length, choose_device, evenly_spaced

logger = logging.getLogger(__name__)

FITTED_START = "start"
MOST_CHECKED = 500  # starts that are compared with the training range


@dataclass(frozen=True)
class Forecast:
    """`blocks` solves a few starts at a time, and can be read once."""

    model: Model
    about: str  # the arm, and what was done to it
    caveat: str | None
    samples: tuple[str, ...]
    obs: pd.DataFrame  # what else the starts' file says of each
    times: np.ndarray
    blocks: Iterable[tuple[np.ndarray, ForecastColumns]]

    def tables(self) -> Iterator[pa.Table]:
        samples, times = pa.array(self.samples, pa.string()), time_column(self.times)
        genes = gene_columns(self.model)
        for block, columns in self.blocks:
            shape = len(block), len(self.times), len(self.model.genes)
            sample, time, gene = np.indices(shape).reshape(3, -1)
            names = {name: column.take(gene) for name, column in genes.items()}
            leading = {"sample": samples.take(block[sample]), "time": times.take(time)}
            values = {name: each.T.astype(np.float32).ravel() for name, each in columns.items()}
            yield pa.table({**leading, "gene": names["gene"], **values} | names)

    def frame(self) -> pd.DataFrame:
        return pa.concat_tables(self.tables()).to_pandas()

    def write_cells(self, path: Path) -> None:
        """Write h5ad with a cell for each start and time. Other columns become layers."""
        start, time = np.indices((len(self.samples), len(self.times))).reshape(2, -1)
        samples = np.array(self.samples, dtype=object)[start]
        obs = self.obs.iloc[start].rename(columns={"sample": "start_sample", "time": "start_time"})
        obs.index = pd.Index(samples + "_" + np.array([*map(time_text, self.times)], object)[time])
        obs.insert(0, "sample", samples)
        obs.insert(1, "time", np.array(time_column(self.times))[time])
        var = pa.table(gene_columns(self.model)).to_pandas().set_index("gene")
        layers = (
            {"X" if name == "value" else name: values.T for name, values in columns.items()}
            for _, columns in self.blocks
        )
        write_forecast(path, layers, var.rename_axis(None), obs)


@with_keywords(PredictOptions)
def predict(
    model: ModelSource, initial: Source | None = None, times: Times | None = None, **keywords: Any
) -> pd.DataFrame:
    """Forecast an arm at `times` after each sample of `initial`, or after its fitted start.

    Values are on the training input's scale. `knockout` removes regulators or genes, all at once,
    and `hold` keeps genes at values.
    """
    options = PredictOptions.of(keywords, initial=initial, times=times)
    return plan_forecast(load_model(model), options).frame()


def plan_forecast(
    model: Model, options: PredictOptions, progress: Progress = no_progress
) -> Forecast:
    """Check and read everything, and leave the solving to the result's reader."""
    initial, times = options.initial, options.times
    hold = list(options.hold.items() if isinstance(options.hold, Mapping) else options.hold or ())
    if times is None and not model.preparation.end_points:
        raise InputError("Give the times to forecast with --times, such as 30min,2h or steady.")
    arm = choose_arm(model, options.condition, options.inputs)
    grid = model_inputs.read_times(model, times)
    removed = _knocked_out(model, options.knockout)
    if initial is None:
        fitted = origins.fitted_start(model, arm)
        samples: tuple[str, ...] = (FITTED_START,)
        size_factors, obs = np.ones(1), pd.DataFrame(index=range(1))
    else:
        read = model_inputs.load_starts(initial, model, options)
        samples, size_factors, obs = read.samples, read.cells.size_factors, read.obs

    def starts(rows: np.ndarray) -> origins.Origins:
        if initial is None:
            return fitted
        return origins.given_starts(model, arm, states_of(read, rows, model))

    genes, levels = _held(model, hold, size_factors, removed)
    each_start = [Manipulation(removed, tuple(zip(genes, row, strict=True))) for row in levels]
    manipulated = bool(removed or genes)

    sentences = [caveat(model, "forecasts")]
    if manipulated:
        sentences.append(caveat(model, "perturbations"))
    if warning := " ".join(filter(None, sentences)):
        logger.warning("%s", warning)
    note_manipulations(model, each_start[:1])
    fits = origins.forecasters(model, choose_device(options.device))
    every = np.arange(len(samples))
    checked = starts(evenly_spaced(every, MOST_CHECKED))
    origins.note_extrapolation(model, fits[0], checked, grid, each_start[0].held)

    def blocks() -> Iterator[tuple[np.ndarray, ForecastColumns]]:
        length = block_length(len(model.genes) * len(grid), fits[0].device)
        for rows in np.split(every, every[length::length]):
            done = [each_start[row] for row in rows if manipulated]
            yield rows, forecast_columns(model, fits, starts(rows), size_factors[rows], done, grid)
            progress("Forecasting", int(rows[-1]) + 1, len(samples))

    label = arm_label(model, arm) if len(model.arms) > 1 else ""
    held = [f"{name} held at {value:g}" for name, value in hold]
    about = ", ".join(filter(None, [label, perturbation_label(model, removed), *held]))
    return Forecast(model, about, warning or None, samples, obs, grid, blocks())


def _knocked_out(model: Model, knockout: GeneList | None) -> tuple[Perturbation, ...]:
    named = model_inputs.read_perturbations(model, knockout) if knockout else []
    removed = tuple(sorted({each for some in named for each in some}))
    if len({each.regulator for each in removed}) < len(removed):
        raise InputError("--knockout gives one gene two modes. Keep one.")
    return removed


def _held(
    model: Model,
    hold: Sequence[tuple[str, float]],
    size_factors: np.ndarray,
    removed: Sequence[Perturbation],
) -> tuple[list[int], list[list[float]]]:
    """Return the held genes' positions, and for each start their x."""
    transform, scaling = model.preparation.transform, model.scaling
    levels: dict[int, np.ndarray] = {}
    for name, value in hold:
        gene = int(model_inputs.find_model_genes([name], model)[0])
        if gene >= len(model.genes):
            raise InputError(
                f"{name} was not measured, so it has no value to hold. Use --knockout."
            )
        if gene in levels or any(gene == each.regulator for each in removed):
            raise InputError(f"{name} is held or knocked out twice. Give each gene one value.")
        if not abs(value) < 1e30 or (value < 0 and transform.scale in LOGGED):
            raise InputError(
                f"{name} cannot be held at {value:g}: the data are {transform.describe()}."
            )
        fitted = transform.apply(np.full(len(size_factors), value, np.float32), size_factors)
        levels[gene] = (fitted - scaling.means[gene]) / scaling.spread + CENTRE
    return list(levels), np.reshape(list(levels.values()), (-1, len(size_factors))).T.tolist()
