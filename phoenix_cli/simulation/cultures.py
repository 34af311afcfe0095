"""A whole experiment on cultures of an organism, as the tables that a laboratory would have."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from phoenix_cli.simulation import draws
from phoenix_cli.simulation.draws import TYPICAL_PRIOR, PriorQuality
from phoenix_cli.simulation.organism import Organism, Regimen, by_name, draw_mutants, time_grid
from phoenix_cli.simulation.response import perturbation_effects, respond

TIMES = (0, 0.5, 1, 2, 4, 8, 12)  # hours
REPLICATES = 3
MOST_TEST_KNOCKOUTS = 100
_STIMULATED = {"dose_a": 10}
_UNSEEN_DOSES = ({"dose_a": 3, "dose_b": 0}, {"dose_a": 10, "dose_b": 10})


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
    arms: Mapping[str, Regimen]
    times: Sequence[float]
    test_inputs: pd.DataFrame | None = None  # log2 changes under doses that no arm has

    @cached_property
    def test_knockouts(self) -> pd.DataFrame:
        """The log2 changes at the last time, under the first doses given, of unseen knock-outs."""
        seen = [name for arm in self.arms.values() for name in arm.perturbation.split("+")]
        unseen = sorted(self.organism.regulators.difference(seen))[:MOST_TEST_KNOCKOUTS]
        doses = next((arm.doses for arm in self.arms.values() if arm.doses), {})
        return perturbation_effects(self.organism, unseen, self.times[-1], Regimen(doses))

    def files(self) -> dict[str, pd.DataFrame]:
        truths = {
            "test_activity.tsv": self.test_activity,
            "test_knockouts.tsv": self.test_knockouts,
            "test_inputs.tsv": self.test_inputs,
        }
        return {
            "expression.tsv": self.expression,
            "samples.tsv": self.samples.assign(time=self.samples.time.map("{:.12g}".format)),
            "prior.tsv": self.prior,
            "truth.tsv": self.truth,
        } | {name: draws.rounded(table) for name, table in truths.items() if table is not None}


def run_cultures(
    organism: Organism,
    arms: Mapping[str, Regimen],
    generator: np.random.Generator,
    times: Sequence[float] = TIMES,
    replicates: int = REPLICATES,
    prior: PriorQuality = TYPICAL_PRIOR,
) -> Cultures:
    """Sequence replicate cultures of each arm. The n-th replicates of all arms form a batch."""
    for_cultures, for_counts, for_prior = generator.spawn(3)
    samples = sample_sheet(arms, times, replicates)
    cultures = {}
    for trajectory, condition in samples[["trajectory", "condition"]].drop_duplicates().to_numpy():
        folds = by_name(arms[condition].folds, organism.regulators, 1.0)
        folds *= draws.draw_factors(TYPICAL_NOISE.culture, len(folds), for_cultures)
        own = dict(zip(organism.regulators, folds, strict=True))
        cultures[trajectory] = replace(arms[condition], folds=own)
    response = respond(organism, cultures, sorted(set(samples.time)))
    columns = list(zip(samples.trajectory, samples.time, strict=True))
    names = list(samples["sample"])
    levels = response.expression[columns].set_axis(names, axis=1)
    means = (2**levels).mul(organism.genes.abundance[levels.index], axis=0)
    return Cultures(
        expression=sequenced(means, samples.batch, TYPICAL_NOISE, for_counts),
        samples=samples,
        prior=draws.draw_prior(organism.truth, organism.measured, prior, for_prior),
        truth=organism.truth,
        test_activity=response.activity[columns].set_axis(names, axis=1),
        organism=organism,
        arms=arms,
        times=times,
    )


def sample_sheet(
    arms: Mapping[str, Regimen], times: Sequence[float], replicates: int
) -> pd.DataFrame:
    stimuli = sorted({stimulus for arm in arms.values() for stimulus in arm.doses})
    rows = []
    for condition, arm in arms.items():
        doses = {stimulus: arm.doses.get(stimulus, 0) for stimulus in stimuli}
        for replicate in range(1, (arm.replicates or replicates) + 1):
            trajectory = f"{condition}_r{replicate}"
            rows += [
                {
                    "sample": f"{trajectory}_{time:.12g}h",
                    "time": time,
                    "trajectory": trajectory,
                    "condition": condition,
                    "batch": f"r{replicate}",
                    **doses,
                    "perturbation": arm.perturbation,
                }
                for time in time_grid(arm.times or times).tolist()
            ]
    sheet = pd.DataFrame(rows)
    return sheet if sheet.perturbation.any() else sheet.drop(columns="perturbation")


def sequenced(
    means: pd.DataFrame, batches: pd.Series, noise: Noise, generator: np.random.Generator
) -> pd.DataFrame:
    """Count `means` (genes x samples) with an offset for each batch, at uneven depths."""
    genes, samples = means.shape
    of_sample, labels = batches.factorize()
    offsets = draws.draw_factors(noise.batch, (genes, len(labels)), generator)[:, of_sample]
    expected = means.to_numpy() * offsets * draws.draw_factors(noise.depth, samples, generator)
    dispersions = noise.dispersion * draws.draw_factors(0.6, (genes, 1), generator)
    counts = draws.draw_counts(expected, dispersions, generator)
    return pd.DataFrame(counts, means.index, means.columns)


def two_arms(
    organism: Organism,
    generator: np.random.Generator,
    times: Sequence[float] = TIMES,
    replicates: int = REPLICATES,
    prior: PriorQuality = TYPICAL_PRIOR,
) -> Cultures:
    """A control and a stimulus. As in most real sheets, only the condition tells them apart."""
    arms = {"control": Regimen(), "stimulated": Regimen(_STIMULATED)}
    data = run_cultures(organism, arms, generator, times, replicates, prior)
    return replace(data, samples=data.samples.drop(columns=list(_STIMULATED)))


def laboratory(
    organism: Organism,
    generator: np.random.Generator,
    times: Sequence[float] = TIMES,
    replicates: int = REPLICATES,
    prior: PriorQuality = TYPICAL_PRIOR,
    mutants: int | None = None,
) -> Cultures:
    """A control, two doses of one stimulus, a second stimulus, and stimulated knock-outs.

    A fifth of the regulators, at most 8, are knocked out by default. The mutants are sampled
    more thinly: two replicates, at the first, the middle and the last time.
    """
    regulators = organism.regulators
    mutants = min(8, len(regulators) // 5) if mutants is None else mutants
    arms = {
        "control": Regimen(),
        "A10": Regimen(_STIMULATED),
        "A1": Regimen({"dose_a": 1}),
        "B10": Regimen({"dose_b": 10}),
    }
    few_times = list(dict.fromkeys([times[0], times[len(times) // 2], times[-1]]))
    mutant = Regimen(_STIMULATED, times=few_times, replicates=min(2, replicates))
    for name in draw_mutants(regulators, mutants, generator):
        arms[f"A10_no_{name}"] = replace(mutant, perturbation=name)
    data = run_cultures(organism, arms, generator, times, replicates, prior)

    unseen = {
        ",".join(f"{stimulus}={dose}" for stimulus, dose in doses.items()): Regimen(doses)
        for doses in _UNSEEN_DOSES
    }
    changes = respond(organism, unseen, times).expression
    names = [f"{arm},time={time:.12g}" for arm in unseen for time in times]
    shown = [time != 0 for _ in unseen for time in times]
    return replace(data, test_inputs=changes.set_axis(names, axis=1).loc[:, shown])
