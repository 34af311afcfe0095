"""The steps before a fit, which are all that `fit --dry-run` takes. They load no torch."""

import logging
from dataclasses import replace

from phoenix_cli.api.arms import check_control
from phoenix_cli.api.inputs import describe_dataset, load_dataset, tell
from phoenix_cli.constants import FOLDS
from phoenix_cli.data.dataset import Dataset
from phoenix_cli.data.options import InputOptions, Source
from phoenix_cli.data.perturbation_checks import contradictions
from phoenix_cli.data.wording import examples
from phoenix_cli.design.confounding import unlinked_batches
from phoenix_cli.design.labels import Layout
from phoenix_cli.errors import InputError

logger = logging.getLogger(__name__)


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
    dataset = load_dataset(
        expression, prior, samples, options, measured_only=paper, bin_any_cells=paper
    )
    if options.control is not None:
        check_control(Layout.of(dataset), options.control)
    if not dataset.design.vouched:
        _check_own_mrna(dataset)
    if groups := unlinked_batches(dataset.experiment):
        logger.warning(
            "Batch and condition cannot be told apart: the batches %s have no arm in common. A "
            "difference between their arms may be technical.",
            examples(groups),
        )
    return dataset


def _check_own_mrna(dataset: Dataset) -> None:
    found, plain = contradictions(dataset)
    if plain:
        tell(describe_dataset(dataset))
        raise InputError(
            f"{dataset.design.label} has perturbations that their own gene contradicts: "
            f"{examples(found)}. Write the mode in the label (GENE:ko, GENE:kd or GENE:oe), or "
            "give it with --perturbation-mode, which also vouches for the labels."
        )
    if found:
        logger.warning("Check the mode of these perturbations: %s.", examples(found, 12))


def describe_fit(dataset: Dataset, kind: str = "full", at_once: int = 1) -> str:
    gigabytes = expected_bytes(dataset, kind, at_once) / 1e9
    lines = [*describe_dataset(dataset), f"Expected peak memory: about {gigabytes:.1f} GB"]
    return "\n".join(lines) + "\n"


def fits_at_once(threads: int, members: int, only_member: int | None) -> int:
    """The fit of all samples and its members run side by side, as far as there are threads."""
    fits = {None: 1 + (members or FOLDS), 1: 2}.get(only_member, 1)
    return min(threads, fits)


def expected_bytes(dataset: Dataset, kind: str, at_once: int) -> float:
    """The libraries, the data, and the working arrays of each fit that is under way.

    The constants follow the peaks that `benchmarks/memory.py` measures, with torch's CPU build.
    """
    genes, samples, cells = len(dataset.genes), len(dataset.size_factors), dataset.cells
    if cells is None:
        data, pairs = (
            50 * genes * samples,
            21 * samples**2 + 150 * len(dataset.regulators) * samples,
        )
        fit = 100 * genes * samples + (4000 * genes if kind == "paper" else pairs)
    else:
        data = 14 * cells.matrix.nnz + (0 if cells.velocities is None else 8 * genes * samples)
        fit = 33 * min(genes * min(samples, 8000), 2**25)  # a bounded sample of them is dense
    return 3.8e8 + data + at_once * (2e7 + 2500 * genes + fit)
