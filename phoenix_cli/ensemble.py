"""The ensemble: a fit of all samples and a fold model for each fold, joined into one verdict."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from phoenix_cli.dataset.record import Dataset
from phoenix_cli.edges.ranking import Evidence
from phoenix_cli.errors import InputError
from phoenix_cli.experiment.arms import Grouping, interior_doses
from phoenix_cli.experiment.table import Experiment
from phoenix_cli.model import FoldModel, Model, Settings
from phoenix_cli.network import default_network
from phoenix_cli.ode.dynamics import Dynamics
from phoenix_cli.progress import OnRound
from phoenix_cli.validation.folds import assign_folds
from phoenix_cli.validation.intervals import uncalibrated
from phoenix_cli.validation.stacking import stacked_weights
from phoenix_cli.validation.verdict import FoldScores, Validation, judge
from phoenix_cli.wording import count, examples

if TYPE_CHECKING:
    import torch

LEFT_OUT = {
    "replicates": "the replicates",
    "cells": "shares of the cells",
    "times": "the times",
    "perturbations": "the perturbations",
}


class Fitter(ABC):
    """Makes the fits of one data set. Number 0 is that of all samples; the others are folds'."""

    def __init__(
        self,
        dataset: Dataset,
        settings: Settings,
        device: "torch.device",
        experiment: Experiment,
        grouping: Grouping,
    ) -> None:
        """`experiment` and `grouping` are of the units that can be held out."""
        self.dataset, self.settings, self.device = dataset, settings, device
        self.grouping, self.folding = grouping, assign_folds(experiment, grouping, settings.members)
        self.folds = self.folding.count

    @abstractmethod
    def rounds(self, number: int) -> int:
        """How often a fit is expected to report."""

    def prepare_whole(self, on_round: OnRound) -> None:  # noqa: B027
        """Do, before any other job, the part of `whole` that can use every core itself."""

    @abstractmethod
    def whole(self, on_round: OnRound) -> Model: ...

    @abstractmethod
    def without_fold(self, number: int, on_round: OnRound) -> tuple[Model, FoldScores]:
        """Return the model of the other folds, and its scores on this one."""

    def fit(self, number: int, on_round: OnRound) -> Model:
        if number == 0:
            return self.whole(on_round)
        alone, scores = self.without_fold(number, on_round)
        member = FoldModel(number, alone.dynamics, default_network(alone), scores)
        return replace(alone, members=[member])

    def generator(self, number: int) -> np.random.Generator:
        return np.random.default_rng([self.settings.seed, number])

    def model(
        self, dynamics: Dynamics, evidence: Evidence | None, chosen: dict[str, float]
    ) -> Model:
        dataset = self.dataset
        return Model(
            genes=dataset.genes,
            unmeasured=dataset.unmeasured,
            regulators=dataset.regulators,
            conditions=tuple(condition.name for condition in dataset.experiment.conditions),
            arms=self.grouping.arms,
            dynamics=dynamics,
            evidence=evidence,
            scaling=dataset.scaling,
            time_span=rounded_span(self.grouping.span * dataset.scaling.time_unit),
            prior=dataset.prior,
            preparation=dataset.preparation,
            settings=self.settings,
            chosen=chosen,
            folds=self.folds,
            members_leave_out=self.folding.leave_out,
        )


def rounded_span(span: float) -> float:
    return float(f"{span:.5g}")


def with_verdict(model: Model) -> Model:
    """Add what the fold models' scores give: the verdict, the stacking weights and intervals."""
    scores = [member.scores for member in model.members if member.scores is not None]
    if not model.complete or not scores:
        return model
    errors = np.sum([each.gene_errors for each in scores], axis=0)
    counts = np.sum([each.gene_counts for each in scores], axis=0)
    intervals = model.intervals
    if intervals is None and counts.any():  # the fit gave no residual variances
        intervals = uncalibrated(errors / counts.clip(min=1), model.evidence is not None)
    unseen = [each for fold in scores for each in fold.perturbations]
    propagation = model.dynamics.propagation
    weights = stacked_weights(unseen, propagation.kinds if propagation else [])

    def weighted(dynamics: Dynamics) -> Dynamics:
        own = dynamics.propagation
        return replace(dynamics, propagation=own and own.with_weights(weights))

    return replace(
        model,
        dynamics=weighted(model.dynamics),
        members=[replace(each, dynamics=weighted(each.dynamics)) for each in model.members],
        validation=_validation(model, scores),
        intervals=intervals and intervals.calibrated(errors, counts, unseen),
    )


def _validation(model: Model, scores: list[FoldScores]) -> Validation | None:
    """Judge the scores, and withdraw the answers that this design cannot give."""
    time_basis = model.dynamics.time_basis
    doses = interior_doses(model.arms, time_basis.own_effect) if time_basis.end_points else {}
    what = count(len(doses), "whole dose") if doses else LEFT_OUT[model.members_leave_out]
    held_out = f"{what}, in {count(model.folds, 'fold')}"
    validation = judge(scores, model.prior_p_value, model.scaling.spread, held_out)
    if validation is None:
        return None
    if time_basis.end_points and not doses:  # an arm's own replicates are no forecast
        validation = replace(validation, beats_baselines=False, beats_simple_baselines=None)
    if model.preparation.pseudotime:  # nor is an order made from the same values
        validation = validation.without_forecasts()
        # Stretches of an order hold cells of the same libraries.
        if model.dynamics.field.landscape and model.members_leave_out == "times":
            tested = None if model.prior_p_value is None else Validation.passes(model.prior_p_value)
            validation = replace(validation, wiring_p_value=None, regulation_supported=tested)
    return validation


def merge_members(parts: Sequence[tuple[str, Model]]) -> Model:
    """Join (file name, model) pairs from the same inputs into the model of one process."""
    size = parts[0][1].folds
    holders: dict[int, str] = {}
    members: list[FoldModel] = []
    for name, model in parts:
        if not model.members:
            raise InputError(f"{name} holds no member. Fit each part with --member I/N.")
        for member in model.members:
            if member.number in holders:
                raise InputError(
                    f"{holders[member.number]} and {name} both hold member "
                    f"{member.number}/{size}. Give each once."
                )
            holders[member.number] = name
            members.append(member)
    if missing := [f"{number}/{size}" for number in range(1, size + 1) if number not in holders]:
        raise InputError(
            f"{len(missing)} of {size} members are missing: {examples(missing, 10)}. "
            "Run those jobs and merge again."
        )
    # The job of member 1 has the fit of all samples.
    first = dict(parts)[holders[1]]
    return with_verdict(replace(first, members=sorted(members, key=lambda member: member.number)))
