"""Write this folder's example data with the simulator: python test_data/make.py"""

import gzip
import textwrap
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE

from phoenix_cli.io.table_writer import write_table
from phoenix_cli.simulation.branching import sample_cells
from phoenix_cli.simulation.cultures import run_cultures
from phoenix_cli.simulation.draws import PriorQuality
from phoenix_cli.simulation.lineage import random_lineage
from phoenix_cli.simulation.organism import Regimen, random_organism
from phoenix_cli.simulation.random_starts import (
    build_system,
    corrupted_prior,
    random_system,
    run_random_starts,
    solve,
)
from phoenix_cli.simulation.response import respond
from phoenix_cli.simulation.rules import format_rule

HERE = Path(__file__).parent
TIMES = (0, 2, 3, 7, 9)
PRIOR = PriorQuality(coverage=0.7, wrong=0.3, signed=True)


def write(folder, **tables):
    (HERE / folder).mkdir(exist_ok=True)
    for name, table in tables.items():
        write_table(
            table.reset_index() if table.index.name else table, HERE / folder / f"{name}.tsv"
        )


def write_sets(folder, sets):
    lines = ["\t".join([name, "simulated", *sorted(genes)]) + "\n" for name, genes in sets.items()]
    (HERE / folder / "gene_sets.gmt").write_text("".join(lines))


def simulated(generator):
    system = random_system(30, generator)
    training = run_random_starts(system, generator, 40, TIMES, noise=0.03, prior_noise=0.2)
    starts = pd.DataFrame(
        generator.random((30, 5)), index=system.genes, columns=[f"new{n}" for n in range(1, 6)]
    )
    test = run_random_starts(system, generator, starts, TIMES)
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
        experiment = run_random_starts(system, generator, starts, (0, 1, 2, 4, 6), noise=0.02)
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
    write_sets("bulk", sets)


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


def responsive_organism(generator):
    """Draw until the stimulus reaches a second wave of regulators, and an unmeasured one."""
    while True:
        organism = random_organism(generator, 200, 15, unmeasured=2, stimuli=["dose"])
        activity = respond(organism, {"stimulated": Regimen({"dose": 10})}, [2, 8]).activity
        moved = activity.index[activity.abs().max(axis=1) > 1]
        if (
            len(moved.difference(organism.gates.regulator)) >= 3
            and not moved.isin(organism.measured).all()
        ):
            return organism


def stimulus(generator):
    organism = responsive_organism(generator)
    gates, hubs = organism.gates, organism.truth.source.value_counts().index
    switched_on = gates.regulator[gates.strength > 0]
    mutant = hubs[hubs.isin(switched_on) & hubs.isin(organism.measured)][0]
    arms = {
        "control": Regimen(),
        "stimulated": Regimen({"dose": 10}),
        "mutant": Regimen({"dose": 10}, mutant),
    }
    data = run_cultures(organism, arms, generator, (0, 0.5, 1, 2, 4, 8), prior=PRIOR)
    knockouts = data.test_knockouts + generator.normal(0, 0.15, data.test_knockouts.shape)
    write(
        "stimulus",
        counts=data.expression,
        samples=data.samples,
        prior=data.prior,
        truth=data.truth,
        test_activity=data.test_activity.round(2) + 0.0,
        test_knockouts=knockouts.round(2) + 0.0,
    )
    regulons = data.truth.groupby("source").target
    sets = {f"TARGETS_OF_{name}": targets for name, targets in regulons if len(targets) >= 10}
    sets |= {f"RANDOM_SET_{n}": generator.choice(organism.measured, 20, False) for n in range(1, 9)}
    write_sets("stimulus", sets)


def branching(generator):
    lineage = random_lineage(generator, 100, 12)
    data = sample_cells(lineage, generator, 1500, (0, 2, 4, 6, 8, 12), depth=3, prior=PRIOR)
    counts = data.expression.X.toarray()
    depths = counts.sum(axis=1, keepdims=True)
    components = PCA(8).fit_transform(np.log1p(counts / depths * np.median(depths)))
    embedding = TSNE(perplexity=100, random_state=0).fit_transform(components)
    data.expression.obsm["X_tsne"] = embedding.round(2)
    write(
        "branching", prior=data.prior, truth=data.truth, test_fates=data.test_fates.round(3) + 0.0
    )
    data.expression.write_h5ad(HERE / "branching" / "cells.h5ad", compression="gzip")


def genome(generator):
    """Give each gene of `stimulus` a promoter, with a site for each of its true regulators."""
    truth = pd.read_csv(HERE / "stimulus" / "truth.tsv", sep="\t")
    measured = pd.read_csv(HERE / "stimulus" / "counts.tsv", sep="\t").iloc[:, 0]
    motifs = {name: generator.dirichlet([0.08] * 4, 10) for name in sorted(set(truth.source))}
    letters, lines, peaks, records = np.array(list("ACGT")), [], [], []
    genes = generator.permutation(sorted({*measured, *motifs}))
    for number, some in enumerate(np.array_split(genes, 3), 1):
        bases = []
        for gene in some:
            unit = generator.choice(4, 900, p=[0.3, 0.2, 0.2, 0.3])  # a promoter, then 500 of gene
            slots = generator.permutation(np.arange(110, 390, 12))
            for slot, source in zip(slots, truth.source[truth.target == gene], strict=False):
                site = np.array([generator.choice(4, p=row) for row in motifs[source]])
                unit[slot : slot + 10] = site if generator.random() < 0.5 else 3 - site[::-1]
            plus, at = generator.random() < 0.5, len(bases)
            start, opened = (at + 400, at + 100) if plus else (at, at + 500)
            bases += list(unit if plus else 3 - unit[::-1])
            place = f"{number}\tsimulated\tgene\t{start + 1}\t{start + 500}\t.\t{'-+'[plus]}\t."
            lines.append(f'{place}\tgene_id "SIM{gene[1:]}"; gene_name "{gene}";\n')
            peaks.append(f"chr{number}\t{opened}\t{opened + 300}\n")
        records.append(f">chr{number}\n{textwrap.fill(''.join(letters[bases]), 60)}\n")
    matrices = [
        f">M{number} {name}\n"
        + "".join(
            f"{letter} [ {' '.join(f'{100 * share:3.0f}' for share in row)} ]\n"
            for letter, row in zip(letters, matrix.T, strict=True)
        )
        for number, (name, matrix) in enumerate(motifs.items(), 1)
    ]
    folder = HERE / "genome"
    folder.mkdir(exist_ok=True)
    (folder / "genome.fa.gz").write_bytes(gzip.compress("".join(records).encode(), mtime=0))
    for name, text in {"genes.gtf": lines, "peaks.bed": peaks, "motifs.jaspar": matrices}.items():
        (folder / name).write_text("".join(text))


if __name__ == "__main__":
    for seed, make in enumerate([simulated, bulk, single_cell, stimulus, branching, genome]):
        make(np.random.default_rng(seed))
