"""Fit all samples, and once more without each fold. No fit depends on another."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from threadpoolctl import threadpool_limits

from phoenix_cli.bulk.fitter import BulkFitter
from phoenix_cli.cells.fitter import CellFitter
from phoenix_cli.dataset.record import Dataset
from phoenix_cli.ensemble import Fitter, with_verdict
from phoenix_cli.errors import InputError
from phoenix_cli.inference.source_worth import with_source_worth
from phoenix_cli.model import Model, Settings
from phoenix_cli.paper import PaperFitter
from phoenix_cli.progress import Progress, no_progress
from phoenix_cli.workers import side_by_side


def fit_model(
    dataset: Dataset,
    settings: Settings,
    *,
    device: torch.device,
    only_member: int | None = None,
    progress: Progress = no_progress,
    resume: Model | None = None,
    on_state: Callable[[Model | None], None] | None = None,
) -> Model:
    """`on_state` is handed the finished fits after every round; `resume` takes them back.

    The job of member 1 also fits all samples.
    """
    fitter = _choose_fitter(with_source_worth(dataset, device), settings, device)
    wanted = list(range(fitter.folds + 1))
    if only_member is not None:
        wanted = [0, 1] if only_member == 1 else [only_member]
    model, total = resume, sum(map(fitter.rounds, wanted))
    finished = [] if model is None else [0, *(member.number for member in model.members)]
    done = sum(fitter.rounds(number) for number in wanted if number in finished)

    def on_round() -> None:
        nonlocal done
        done += 1
        progress("Fitting", min(done, total - 1), total)
        if on_state is not None:
            on_state(model)

    jobs = [partial(fitter.fit, number) for number in wanted if number not in finished]
    with threadpool_limits(1, "blas"):  # its threads would spin beside torch's and the workers
        if 0 in wanted and 0 not in finished:
            fitter.prepare_whole(on_round)
        for part in side_by_side(jobs, on_round, len(wanted)):
            model = part if model is None else replace(model, members=model.members + part.members)
    assert model is not None
    progress("Fitting", total, total)
    return with_verdict(model)


def _choose_fitter(dataset: Dataset, settings: Settings, device: torch.device) -> Fitter:
    if dataset.cells is None:
        return (PaperFitter if settings.kind == "paper" else BulkFitter)(dataset, settings, device)
    if settings.kind == "paper":
        raise InputError(
            "The paper's model fits series of samples, not single cells. Average the cells with "
            "--bins N, such as --bins 30, or leave out --model paper."
        )
    return CellFitter(dataset, settings, device)
