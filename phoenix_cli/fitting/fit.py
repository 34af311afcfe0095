"""Fit a model: choose its stages on held-out samples, then run them on all samples."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from phoenix_cli.core.series import Series
from phoenix_cli.core.tensors import map_tensors
from phoenix_cli.core.training import REVIEW_EVERY
from phoenix_cli.fitting.edges import Candidates
from phoenix_cli.fitting.plain import PlainDataset
from phoenix_cli.fitting.recipe import Recipe
from phoenix_cli.fitting.refit import refit, weigh_edges
from phoenix_cli.fitting.split import Chains, chains, hold_out, member_groups, to_series
from phoenix_cli.fitting.stages import Trainer
from phoenix_cli.fitting.state import FitState, Refit, Trial
from phoenix_cli.fitting.tuning import TYPICAL_STEPS, Tuner
from phoenix_cli.fitting.validation import gene_errors, step_misses, validate
from phoenix_cli.model import CurvePoint, Member, Model, Settings, Validation
from phoenix_cli.progress import Progress, no_progress
from phoenix_cli.scoring.evidence import Evidence, Scorer
from phoenix_cli.scoring.ranking import ranked_edges, top_slice

CPU = torch.device("cpu")


def fit_model(
    dataset: PlainDataset,
    settings: Settings,
    *,
    device: torch.device = CPU,
    only_member: int | None = None,
    progress: Progress = no_progress,
    resume: FitState | None = None,
    on_state: Callable[[FitState], None] | None = None,
) -> Model:
    """`on_state` is handed the state after every step; `resume` takes such a state back."""
    course = dataset.course
    groups, groups_are = member_groups(course, settings.members)
    state = map_tensors(resume or FitState(), lambda tensor: tensor.to(device))
    job = _Job(dataset, settings, device, state, progress, on_state or (lambda state: None))
    recipe, best, validation, errors = job.tune()
    everything = job.trainer(chains(course), "Fitting all samples", recipe.steps)
    fitted, evidence = job.refit(everything, recipe, 0)
    if errors is None:  # nothing was held out
        errors = gene_errors(step_misses(fitted.parameters, everything.series), everything.series)
    numbers = range(1, settings.members + 1) if only_member is None else [only_member]
    return Model(
        genes=course.genes,
        regulators=dataset.regulators,
        field=fitted.parameters.field().to(CPU),
        evidence=evidence,
        members=[job.member(recipe, number, groups != number) for number in numbers],
        members_leave_out=groups_are,
        scaling=dataset.scaling,
        time_span=max(float(np.ptp(course.times[chain])) for chain in chains(course)),
        prior=dataset.prior,
        preparation=dataset.preparation,
        settings=settings,
        chosen=recipe.summary(fitted.parameters),
        validation=validation,
        gene_errors=errors,
        curve=[] if best is None else _curve(best, state.trials, dataset.scaling.spread**2),
    )


class _Job:
    """One call's inputs and state, and its reports to the caller."""

    def __init__(
        self,
        dataset: PlainDataset,
        settings: Settings,
        device: torch.device,
        state: FitState,
        progress: Progress,
        on_state: Callable[[FitState], None],
    ) -> None:
        self.dataset, self.settings, self.device = dataset, settings, device
        self.state, self.progress, self.on_state = state, progress, on_state
        self.candidates = Candidates.of(dataset, device)

    def tune(self) -> tuple[Recipe, Trial | None, Validation | None, np.ndarray | None]:
        """Return the recipe and, if samples could be held out, how it did on them."""
        split = hold_out(self.dataset.course, np.random.default_rng(self.settings.seed))
        if split is None:
            return Recipe.untuned(self.settings, self.dataset.prior is not None), None, None, None
        trainer = self.trainer(split.training, "Choosing settings", TYPICAL_STEPS)
        held_out = self._series(split.held_out)
        tuner = Tuner(trainer, held_out, self.settings, self.state.trials, self._save)
        best = tuner.choose()
        trainer.on_done()
        misses = step_misses(best.parameters, held_out)
        validation = validate(
            misses,
            tuner.decay.parameters,
            held_out,
            spread=self.dataset.scaling.spread,
            description=split.description,
        )
        recipe = Recipe.of(best, [tuner.decay, *self.state.trials])
        return recipe, best, validation, gene_errors(misses, held_out)

    def trainer(self, runs: Chains, title: str, steps: int, member: int = 0) -> Trainer:
        done = 0

        def on_step() -> None:
            nonlocal done
            done += 1
            self.progress(title, min(done, steps - 1), steps)
            self._save()

        seed = int(np.random.default_rng([self.settings.seed, member]).integers(2**62))
        return Trainer(
            self.dataset,
            self._series(runs),
            self.candidates,
            seed,
            on_step,
            lambda: self.progress(title, steps, steps),
        )

    def refit(self, trainer: Trainer, recipe: Recipe, member: int) -> tuple[Refit, Evidence | None]:
        def on_stage(so_far: Refit) -> None:
            self.state.refits[member] = so_far
            self._save()

        fitted = refit(trainer, recipe, self.state.refits.get(member), on_stage)
        prior = None if self.settings.prior_weight == 0 else self.dataset.prior
        evidence = weigh_edges(trainer, recipe, fitted.edges_only, prior)
        trainer.on_done()
        return fitted, evidence

    def member(self, recipe: Recipe, number: int, kept: np.ndarray) -> Member:
        dataset, title = self.dataset, f"Fitting member {number} of {self.settings.members}"
        trainer = self.trainer(chains(dataset.course, kept), title, recipe.steps, number)
        fitted, evidence = self.refit(trainer, recipe, number)
        field = fitted.parameters.field()
        count = top_slice(len(field.rate), len(dataset.regulators))
        pages = ranked_edges(Scorer(field, evidence, dataset.prior), dataset.regulators, count)
        return Member(number, field.to(CPU), np.concatenate([page.pairs for page in pages]))

    def _series(self, runs: Chains) -> Series:
        return to_series(self.dataset, runs, self.device)

    def _save(self) -> None:
        self.on_state(self.state)


def _curve(best: Trial, trials: list[Trial], to_input_scale: float) -> list[CurvePoint]:
    """Follow the training error through the kept stages; each ends with its held-out error."""
    points, steps_before = [], 0
    for trial in trials:
        if trial.stages != best.stages[: len(trial.stages)]:
            continue
        stage = trial.stages[-1]
        name = f"{stage.horizon} interval{'s' * (stage.horizon > 1)} ahead"
        for review, error in enumerate(trial.history, 1):
            step = steps_before + min(review * REVIEW_EVERY, stage.steps)
            points.append(CurvePoint(name, step, error * to_input_scale, None))
        points[-1] = replace(points[-1], held_out_mse=trial.held_out_error * to_input_scale)
        steps_before += stage.steps
    return points
