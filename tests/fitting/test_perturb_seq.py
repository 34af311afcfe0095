"""A simulated Perturb-seq screen, from its cells to the knock-outs that it lacks."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import phoenix_cli as phoenix
from phoenix_cli.experiment.arms import group_samples
from phoenix_cli.inference.contrasts import without_sources
from tests.inputs.small_inputs import load


@pytest.fixture(scope="module")
def screen():
    options = {"genes": 200, "regulators": 16, "mutants": 10, "prior_noise": 0.2}
    return phoenix.simulate(design="screen", cells=9000, signed_prior=True, **options)


@pytest.fixture(scope="module")
def model(screen):
    return phoenix.fit(screen.expression, screen.prior)


def measured_changes(cells):
    counts = cells.to_df().groupby(cells.obs.target, observed=True).sum()
    logs = np.log2(counts.div(counts.sum(axis=1), axis=0) * cells.X.sum(1).mean() + 1)
    return (logs - logs.loc["non-targeting"]).drop("non-targeting").T


def test_the_knock_outs_that_were_seen_are_reproduced_with_their_own_mrna(screen, model):
    true = measured_changes(screen.expression)
    table = phoenix.perturb(model, list(true), all=True)
    found = table.pivot(index="gene", columns="regulator", values="change").reindex_like(true)
    strongest = np.square(true).sum().nlargest(3).index
    assert (
        np.square(found - true)[strongest].sum().sum()
        < 0.2 * np.square(true[strongest]).sum().sum()
    )
    assert (
        max(abs(found[name][name] - true[name][name]) for name in true if name in true.index) < 0.3
    )


def test_whole_targets_are_held_out_and_unseen_ones_predicted(screen, model):
    assert sum(len(member.scores.perturbations) for member in model.members) == 10
    assert model.validation.perturbations_supported is not None
    scores = phoenix.evaluate_knockouts(model, screen.test_knockouts).overall.set_index("measure")
    assert scores.model["r"] > max(0.3, scores.others_mean["r"])


def test_end_points_have_no_fates(screen, model):
    with pytest.raises(phoenix.InputError, match="Fates need"):
        phoenix.perturb(model, initial=screen.expression, groups="replicate")


def test_offsets_of_batches_are_removed_and_differences_of_arms_kept(screen):
    experiment = load(screen.expression).experiment
    grouping = group_samples(replace(experiment, batch=experiment.replicate), 1.0)
    by_arm, by_batch = (
        torch.tensor(x, dtype=torch.float32) for x in (grouping.arm, grouping.sources)
    )
    left = without_sources((by_arm + 5 * by_batch)[None], grouping)[0] - by_arm
    assert float(left.std()) < 0.1 * float(5 * by_batch.std())
