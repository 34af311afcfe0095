"""`fit`: learn a model from an experiment and a prior."""

import logging
from contextlib import nullcontext
from pathlib import Path
from typing import Any, get_args

from phoenix_cli.api.checkpoint import fit_origin, saved_state, saving
from phoenix_cli.api.inputs import describe_dataset
from phoenix_cli.api.planning import dataset_for
from phoenix_cli.core.device import choose_device
from phoenix_cli.data.dataset import Dataset
from phoenix_cli.data.options import InputOptions, Source
from phoenix_cli.errors import InputError
from phoenix_cli.fitting.fit import fit_model
from phoenix_cli.model import Model, ModelKind, Settings
from phoenix_cli.progress import Progress, no_progress

logger = logging.getLogger(__name__)


def fit(
    expression: Source,
    prior: Source | None = None,
    samples: Source | None = None,
    *,
    model: ModelKind = "full",
    prior_weight: float | None = None,
    members: int = 0,
    member: int | None = None,
    checkpoint: Path | str | None = None,
    checkpoint_interval: float = 30.0,
    seed: int = 0,
    device: str = "auto",
    progress: Progress = no_progress,
    **options: Any,
) -> Model:
    """Fit a model. `options` are fields of `InputOptions`, such as `condition` or `control`.

    With `member`, only that one of the `members` is fitted, for `merge` to join with the others.
    """
    return fit_dataset(
        dataset_for(model, expression, prior, samples, InputOptions.of(options)),
        Settings(kind=model, prior_weight=prior_weight, members=members, seed=seed),
        member=member,
        checkpoint=None if checkpoint is None else Path(checkpoint),
        checkpoint_interval=checkpoint_interval,
        device=device,
        progress=progress,
    )


def fit_dataset(
    dataset: Dataset,
    settings: Settings,
    *,
    member: int | None,
    checkpoint: Path | None,
    checkpoint_interval: float,
    device: str,
    progress: Progress,
) -> Model:
    _check_settings(dataset, settings, member)
    for line in describe_dataset(dataset):
        logger.info("%s", line)
    if dataset.preparation.prior_inferred:
        logger.warning(
            "The prior's columns are those of a network inferred from expression. If it came from "
            "these samples, the wiring passes its test by construction, and the edges' "
            "probabilities are too high. Use a prior from motifs, binding or other samples."
        )
    origin = fit_origin(dataset, settings, member) if checkpoint else {}
    resume = saved_state(checkpoint, origin) if checkpoint else None
    with saving(checkpoint, origin, checkpoint_interval) if checkpoint else nullcontext() as save:
        return fit_model(
            dataset,
            settings,
            device=choose_device(device),
            only_member=member,
            progress=progress,
            resume=resume,
            on_state=save,
        )


def _check_settings(dataset: Dataset, settings: Settings, member: int | None) -> None:
    if settings.kind not in get_args(ModelKind):
        raise InputError(f"--model is '{settings.kind}'. Choose full or paper.")
    if settings.prior_weight is not None and not 0 <= settings.prior_weight <= 1:
        raise InputError(f"--prior-weight is {settings.prior_weight}. Give a share from 0 to 1.")
    if settings.prior_weight and dataset.prior is None:
        raise InputError("--prior-weight needs a --prior.")
    if settings.members < 0 or settings.members == 1:
        raise InputError("An ensemble needs 2 members or more, since each leaves some samples out.")
    if member is not None and not 1 <= member <= settings.members:
        raise InputError(f"There is no member {member} among {settings.members} members.")
