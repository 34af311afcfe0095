"""What a report shows of single cells: their flow, and their fates after knock-outs."""

import pandas as pd
import torch

from phoenix_cli.analysis.fate_screen import FateScreen
from phoenix_cli.analysis.fates import FateQuestion, Fates
from phoenix_cli.analysis.flow import embeddings, flow_table
from phoenix_cli.analysis.given_cells import likely_groups
from phoenix_cli.api.report.samples import arms_of
from phoenix_cli.data.aligning import AnnotatedCells, Course
from phoenix_cli.data.options import SheetOptions, Source
from phoenix_cli.data.values.expression import distinct_names
from phoenix_cli.design.arms import Arm
from phoenix_cli.io.anndata_reader import is_anndata
from phoenix_cli.io.expression_reader import ROLE, open_expression
from phoenix_cli.io.orientation import Clues
from phoenix_cli.model import Model

FEWEST_KNOCKOUTS, MOST_KNOCKOUTS = 8, 24
FOLLOWED_VALUES = 12_000  # knock-outs x genes; each is followed in hundreds of cells


def flow_and_fates(
    model: Model,
    course: Course,
    source: Source | None,
    options: SheetOptions,
    arm: Arm,
    device: torch.device,
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """Fates need a column of groups. They are of measured regulators, named by their positions."""
    room = min(max(FOLLOWED_VALUES // len(model.genes), FEWEST_KNOCKOUTS), MOST_KNOCKOUTS)
    cells, arms = _annotated(course, source, options), arms_of(model, course.experiment, arm)
    groups = likely_groups(cells.obs)
    flow = flow_table(model, cells, arms, device, groups)
    if groups is None:
        return flow, None
    screen = FateScreen(Fates(model, cells, FateQuestion(groups, arm, arms=arms), device))
    if not (knockouts := screen.likeliest(room)):
        return flow, None
    fates = screen.table(knockouts)
    positions = [knockouts[number].perturbations[0].regulator for number in fates["regulator"]]
    return flow, fates.assign(regulator=positions)


def _annotated(course: Course, source: Source | None, options: SheetOptions) -> AnnotatedCells:
    """Add an h5ad file's annotations and embeddings to the cells that were read from it."""
    assert course.cells is not None
    names = course.experiment.samples
    obs, obsm = pd.DataFrame(index=range(len(names))), {}
    if source is not None and is_anndata(source, ROLE):
        with open_expression(source, options, Clues()) as read:
            rows = pd.Index(distinct_names(read.samples)).get_indexer(pd.Index(names))
            if (rows >= 0).all():
                obs = read.annotations.reindex(rows).reset_index(drop=True)
                whole = AnnotatedCells(names, course.cells, read.annotations, read.obsm())
                obsm = {name: places[rows] for name, places in embeddings(whole).items()}
    # The first such column counts, and these are the times that the fit read.
    obs.insert(0, "time in the fit", course.experiment.times)
    return AnnotatedCells(names, course.cells, obs, obsm)
