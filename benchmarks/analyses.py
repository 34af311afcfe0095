"""Check the analyses on simulated systems where the answer is known.

Run from the repository's root: python -m benchmarks.analyses DATA_FOLDER
"""

import argparse
import logging
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import spearmanr

import phoenix_cli as phoenix
from benchmarks.brute_force import brute_force_influence
from benchmarks.differential_trials import Design, fit_conditions
from phoenix_cli.simulation.kinetics import solve
from phoenix_cli.simulation.system import System, build_system

Rows = Iterator[tuple[str, str, str]]  # measure, value, target

TRIALS = 20
DESIGNS = {
    "12 trajectories": Design(12, members=4, changes=("none", "lost", "moved")),
    "3 trajectories": Design(3, members=3),
    "3 replicates of one start": Design(3, members=3, shared_start=True),
}


@cache
def sim350(data: Path) -> tuple[phoenix.Model, System]:
    folder = data / "sim350"
    model = phoenix.fit(folder / "expression.tsv.gz", folder / "prior.tsv", folder / "samples.tsv")
    edges, rules = (pd.read_csv(folder / name, sep="\t") for name in ("truth.tsv", "rules.tsv"))
    return model, build_system(edges, np.random.default_rng(0), dict(rules.to_numpy()))


def influence(data: Path) -> Rows:
    model, system = sim350(data)
    scores = phoenix.influence(model, genes="all").set_index("gene")["influence"]
    exact = brute_force_influence(model, model.regulators)
    agreement = spearmanr(scores[exact.index], exact).statistic
    yield "Influence: rank correlation with brute force", f"{agreement:.3f}", ">= 0.98"
    regulators = set(system.edges["source"])
    for top in (20, len(regulators)):
        found = f"{scores.index[:top].isin(regulators).sum()} of {top}"
        yield f"Influence of all genes: true regulators in the top {top}", found, "they lead"


def knockouts(data: Path) -> Rows:
    """Correlate the changes of all other genes, over the test starts and the training times."""
    model, system = sim350(data)
    samples = pd.read_csv(data / "sim350" / "test_samples.tsv", sep="\t")
    expression = pd.read_csv(data / "sim350" / "test_expression.tsv", sep="\t", index_col=0)
    starts = expression.loc[list(system.genes), samples.loc[samples["time"] == 0, "sample"]]
    times = np.unique(samples["time"])
    cells = pd.MultiIndex.from_product([starts.index, starts.columns, times])
    unperturbed = solve(system, starts.to_numpy(), times)
    pairs = []
    for hub in system.edges["source"].value_counts().index[:10]:
        true = solve(system, starts.to_numpy(), times, held={hub: 0.0}) - unperturbed
        forecast = phoenix.predict(model, starts, times[1:], knockout=[hub])
        change = forecast[forecast["gene"] != hub].set_index(["gene", "sample", "time"])["change"]
        pairs.append([change, pd.Series(true.ravel(), cells).reindex(change.index)])
    pooled = np.corrcoef(np.concatenate(pairs, axis=1))[0, 1]
    worst = min(np.corrcoef(pair)[0, 1] for pair in pairs)
    yield "Knock-outs of the ten largest hubs: correlation", f"{pooled:.3f}", ">= 0.9"
    yield "Knock-outs: the worst hub's correlation", f"{worst:.3f}", ""


def pathways(data: Path) -> Rows:
    """Test random sets of sim350's influence scores, and a set of 15 among its top 40."""
    scores = phoenix.influence(sim350(data)[0], genes="all")
    generator = np.random.default_rng(0)
    genes = scores["gene"].to_numpy()
    sets = {
        f"random {number}": generator.choice(genes, generator.integers(5, 100), replace=False)
        for number in range(4999)
    }
    sets["planted"] = generator.choice(genes[:40], 15, replace=False)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "sets.gmt"
        path.write_text("".join("\t".join([name, "", *sets[name]]) + "\n" for name in sets))
        table = phoenix.pathways(scores, path).set_index("pathway")
    share = (table["p_value"].drop("planted") < 0.05).mean()
    yield "Pathways: random sets with p < 0.05", f"{share:.1%}", "3% to 7%"
    rate = table.loc["planted", "fdr"]
    yield "Pathways: FDR of one planted set among 5,000", f"{rate:.3f}", "< 0.05"


def differential(_: Path) -> Rows:
    for name, design in DESIGNS.items():
        tables = {change: [] for change in design.changes}
        for trial in range(TRIALS):
            fits = fit_conditions(design, trial)
            for change, found in tables.items():
                model, rewired = fits[change]
                table = phoenix.diff_grn(model, fits["reference"][0])
                found.append(table.assign(trial=trial, rewired=table["gene"].isin(rewired)))
        for change, found in tables.items():
            yield from _error_rates(f"{name}, change: {change}", pd.concat(found))


def _error_rates(title: str, table: pd.DataFrame) -> Rows:
    called = table["fdr"] < 0.05
    if table["rewired"].any():
        found = (called & table["rewired"]).groupby(table["trial"]).sum() >= 2
        yield f"{title}: two of three regulators found", f"{found.sum()} of {TRIALS}", ">= 16"
        return
    tested = table.dropna(subset="p_value")
    quiet = ~called.groupby(table["trial"]).any()
    yield f"{title}: trials with a test", f"{tested['trial'].nunique()} of {TRIALS}", ""
    yield f"{title}: p < 0.05", f"{(tested['p_value'] < 0.05).mean():.1%}", "2% to 8%"
    yield f"{title}: trials without a call", f"{quiet.sum()} of {TRIALS}", ">= 17"


def main() -> None:
    parts = {part.__name__: part for part in (influence, knockouts, pathways, differential)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds sim350")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    logging.getLogger("phoenix_cli").setLevel(logging.ERROR)
    print("| Measure | Value | Target |\n|---|---|---|")
    for name in arguments.only:
        for row in parts[name](arguments.data):
            print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
