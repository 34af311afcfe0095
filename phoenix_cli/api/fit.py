"""`fit`: learn a model from an experiment and a prior. Reading the inputs loads no torch."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from phoenix_cli.api.inputs import load_dataset
from phoenix_cli.arms.choice import check_control
from phoenix_cli.arms.names import ArmLayout
from phoenix_cli.dataset.description import describe_dataset
from phoenix_cli.dataset.perturbation_checks import check_own_mrna
from phoenix_cli.dataset.record import Dataset
from phoenix_cli.errors import InputError
from phoenix_cli.experiment.table import unlinked_batches
from phoenix_cli.io.checkpoint import fit_origin, saved_state, saving
from phoenix_cli.model import Model, Settings
from phoenix_cli.options.commands import FitOptions
from phoenix_cli.options.declaration import Source, with_keywords
from phoenix_cli.progress import Progress, no_progress
from phoenix_cli.tensors.device import choose_device
from phoenix_cli.wording import examples, log_notes

logger = logging.getLogger(__name__)


@with_keywords(FitOptions)
def fit(
    expression: Source,
    prior: Source | None = None,
    samples: Source | None = None,
    *,
    progress: Progress = no_progress,
    **keywords: Any,
) -> Model:
    """Fit a model.

    With `member`, only that one of the `members` is fitted, for `merge` to join with the others.
    """
    options = FitOptions.of(keywords, prior=prior, samples=samples)
    return fit_dataset(dataset_for(expression, options), options, progress)


def dataset_for(expression: Source, options: FitOptions) -> Dataset:
    """Read the inputs for a kind of model. The paper's takes measured regulators, and bins."""
    paper = options.model == "paper"
    if paper and options.velocity_layer:
        raise InputError("The paper's model averages cells in bins: leave out --velocity-layer.")
    if paper and options.regulators is None:
        options = replace(options, regulators="all")
    dataset = load_dataset(expression, options=options, measured_only=paper, bin_any_cells=paper)
    if options.control is not None:
        check_control(ArmLayout.of(dataset), options.control)
    if not dataset.design.vouched:
        check_own_mrna(dataset)
    if groups := unlinked_batches(dataset.experiment):
        logger.warning(
            "Batch and condition cannot be told apart: the batches %s have no arm in common. A "
            "difference between their arms may be technical.",
            examples(groups),
        )
    return dataset


def fit_dataset(dataset: Dataset, options: FitOptions, progress: Progress) -> Model:
    from phoenix_cli.fitting import fit_model

    log_notes(describe_dataset(dataset))
    if dataset.preparation.prior_inferred:
        logger.warning(
            "The prior's columns are those of a network inferred from expression. If it came from "
            "these samples, the wiring passes its test by construction, and the edges' "
            "probabilities are too high. Use a prior from motifs, binding or other samples."
        )
    settings = Settings(options.model, options.prior_weight, options.members or 0, options.seed)
    device = choose_device(options.device)
    run = partial(
        fit_model, dataset, settings, device=device, only_member=options.member, progress=progress
    )
    if options.checkpoint is None:
        return run()
    path, origin = Path(options.checkpoint), fit_origin(dataset, settings, options.member)
    resume = saved_state(path, origin)
    with saving(path, origin, options.checkpoint_interval) as save:
        return run(resume=resume, on_state=save)
