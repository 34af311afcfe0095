"""A whole experiment on cultures of an organism, as the tables that a laboratory would have."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from phoenix_cli.errors import InputError
from phoenix_cli.simulation.arms import Arm, Time, by_name, modes, time_grid, time_label
from phoenix_cli.simulation.counts import draw_counts, draw_factors
from phoenix_cli.simulation.organism import Organism
from phoenix_cli.simulation.response import perturbation_effects, respond
from phoenix_cli.simulation.wiring import TYPICAL_PRIOR, PriorQuality, draw_prior

TIMES = (0, 0.5, 1, 2, 4, 8, 12)
REPLICATES = 3
MOST_TEST_KNOCKOUTS = 100


@dataclass(frozen=True)
class Noise:
    """Standard deviations in log2, and the counts' dispersion."""

    culture: float = 0.3  # of each regulator's activity, lasting as long as the culture
    batch: float = 0.1  # of each gene, shared by the samples of a replicate
    depth: float = 0.5
    dispersion: float = 0.02  # of the median gene


TYPICAL_NOISE = Noise()


@dataclass(frozen=True)
class Cultures:
    expression: pd.DataFrame  # counts, genes x samples
    samples: pd.DataFrame  # sample, time, trajectory, condition, batch, doses, perturbation
    prior: pd.DataFrame
    truth: pd.DataFrame
    test_activity: pd.DataFrame  # log2, regulators x samples
    organism: Organism
    arms: Mapping[str, Arm]
    times: Sequence[Time]
    test_inputs: pd.DataFrame | None = None  # log2 changes under doses that no arm has

    @cached_property
    def test_knockouts(self) -> pd.DataFrame:
        """The log2 changes at the last time, under the first doses given, of unseen knock-outs."""
        seen = [name for arm in self.arms.values() for name in modes(arm.perturbation)]
        unseen = sorted(self.organism.regulators.difference(seen))[:MOST_TEST_KNOCKOUTS]
        doses = next((arm.doses for arm in self.arms.values() if arm.doses), {})
        return perturbation_effects(self.organism, unseen, self.times[-1], Arm(doses))

    def files(self) -> dict[str, pd.DataFrame]:
        truths = {
            "test_activity.tsv": self.test_activity,
            "test_knockouts.tsv": self.test_knockouts,
            "test_inputs.tsv": self.test_inputs,
        }
        return {
            "expression.tsv": self.expression,
            "samples.tsv": self.samples.assign(time=self.samples.time.map(time_label)),
            "prior.tsv": self.prior,
            "truth.tsv": self.truth,
        } | {name: table.round(3) + 0.0 for name, table in truths.items() if table is not None}


def run_cultures(
    organism: Organism,
    arms: Mapping[str, Arm],
    generator: np.random.Generator,
    times: Sequence[Time] = TIMES,
    replicates: int = REPLICATES,
    noise: Noise = TYPICAL_NOISE,
    prior: PriorQuality = TYPICAL_PRIOR,
) -> Cultures:
    """Sequence replicate cultures of each arm. The n-th replicates of all arms form a batch."""
    for_cultures, for_counts, for_prior = generator.spawn(3)
    samples = sample_sheet(arms, times, replicates)
    cultures = {}
    for trajectory, condition in dict(
        zip(samples.trajectory, samples.condition, strict=True)
    ).items():
        folds = by_name(arms[condition].folds, organism.regulators, 1.0)
        folds *= draw_factors(noise.culture, len(folds), for_cultures)
        own = dict(zip(organism.regulators, folds, strict=True))
        cultures[trajectory] = replace(arms[condition], folds=own)
    every_time = sorted(set(samples.time), key=lambda time: time_grid([time])[0])
    response = respond(organism, cultures, every_time)
    columns, names = (
        list(zip(samples.trajectory, samples.time, strict=True)),
        list(samples["sample"]),
    )
    levels = response.expression[columns].set_axis(names, axis=1)
    means = (2**levels).mul(organism.genes.abundance[levels.index], axis=0)
    return Cultures(
        expression=sequenced(means, samples.batch, noise, for_counts),
        samples=samples,
        prior=draw_prior(organism.truth, organism.measured, prior, for_prior),
        truth=organism.truth,
        test_activity=response.activity[columns].set_axis(names, axis=1),
        organism=organism,
        arms=arms,
        times=times,
    )


def sample_sheet(arms: Mapping[str, Arm], times: Sequence[Time], replicates: int) -> pd.DataFrame:
    stimuli = sorted({stimulus for arm in arms.values() for stimulus in arm.doses})
    rows = []
    for condition, arm in arms.items():
        grid = time_grid(arm.times or times)
        if np.isfinite(arm.washout) and arm.washout not in grid:
            raise InputError(f"Sample {condition} at its wash-out, or the sheet cannot show it.")
        for replicate in range(1, (arm.replicates or replicates) + 1):
            trajectory = f"{condition}_r{replicate}"
            for time in grid.tolist():
                steady, doses = np.isinf(time), arm.doses if time <= arm.washout else {}
                rows.append(
                    {
                        "sample": f"{trajectory}_{time_label(time)}{'' if steady else 'h'}",
                        "time": "steady" if steady else time,
                        "trajectory": trajectory,
                        "condition": condition,
                        "batch": f"r{replicate}",
                        **{stimulus: doses.get(stimulus, 0) for stimulus in stimuli},
                        "perturbation": arm.perturbation,
                    }
                )
    sheet = pd.DataFrame(rows)
    return sheet if sheet.perturbation.any() else sheet.drop(columns="perturbation")


def sequenced(
    means: pd.DataFrame, batches: pd.Series, noise: Noise, generator: np.random.Generator
) -> pd.DataFrame:
    """Count `means` (genes x samples) with an offset for each batch, at uneven depths."""
    genes, samples = means.shape
    of_sample, labels = batches.factorize()
    offsets = draw_factors(noise.batch, (genes, len(labels)), generator)[:, of_sample]
    expected = means.to_numpy() * offsets * draw_factors(noise.depth, samples, generator)
    dispersions = noise.dispersion * draw_factors(0.6, (genes, 1), generator)
    return pd.DataFrame(draw_counts(expected, dispersions, generator), means.index, means.columns)
