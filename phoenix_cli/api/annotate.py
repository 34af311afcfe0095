"""`annotate`: give cells back with their velocities and their regulators' activities."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from phoenix_cli.api.model_inputs import opened_for
from phoenix_cli.arms.of_samples import arms_of_cells
from phoenix_cli.fates.annotation import (
    ACTIVITY,
    PSEUDOTIME_KEY,
    VELOCITY,
    Annotation,
    commonest_fates,
)
from phoenix_cli.fates.fate_map import FateMap
from phoenix_cli.fates.velocity import arrow_table, choose_embedding
from phoenix_cli.io import anndata_writer
from phoenix_cli.io.anndata_reader import open_anndata
from phoenix_cli.io.delivered_cells import as_anndata
from phoenix_cli.io.expression_reader import ROLE
from phoenix_cli.io.model_file import ModelSource, load_model
from phoenix_cli.io.output import check_outputs
from phoenix_cli.io.source import is_path
from phoenix_cli.model import Model
from phoenix_cli.options.commands import AnnotateOptions
from phoenix_cli.options.declaration import Source, with_keywords
from phoenix_cli.progress import Progress, no_progress
from phoenix_cli.report.answers import outdated, warn_if_unsupported
from phoenix_cli.tensors.device import choose_device

if TYPE_CHECKING:
    from anndata import AnnData

logger = logging.getLogger(__name__)

MOST_DENSE_VALUES = 2**27  # of a velocity layer in which most genes are not modelled


@with_keywords(AnnotateOptions)
def annotate(
    model: ModelSource,
    cells: Source,
    output: Path | str | None = None,
    *,
    progress: Progress = no_progress,
    **keywords: Any,
) -> "AnnData | None":
    """Add velocities, activities, a pseudotime and fates among `groups` to a copy of the cells.

    The copy is returned or, with `output`, written in bounded memory. Each cell's arm is read from
    `obs`, unless `condition` or `inputs` give one.
    """
    options = AnnotateOptions.of(keywords)
    if output is None:
        return plan_annotation(load_model(model), cells, options).in_memory(progress)
    anndata_writer.check_h5ad_output(Path(output))
    check_outputs([Path(output)], [each for each in (model, cells) if isinstance(each, str | Path)])
    plan_annotation(load_model(model), cells, options).write(Path(output), progress)
    return None


@dataclass(frozen=True)
class AnnotationPlan:
    annotation: Annotation
    fates: FateMap | None
    contents: Any  # an h5ad file's path, or an AnnData object that must not be changed
    columns: np.ndarray  # of the model's genes in it, or -1
    width: int  # its number of genes

    def write(self, path: Path, progress: Progress) -> None:
        from anndata.io import read_elem

        shape = len(self.annotation.arms), self.width
        with anndata_writer.open_h5ad(path, self.contents) as file:
            anndata_writer.write_rows(file, f"layers/{VELOCITY}", self._blocks(progress), shape)
            obs, var = (pd.DataFrame(read_elem(file[name])) for name in ("obs", "var"))
            has_graph = "obsp/connectivities" in file or "uns/neighbors" in file
            for key, element in self._elements(obs, var, has_graph).items():
                anndata_writer.put(file, key, element)
        logger.info('Wrote %s, with layers["%s"] and obsm["%s"].', path, VELOCITY, ACTIVITY)

    def in_memory(self, progress: Progress) -> "AnnData":
        import anndata
        from scipy import sparse

        given = self.contents
        data = anndata.read_h5ad(given) if is_path(given) else given.to_memory(copy=True)
        blocks = list(self._blocks(progress))
        data.layers[VELOCITY] = (sparse.vstack if sparse.issparse(blocks[0]) else np.vstack)(blocks)
        has_graph = "connectivities" in data.obsp or "neighbors" in data.uns
        for key, element in self._elements(data.obs, data.var, has_graph).items():
            part, _, name = key.partition("/")
            if name:
                getattr(data, part)[name] = element
            else:
                setattr(data, part, element)
        return data

    def flow(self, embedding: str | None) -> pd.DataFrame:
        """Return the table that the figure "flow" draws."""
        own = self.annotation
        return arrow_table(own.model, own.cells, own.arms, own.device, embedding)

    def _blocks(self, progress: Progress) -> Iterator[Any]:
        """Genes that are not modelled have a velocity of 0."""
        from scipy import sparse

        order = np.argsort(self.columns)[(self.columns < 0).sum() :]
        genes, cells = len(order), len(self.annotation.arms)
        dense = self.width <= 2 * genes or self.width * cells <= MOST_DENSE_VALUES
        for values in self.annotation.velocities(progress):
            indices = np.tile(self.columns[order], len(values))
            offsets = genes * np.arange(len(values) + 1)
            shape = len(values), self.width
            block = sparse.csr_matrix((values[:, order].ravel(), indices, offsets), shape)
            yield block.toarray() if dense else block

    def _elements(self, obs: pd.DataFrame, var: pd.DataFrame, has_graph: bool) -> dict[str, Any]:
        """All that is added besides the layer, by its place in an h5ad file."""
        annotation = self.annotation
        obsm = annotation.obsm(obs.index, self.fates)
        elements = {f"obsm/{name}": element for name, element in obsm.items()}
        if annotation.pseudotimes is not None:
            elements[f"obs/{PSEUDOTIME_KEY}"] = annotation.pseudotimes
        modelled = np.isin(np.arange(self.width), self.columns)
        elements["var"] = var.assign(**{f"{VELOCITY}_genes": modelled})
        bases = [name.removeprefix(f"{VELOCITY}_") for name in obsm if name.startswith(VELOCITY)]
        elements[f"uns/{VELOCITY}_params"] = {"embeddings": np.array(bases, object)}
        regulators = np.array(annotation.model.regulator_names, object)
        elements[f"uns/{ACTIVITY}"] = {"regulators": regulators}
        return elements if has_graph else elements | annotation.neighbours()


def plan_annotation(
    model: Model, source: Source, options: AnnotateOptions, embedding: str | None = None
) -> AnnotationPlan:
    """Check and read everything, and leave the solving to the result."""
    from anndata import AnnData

    source = as_anndata(source, ROLE)
    with opened_for(source, None, model, options) as file:
        cells, read = file.cells(), file.expression
        modelled = np.unique(read.gene_of_column, return_index=True)[1][file.genes]
        contents, genes = source, pd.Index(read.genes)
        columns, width = read.in_matrix(modelled), read.matrix.shape[1]
        if not read.from_anndata:
            obs = cells.obs.set_axis(list(cells.samples))
            contents = AnnData(np.asarray(read.matrix), obs, pd.DataFrame(index=genes))
        elif (options.layer or model.preparation.layer) == "raw":
            columns, width = _among_own_genes(source, genes[modelled])
    choose_embedding(cells, embedding)
    arms = arms_of_cells(model, cells.obs, options.condition, options.inputs)
    warn_if_unsupported(model, "forecasts")
    if sentence := outdated(model):
        logger.warning("%s", sentence)
    if len(columns) < width:
        share = f"{len(columns):,} of the {width:,}"
        logger.info("The model has %s genes. The others get no velocity.", share)
    annotation = Annotation(model, cells, arms, choose_device(options.device))
    fates = commonest_fates(annotation, options.groups, options.terminal)
    return AnnotationPlan(annotation, fates, contents, columns, width)


def _among_own_genes(source: Source, wanted: pd.Index) -> tuple[np.ndarray, int]:
    """`raw` has genes of its own, and a layer has those of X. -1 marks one that X lacks."""
    with open_anndata(source, ROLE, None, None) as own:
        genes, width = pd.Index(own.genes), own.matrix.shape[1]
    first = pd.Series(own.in_matrix(np.arange(len(genes))), genes)[~genes.duplicated()]
    return first.reindex(wanted, fill_value=-1).to_numpy(), width
