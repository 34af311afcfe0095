"""Cross-validation of forecasts: score a fold model on the samples that it never saw."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.constants import COMPONENTS, SOME_SAMPLES
from phoenix_cli.experiment.arms import Grouping
from phoenix_cli.expression.transform import CENTRE
from phoenix_cli.genes.prior import Prior
from phoenix_cli.ode.forecaster import Forecaster, forecast_samples
from phoenix_cli.tensors.device import evenly_spaced
from phoenix_cli.tensors.linear_algebra import principal_components
from phoenix_cli.validation.baselines import Baselines
from phoenix_cli.validation.held_out_perturbations import score_perturbations
from phoenix_cli.validation.verdict import FoldScores, Gain


def score_fold(
    forecaster: Forecaster,
    prior: Prior | None,
    measured: Tensor,
    grouping: Grouping,
    held_out: np.ndarray,
    unseen: np.ndarray,
) -> FoldScores:
    """`measured` is x, NaN where missing. `unseen` samples have a held-out perturbation."""
    observed, times = ~measured.isnan(), grouping.times
    means = measured[:, ~held_out].nanmean(1, keepdim=True).nan_to_num(CENTRE)
    states = torch.where(observed, measured, means)
    baselines = Baselines(states, grouping, ~held_out)
    samples = np.flatnonzero(held_out & ~unseen & ((times > times.min()) | np.isinf(times)))
    arms, previous = grouping.arms_of(samples), grouping.previous[samples]

    def errors(forecasts: Tensor) -> Tensor:
        return (states[:, samples] - forecasts) * observed[:, samples]

    def forecast(origins: np.ndarray) -> Tensor:
        waits = times[samples] - np.where(origins < 0, 0, times[origins])
        return forecast_samples(forecaster, states, arms, origins, waits)

    steps = forecast(previous)
    whole = errors(forecast(np.where(previous < 0, -1, grouping.roots[samples])))
    # Where whole doses are held out, the verdict rests on those alone.
    is_dose = np.isin(grouping.arm[samples], list(baselines.doses))
    judged = np.flatnonzero(is_dose | (not baselines.doses))
    ours = errors(steps)[:, judged]
    theirs = (errors(each)[:, judged] for each in baselines.forecasts(samples))
    return FoldScores(
        intervals=len(judged),
        cultures=_cultures(grouping, held_out, samples[judged]),
        values=float(observed[:, samples[judged]].sum()),
        error=float(ours.square().sum()),
        gains=tuple(error_gain(ours, each) for each in theirs),
        wiring=_wiring(forecaster, baselines, samples, steps, errors(steps)),
        perturbations=score_perturbations(forecaster, prior, states, grouping, held_out, unseen),
        gene_errors=whole.square().sum(1).cpu().numpy(),
        gene_counts=observed[:, samples].sum(1).float().cpu().numpy(),
    )


def _cultures(grouping: Grouping, held_out: np.ndarray, samples: np.ndarray) -> int:
    """Count the cultures, or blocks of time, that these held-out samples belong to."""
    previous = np.where(held_out[grouping.previous], grouping.previous, -1)
    return len(set(replace(grouping, previous=previous).roots[samples]))


def error_gain(errors: Tensor, baseline: Tensor) -> Gain:
    """Chance enters through how the noise happens to line up with the gap between two forecasts.

    Setting each interval's gap against every interval's errors measures that, and since genes that
    move together line up together, they do not count as independent evidence.
    """
    total, alignments = float(baseline.square().sum()), (baseline - errors).T @ errors
    variance = 4 * float(alignments.square().sum()) / max(errors.shape[1], 1)
    return Gain(total - float(errors.square().sum()), variance, total)


def _wiring(
    forecaster: Forecaster, baselines: Baselines, samples: np.ndarray, steps: Tensor, errors: Tensor
) -> Gain | None:
    """Does a culture's own start, passed along the edges, tell how it will differ from the others?

    A gene's own start and the genes' shared latent factors could tell that without any wiring, so
    they are taken out. Passing other cultures' starts along the same edges shows what chance gives.
    """
    states, grouping, training = baselines.states, baselines.grouping, baselines.training
    followed = grouping.previous[samples] >= 0
    if not followed.any():
        return None
    samples, steps, errors = samples[followed], steps[:, followed], errors[:, followed]
    previous, arms = grouping.previous[samples], grouping.arms_of(samples)
    waits = grouping.times[samples] - grouping.times[previous]
    usual, deviations = forecaster.along_course(states[:, previous], arms, waits)
    some = states[:, evenly_spaced(np.flatnonzero(training), SOME_SAMPLES)]
    components = min(COMPONENTS, len(some) // 8)
    latent_factors, _ = principal_components(some - some.mean(1, keepdim=True), components)
    remaining = kept = torch.exp(-forecaster.field.rate[:, None] * states.new_tensor(waits))
    if (shrinkage := forecaster.shrinkage) is not None:
        lasting = shrinkage.lasting[:, None] * states.new_tensor(np.exp(-shrinkage.drift * waits))
        remaining = lasting + shrinkage.fading[:, None] * kept
    shared = latent_factors @ (latent_factors.T @ deviations)
    controls = torch.stack([deviations * remaining, deviations, shared, shared * kept], 2)
    changes = torch.stack([steps - usual, steps - usual + errors], 2)
    columns = (each.flatten(0, 1).double().cpu() for each in (controls, changes))
    weights = torch.linalg.lstsq(*columns).solution
    by_edges, actual = (changes - controls @ weights.to(controls)).unbind(2)
    alignments = by_edges.T @ actual
    matched, size = float(alignments.trace()), float(by_edges.square().sum()) + 1e-30
    slope = min(max(matched / size, 0.0), 1.0)
    mismatched = float(alignments.square().sum() - alignments.diagonal().square().sum())
    by_chance = mismatched / (len(samples) - 1) if len(samples) > 1 else matched**2
    return Gain(slope * matched, slope**2 * by_chance, float(actual.square().sum()))
