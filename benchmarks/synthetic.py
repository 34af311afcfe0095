"""Large simulated inputs for the speed benchmark."""

from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

from phoenix_cli.simulation.experiment import run_experiment
from phoenix_cli.simulation.system import random_system

TIMES = (0, 0.5, 1, 2, 3, 4, 6, 8)


def write_course(folder: Path, genes: int, regulators: int, samples: int, suffix: str) -> None:
    """Write a data set, eight starts, and 2,500 gene sets."""
    generator = np.random.default_rng(genes + samples)
    system = random_system(genes, generator, regulators)
    data = run_experiment(system, generator, samples // len(TIMES), TIMES, noise=0.05)
    if suffix == "parquet":
        data.expression.to_parquet(folder / "expression.parquet")
    else:
        data.expression.to_csv(folder / "expression.tsv", sep="\t")
    data.expression.iloc[:, :8].to_csv(folder / "starts.tsv", sep="\t")
    # A tenth of the prior's targets are wrong. Its sources stay the system's regulators.
    prior = data.prior.copy()
    wrong = generator.random(len(prior)) < 0.1
    prior.loc[wrong, "target"] = generator.choice(system.genes, wrong.sum())
    for name, table in {"samples": data.samples, "prior": prior, "truth": data.truth}.items():
        table.to_csv(folder / f"{name}.tsv", sep="\t", index=False)
    names = np.array(system.genes)
    sizes = generator.integers(min(10, genes // 4), min(300, genes // 2), 2500)
    sets = (generator.choice(names, size, replace=False) for size in sizes)
    lines = ("\t".join([f"set{number}", "", *members]) for number, members in enumerate(sets))
    (folder / "sets.gmt").write_text("\n".join(lines))


def write_cells(
    path: Path, cells: int = 100_000, genes: int = 30_000, detected: int = 1500
) -> None:
    """Write sparse counts in which every other gene rises or falls along pseudotime."""
    generator = np.random.default_rng(0)
    pseudotime, stride = generator.random(cells), genes // detected
    columns = generator.integers(stride, size=(cells, detected), dtype=np.int32)
    columns += np.arange(detected, dtype=np.int32) * stride
    slopes = generator.normal(size=genes).astype(np.float32) * (np.arange(genes) % 2)
    counts = np.empty(columns.shape, np.float32)
    for rows in np.array_split(np.arange(cells), 50):
        counts[rows] = 1 + generator.poisson(
            np.exp(slopes[columns[rows]] * (pseudotime[rows, None] - 0.5))
        )
    offsets = np.arange(cells + 1, dtype=np.int32) * detected
    anndata.AnnData(
        sparse.csr_matrix((counts.ravel(), columns.ravel(), offsets), shape=(cells, genes)),
        obs=pd.DataFrame({"pseudotime": pseudotime}, index=[f"cell{n}" for n in range(cells)]),
        var=pd.DataFrame(index=[f"G{n}" for n in range(genes)]),
    ).write_h5ad(path)
