"""Fit all samples, and once more without each fold. No fit depends on another."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Protocol

import torch

from phoenix_cli.data.dataset import Dataset
from phoenix_cli.errors import InputError
from phoenix_cli.fitting.bulk import BulkFitter, PaperFitter
from phoenix_cli.fitting.cells.fitter import CellFitter
from phoenix_cli.fitting.ensemble import with_verdict
from phoenix_cli.fitting.parallel import side_by_side
from phoenix_cli.model import Member, Model, Settings
from phoenix_cli.progress import Progress, no_progress

CPU = torch.device("cpu")


class Fitter(Protocol):
    folds: int

    def rounds(self, member: int) -> int:
        """How often the fit of a member, or with 0 of all samples, is expected to report."""

    def whole(self, on_round: Callable[[], None]) -> Model: ...

    def member(self, number: int, on_round: Callable[[], None]) -> tuple[Member, Model]:
        """Return it, and the model that it would be on its own."""


def fit_model(
    dataset: Dataset,
    settings: Settings,
    *,
    device: torch.device = CPU,
    only_member: int | None = None,
    progress: Progress = no_progress,
    resume: Model | None = None,
    on_state: Callable[[Model | None], None] | None = None,
) -> Model:
    """`on_state` is handed the finished fits after every round; `resume` takes them back.

    The job of member 1 also fits all samples.
    """
    fitter = _choose_fitter(dataset, settings, device)
    wanted = (
        list(range(fitter.folds + 1))
        if only_member is None
        else [0, 1]
        if only_member == 1
        else [only_member]
    )
    model, total = resume, sum(map(fitter.rounds, wanted))
    finished = [] if model is None else [0, *(member.number for member in model.members)]
    done = sum(fitter.rounds(number) for number in wanted if number in finished)

    def on_round() -> None:
        nonlocal done
        done += 1
        progress("Fitting", min(done, total - 1), total)
        if on_state is not None:
            on_state(model)

    def fit_one(number: int, report: Callable[[], None]) -> Model:
        if number == 0:
            return fitter.whole(report)
        member, alone = fitter.member(number, report)
        return replace(alone, members=[member])

    jobs = [partial(fit_one, number) for number in wanted if number not in finished]
    for part in side_by_side(jobs, device, on_round):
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
