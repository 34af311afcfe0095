"""Write this folder's example data with the simulator: python test_data/make.py"""

from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

from phoenix_cli.io.table_writer import write_table
from phoenix_cli.simulation.experiment import run_experiment
from phoenix_cli.simulation.kinetics import solve
from phoenix_cli.simulation.rules import format_rule
from phoenix_cli.simulation.system import build_system, corrupted_prior, random_system

HERE = Path(__file__).parent


def write(folder, **tables):
    (HERE / folder).mkdir(exist_ok=True)
    for name, table in tables.items():
        write_table(
            table.reset_index() if table.index.name else table, HERE / folder / f"{name}.tsv"
        )


def simulated(generator):
    system = random_system(30, generator)
    training = run_experiment(system, generator, 40, noise=0.03, prior_noise=0.2)
    starts = pd.DataFrame(
        generator.random((30, 5)), index=system.genes, columns=[f"new{n}" for n in range(1, 6)]
    )
    test = run_experiment(system, generator, starts)
    write(
        "simulated",
        **vars(training),
        starts=starts.round(5).rename_axis("gene"),
        test_expression=test.expression,
        test_samples=test.samples,
    )


def without_hubs(system, generator):
    """Hand all but one edge of the two largest hubs to stand-ins, which are not measured."""
    edges = system.edges.copy()
    cut = edges.source.isin(edges.source.value_counts().index[:2]) & edges.source.duplicated()
    rules = {target: format_rule(rule) for target, rule in system.rules.items()}
    for hub, target in edges.loc[cut, ["source", "target"]].to_numpy():
        rules[target] = rules[target].replace(hub, f"not_{hub}")
    edges.loc[cut, "source"] = "not_" + edges.source
    return build_system(edges, generator, rules)


def expected_counts(states, generator, typical):
    """Let a gene's state span a 16-fold range, around a level of its own."""
    return typical * generator.lognormal(0, 0.7, (len(states), 1)) * 16 ** (states - 0.5)


def bulk(generator):
    control = random_system(60, generator)
    states, sheets = [], []
    for name, system in {"control": control, "treated": without_hubs(control, generator)}.items():
        starts = pd.DataFrame(generator.random((60, 12)), control.genes, range(1, 13))
        starts = starts.add_prefix(f"{name}_s").reindex(system.genes, fill_value=0.5)
        experiment = run_experiment(system, generator, starts, (0, 1, 2, 4, 6), noise=0.02)
        states.append(experiment.expression.loc[list(control.genes)])
        sheets.append(experiment.samples.assign(condition=name))
    states = pd.concat(states, axis=1)
    depths = generator.uniform(0.6, 1.6, states.shape[1])
    counts = generator.poisson(expected_counts(states.to_numpy(), generator, 800) * depths)
    write(
        "bulk",
        counts=pd.DataFrame(counts, states.index, states.columns),
        samples=pd.concat(sheets),
        prior=corrupted_prior(control, 0.1, generator),
        truth=control.edges,
    )
    ranked = control.edges.source.value_counts().index
    sets = {"LARGEST_HUBS": ranked[:6]}
    sets |= {f"RANDOM_SET_{n}": generator.choice(control.genes, 20, False) for n in range(1, 12)}
    lines = ["\t".join([name, "simulated", *sorted(genes)]) + "\n" for name, genes in sets.items()]
    (HERE / "bulk" / "gene_sets.gmt").write_text("".join(lines))


def single_cell(generator):
    system = random_system(40, generator, constant_share=0.1)
    pseudotime = np.sort(generator.random(1200))
    states = solve(system, generator.random((40, 1)), 6 * pseudotime)[:, 0]
    depths = generator.lognormal(0, 0.3, len(pseudotime))
    counts = generator.poisson(expected_counts(states, generator, 4) * depths)
    order = generator.permutation(len(pseudotime))
    cells = anndata.AnnData(
        sparse.csr_matrix(counts.T[order].astype(np.float32)),
        obs=pd.DataFrame(
            {"dpt_pseudotime": pseudotime[order].round(4)},
            index=[f"cell{n}" for n in range(1, len(order) + 1)],
        ),
        var=pd.DataFrame(index=list(system.genes)),
    )
    write("single_cell", prior=corrupted_prior(system, 0.1, generator), truth=system.edges)
    cells.write_h5ad(HERE / "single_cell" / "cells.h5ad", compression="gzip")


if __name__ == "__main__":
    for seed, make in enumerate([simulated, bulk, single_cell]):
        make(np.random.default_rng(seed))
