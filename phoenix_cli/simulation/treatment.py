"""Treated against control at one time, with the traps of a real experiment and a curated prior.

Hundreds of regulators are listed, and one or two drive the response. Their regulons overlap, since
much-studied genes are listed under many. Most listed edges do nothing in these cells, and most real
ones are not listed. Feedback lowers a driver's mRNA as its activity rises. Some responders are
regulators themselves: a few pass the response on, and the others only look as if they did.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from phoenix_cli.errors import InputError
from phoenix_cli.simulation.cultures import TYPICAL_NOISE, sequenced
from phoenix_cli.simulation.draws import gene_names

TREATMENT_GENES, GENES_PER_REGULATOR = 4000, 13
FEWEST_GENES = 500
ACTING = 0.3  # the share of a listed regulon that responds to its regulator
UNLISTED = 3  # real targets that the prior lacks, for each one that it has
WRONG_SIGNS, REPRESSING = 0.1, 0.15
DRIVER_TARGETS = 120  # listed
RESPONDERS, RELAYS = 12, 2  # regulators that a driver induces, and those of them that act
# Log2 changes: of a driver's activity, its own mRNA and its responders', and a relay's activity.
DRIVE, FEEDBACK, INDUCTION, RELAYED = 1.5, -0.8, 2.5, 0.6
BACKGROUND = 0.15  # the usual log2 change of a gene that no listed regulator explains


@dataclass(frozen=True)
class Treatment:
    expression: pd.DataFrame  # counts, genes x samples
    samples: pd.DataFrame  # sample, condition, batch
    prior: pd.DataFrame
    truth: pd.DataFrame  # the edges of the regulators that act
    test_drivers: pd.DataFrame  # regulator, role (driver, relay or responder), activity_change

    def files(self) -> dict[str, pd.DataFrame]:
        return {f"{name}.tsv": table for name, table in vars(self).items()}


def run_treatment(
    generator: np.random.Generator,
    genes: int,
    regulators: int | None,
    replicates: int,
    drivers: int,
) -> Treatment:
    """The first driver is switched on, and a second one off."""
    regulators = regulators or genes // GENES_PER_REGULATOR
    if genes < FEWEST_GENES or not 2 * (RESPONDERS + 1) <= regulators <= genes // 2:
        raise InputError(
            f"--design drivers needs {FEWEST_GENES} genes or more, and from "
            f"{2 * (RESPONDERS + 1)} regulators up to half of the genes."
        )
    names, listed = gene_names(genes, generator), _listed(genes, regulators, drivers, generator)
    responders = drivers + np.arange(drivers * RESPONDERS).reshape(drivers, -1)
    directions = np.array([1.0, -1.0])[:drivers]
    activities = dict(zip(range(drivers), DRIVE * directions, strict=True))
    for relays, direction in zip(responders[:, :RELAYS], directions, strict=True):
        activities |= dict.fromkeys(relays.tolist(), RELAYED * direction)
    real = [_acting(listed, source, genes, generator) for source in activities]
    for driver in range(drivers):
        induced = pd.DataFrame({"source": driver, "target": responders[driver], "weight": 1})
        listed = pd.concat([induced[::2], listed])
        real.insert(0, induced.assign(weight=INDUCTION / DRIVE))
    listed = listed.drop_duplicates(["source", "target"])
    truth = pd.concat(real).drop_duplicates(["source", "target"])
    truth = truth[truth["target"] >= drivers]

    changes = BACKGROUND * generator.standard_t(4, genes)
    effects = truth["weight"] * truth["source"].map(activities)
    changes += np.bincount(truth["target"], effects, genes)
    changes[:drivers] = FEEDBACK * directions
    arms, batches = np.divmod(np.arange(2 * replicates), replicates)
    samples = pd.DataFrame({"condition": np.array(["control", "treated"])[arms]})
    samples["batch"] = [f"r{batch + 1}" for batch in batches]
    samples.insert(0, "sample", samples["condition"] + "_" + samples["batch"])
    logs = generator.normal(8.5, 1.5, (genes, 1)) + np.outer(changes, arms - 0.5)
    means = pd.DataFrame(2**logs, pd.Index(names, name="gene"), samples["sample"].tolist())

    def named(edges: pd.DataFrame) -> pd.DataFrame:
        ends = {end: names[edges[end]] for end in ("source", "target")}
        return edges.assign(**ends).round(3).sort_values(list(ends), ignore_index=True)

    moved = np.arange(drivers + responders.size)
    roles = np.where(np.isin(moved, list(activities)), "relay", "responder")
    answers = {
        "regulator": names[moved],
        "role": np.where(moved < drivers, "driver", roles),
        "activity_change": [activities.get(each, 0.0) for each in moved.tolist()],
    }
    counts = sequenced(means, samples["batch"], TYPICAL_NOISE, generator).sort_index()
    return Treatment(counts, samples, named(listed), named(truth), pd.DataFrame(answers))


def _listed(
    genes: int, regulators: int, drivers: int, generator: np.random.Generator
) -> pd.DataFrame:
    """Regulons of very unequal size, which favour the same genes. The first genes regulate."""
    sizes = np.clip(generator.lognormal(3, 1, regulators), 3, genes / 8).astype(int)
    sizes[:drivers] = DRIVER_TARGETS
    fame = generator.lognormal(0, 1.2, genes)
    sources = np.repeat(np.arange(regulators), sizes)
    targets = generator.choice(genes, len(sources), p=fame / fame.sum())
    signs = np.where(generator.random(len(sources)) < REPRESSING, -1, 1)
    edges = pd.DataFrame({"source": sources, "target": targets, "weight": signs})
    return edges[sources != targets].drop_duplicates(["source", "target"])


def _acting(
    listed: pd.DataFrame, source: int, genes: int, generator: np.random.Generator
) -> pd.DataFrame:
    """A regulator's true edges: some listed ones, a few with the other sign, and more besides."""
    own = listed[listed["source"] == source]
    own = own[generator.random(len(own)) < ACTING]
    listed_signs = own["weight"] * np.where(generator.random(len(own)) < WRONG_SIGNS, -1, 1)
    others = generator.integers(genes, size=UNLISTED * len(own))
    targets = np.append(own["target"], others)
    signs = np.append(listed_signs, generator.choice([-1, 1], len(others)))
    weights = signs * generator.lognormal(0, 0.5, len(signs))
    edges = pd.DataFrame({"source": source, "target": targets, "weight": weights})
    return edges[targets != source]
