"""Join the members: into one model if separate jobs fitted them, and into a verdict."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from phoenix_cli.data.wording import count, examples
from phoenix_cli.design.doses import interior_doses
from phoenix_cli.dynamics.dynamics import Dynamics
from phoenix_cli.errors import InputError
from phoenix_cli.intervals import uncalibrated
from phoenix_cli.model import Member, Model
from phoenix_cli.stacking import stacked_weights
from phoenix_cli.verdict import Validation, judge

LEFT_OUT = {
    "replicates": "the replicates",
    "cells": "shares of the cells",
    "times": "the times",
    "perturbations": "the perturbations",
}


def with_verdict(model: Model) -> Model:
    scores = [member.scores for member in model.members if member.scores is not None]
    if not model.complete or not scores:
        return model
    course = model.dynamics.course
    doses = interior_doses(model.arms, course.own_effect) if course.end_points else {}
    what = count(len(doses), "whole dose") if doses else LEFT_OUT[model.members_leave_out]
    held_out = f"{what}, in {count(model.folds, 'fold')}"
    validation = judge(scores, model.prior_p_value, model.scaling.spread, held_out)
    if validation and course.end_points and not doses:  # an arm's own replicates are no forecast
        validation = replace(validation, beats_baselines=False, beats_simple_baselines=None)
    if validation and model.preparation.pseudotime:  # nor is an order made from the same values
        validation = validation.without_forecasts()
        # Stretches of an order hold cells of the same libraries.
        if model.dynamics.field.landscape and model.members_leave_out == "times":
            tested = None if model.prior_p_value is None else Validation.passes(model.prior_p_value)
            validation = replace(validation, wiring_p_value=None, regulation_supported=tested)
    errors, counts = (
        np.sum([getattr(each, name) for each in scores], axis=0)
        for name in ("gene_errors", "gene_counts")
    )
    intervals = model.intervals
    if intervals is None and counts.any():  # the fit gave no residual variances
        intervals = uncalibrated(errors / counts.clip(min=1), model.evidence is not None)
    unseen = [each for fold in scores for each in fold.perturbations]
    spread = model.dynamics.spread
    weights = stacked_weights(unseen, spread.kinds if spread else [])

    def scaled(dynamics: Dynamics) -> Dynamics:
        return replace(dynamics, spread=dynamics.spread and dynamics.spread.with_weights(weights))

    return replace(
        model,
        dynamics=scaled(model.dynamics),
        members=[replace(m, dynamics=scaled(m.dynamics)) for m in model.members],
        validation=validation,
        intervals=intervals and intervals.calibrated(errors, counts, unseen),
    )


def merge_members(parts: Sequence[tuple[str, Model]]) -> Model:
    """Join (file name, model) pairs from the same inputs into the model of one process."""
    size = parts[0][1].folds
    holders: dict[int, str] = {}
    members: list[Member] = []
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
