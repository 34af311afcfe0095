"""What a report shows of single cells: their flow, and their fates after knock-outs."""

import pandas as pd
import torch

from phoenix_cli.data.aligning import AnnotatedCells, Course
from phoenix_cli.data.options import SheetOptions, Source
from phoenix_cli.data.values.expression import distinct_names
from phoenix_cli.design.arms import Arm
from phoenix_cli.io.anndata_reader import is_anndata
from phoenix_cli.io.expression_reader import ROLE, open_expression
from phoenix_cli.io.orientation import Clues
from phoenix_cli.model import Model


def annotated(course: Course, source: Source | None, options: SheetOptions) -> AnnotatedCells:
    """Add an h5ad file's annotations and embeddings to the cells that were read from it."""
    assert course.cells is not None
    names, obs, obsm = course.experiment.samples, pd.DataFrame(index=range(len(course.size_factors))), {}
    if source is not None and is_anndata(source, ROLE):
        with open_expression(source, options, Clues()) as read:
            rows = pd.Index(distinct_names(read.samples)).get_indexer(pd.Index(names))
            if (rows >= 0).all():
                obs = read.annotations.reindex(rows).reset_index(drop=True)
                obsm = {name: places[rows] for name, places in read.obsm().items()}
    return AnnotatedCells(names, course.cells, obs, obsm)


def flow_and_fates(
    model: Model, cells: AnnotatedCells, arm: Arm, hubs: list[int], device: torch.device
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    raise NotImplementedError
