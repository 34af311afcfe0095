"""The steps before a fit, which are all that `fit --dry-run` takes. They load no torch."""

from dataclasses import replace

from phoenix_cli.api.inputs import describe_dataset, load_dataset
from phoenix_cli.data.dataset import Dataset
from phoenix_cli.data.options import InputOptions, Source
from phoenix_cli.errors import InputError


def dataset_for(
    kind: str,
    expression: Source,
    prior: Source | None,
    samples: Source | None,
    options: InputOptions,
) -> Dataset:
    """Read the inputs for a kind of model. The paper's takes measured regulators, and bins."""
    paper = kind == "paper"
    if paper and options.velocity_layer:
        raise InputError("The paper's model averages cells in bins: leave out --velocity-layer.")
    if paper and options.regulators is None:
        options = replace(options, regulators="all")
    return load_dataset(
        expression, prior, samples, options, measured_only=paper, bin_any_cells=paper
    )


def describe_fit(dataset: Dataset, members: int = 0) -> str:
    gigabytes = expected_bytes(dataset, members) / 1e9
    lines = [*describe_dataset(dataset), f"Expected peak memory: about {gigabytes:.1f} GB"]
    return "\n".join(lines) + "\n"


def expected_bytes(dataset: Dataset, members: int) -> float:
    """The libraries, the search for edges, the training passes, and each member's weights.

    The constants follow the measured peaks of fits from 2,000 to 20,000 genes, with a CPU build.
    """
    cells = dataset.cells
    values = 24 * cells.matrix.nnz if cells else 70 * len(dataset.genes) * len(dataset.size_factors)
    return 5.5e8 + values + len(dataset.genes) * (25_000 + 2_000 * members)
