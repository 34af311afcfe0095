"""Diffusion pseudotime, by scanpy, for samples that have no time.

It is a sample's distance from the root in a diffusion map, which comes from the nearest neighbours
in the principal components of the most variable genes.
"""

import warnings

import numpy as np

from phoenix_cli.errors import InputError, PhoenixError
from phoenix_cli.expression.block_sums import content_ranks, survey
from phoenix_cli.expression.matrix import Expression
from phoenix_cli.expression.transform import LOGGED, Transform
from phoenix_cli.expression.variable_genes import FEWEST_CELLS, GENES_OF_CELLS, Variation
from phoenix_cli.options.input_files import Scale

FEWEST_SAMPLES = 20
DIFFUSION_COMPONENTS = 30
DIFFUSION_NEIGHBOURS = 30


def pseudotimes(
    expression: Expression, samples: np.ndarray, roots: np.ndarray, scale: Scale
) -> np.ndarray:
    """From 0, in the middle of the `roots`, to 1 for these distinct samples; NaN if unconnected."""
    if len(samples) < FEWEST_SAMPLES:
        raise InputError(
            f"{expression.label} has {len(samples)} samples, and --order-from needs "
            f"{FEWEST_SAMPLES} or more to find a path through them."
        )
    found = survey(expression, samples)
    order = np.argsort(content_ranks(found.signatures[samples]))
    samples, totals = samples[order], found.totals[samples[order]]
    factors = np.where((totals > 0) & (scale == "counts"), totals / totals.mean(), 1)
    transform = Transform(scale, 1.0)
    variation = Variation.of_cells(expression, samples, factors, transform, found.detected)
    genes = variation.most_variable(found.detected >= FEWEST_CELLS, GENES_OF_CELLS)
    matrix = expression.sparse(samples, genes, add=scale in LOGGED)
    of_value = np.repeat(factors.astype(np.float32), np.diff(matrix.indptr))
    matrix.data = np.nan_to_num(matrix.data)
    if scale in LOGGED:
        matrix.data = transform.apply(matrix.data, of_value)
    return _diffusion_pseudotime(matrix, np.flatnonzero(roots[order]))[np.argsort(order)]


def _diffusion_pseudotime(matrix: object, roots: np.ndarray) -> np.ndarray:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # scanpy's remarks on its own dependencies
        try:
            import scanpy
        except ImportError as error:
            raise PhoenixError(
                "--order-from needs scanpy. Install it with `pip install scanpy`, or install "
                "phoenix with its `order` extra."
            ) from error
        data = scanpy.AnnData(matrix)
        scanpy.pp.pca(data, n_comps=min(DIFFUSION_COMPONENTS, min(data.shape) - 1))
        neighbours = min(DIFFUSION_NEIGHBOURS, max(5, data.n_obs // 8))
        scanpy.pp.neighbors(data, n_neighbors=neighbours, use_rep="X_pca")
        scanpy.tl.diffmap(data)
        # A root at the group's edge would already be on its way along one branch.
        points = data.obsm["X_diffmap"][roots]
        middle = np.argmin(np.linalg.norm(points - np.median(points, axis=0), axis=1))
        data.uns["iroot"] = int(roots[middle])
        scanpy.tl.dpt(data)
    found = data.obs["dpt_pseudotime"].to_numpy(np.float64)
    return np.where(np.isfinite(found), found, np.nan)
