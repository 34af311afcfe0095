"""Two common designs of an experiment on cultures."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from phoenix_cli.simulation.arms import Arm, Time, draw_mutants, time_label
from phoenix_cli.simulation.cultures import REPLICATES, TIMES, Cultures, run_cultures
from phoenix_cli.simulation.organism import Organism
from phoenix_cli.simulation.response import respond
from phoenix_cli.simulation.wiring import TYPICAL_PRIOR, PriorQuality

_STIMULATED = {"dose_a": 10}
_UNSEEN_DOSES = ({"dose_a": 3, "dose_b": 0}, {"dose_a": 10, "dose_b": 10})


def two_arms(
    organism: Organism,
    generator: np.random.Generator,
    times: Sequence[Time] = TIMES,
    replicates: int = REPLICATES,
    prior: PriorQuality = TYPICAL_PRIOR,
) -> Cultures:
    """A control and a stimulus. As in most real sheets, only the condition tells them apart."""
    arms = {"control": Arm(), "stimulated": Arm(_STIMULATED)}
    data = run_cultures(organism, arms, generator, times, replicates, prior=prior)
    return replace(data, samples=data.samples.drop(columns=list(_STIMULATED)))


def laboratory(
    organism: Organism,
    generator: np.random.Generator,
    times: Sequence[Time] = TIMES,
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
        "control": Arm(),
        "A10": Arm(_STIMULATED),
        "A1": Arm({"dose_a": 1}),
        "B10": Arm({"dose_b": 10}),
    }
    few_times = list(dict.fromkeys([times[0], times[len(times) // 2], times[-1]]))
    mutant = Arm(_STIMULATED, times=few_times, replicates=min(2, replicates))
    for name in draw_mutants(regulators, mutants, generator):
        arms[f"A10_no_{name}"] = replace(mutant, perturbation=name)
    data = run_cultures(organism, arms, generator, times, replicates, prior=prior)

    unseen = {
        ",".join(f"{stimulus}={dose}" for stimulus, dose in doses.items()): Arm(doses)
        for doses in _UNSEEN_DOSES
    }
    changes = respond(organism, unseen, times).expression
    names = [f"{arm},time={time_label(time)}" for arm in unseen for time in times]
    shown = [time != 0 for _ in unseen for time in times]
    return replace(data, test_inputs=changes.set_axis(names, axis=1).loc[:, shown])
