"""Large simulated inputs for the speed benchmark."""

from pathlib import Path

import numpy as np
import pandas as pd

from phoenix_cli.simulation.random_starts import random_system, run_random_starts

TIMES = (0, 0.5, 1, 2, 3, 4, 6, 8)


def write_course(folder: Path, genes: int, regulators: int, samples: int, conditions: int) -> None:
    """Write a data set, eight starts, and 2,500 gene sets."""
    generator = np.random.default_rng(genes + samples)
    system = random_system(genes, generator, regulators)
    data = run_random_starts(system, generator, samples // len(TIMES), TIMES, noise=0.05)
    data.expression.to_csv(folder / "expression.tsv", sep="\t", float_format="%.4f")
    arm = pd.factorize(data.samples.trajectory)[0] % conditions
    sheet = data.samples.assign(condition=[f"arm{number + 1}" for number in arm])
    data.expression.iloc[:, :8].to_csv(folder / "starts.tsv", sep="\t")
    # A tenth of the prior's targets are wrong. Its sources stay the system's regulators.
    prior = data.prior.copy()
    wrong = generator.random(len(prior)) < 0.1
    prior.loc[wrong, "target"] = generator.choice(system.genes, wrong.sum())
    for name, table in {"samples": sheet, "prior": prior, "truth": data.truth}.items():
        table.to_csv(folder / f"{name}.tsv", sep="\t", index=False)
    names = np.array(system.genes)
    sizes = generator.integers(min(10, genes // 4), min(300, genes // 2), 2500)
    sets = (generator.choice(names, size, replace=False) for size in sizes)
    lines = ("\t".join([f"set{number}", "", *members]) for number, members in enumerate(sets))
    (folder / "sets.gmt").write_text("\n".join(lines))
