"""Check `activity` and `diff-grn`: on simulated designs, on public data and beside other tools.

Run from the repository's root:
python -m benchmarks.differential DATA_FOLDER [--only PART ...] [--peers PYTHON]
PYTHON is an interpreter that has PyDESeq2 and decoupler.
"""

import io
import logging
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy import stats

import phoenix_cli as phoenix
from benchmarks.commands import command_line, print_header, print_row
from benchmarks.public import arguments_of, files_of
from benchmarks.systems import sigmoid_series
from phoenix_cli.api.diff_grn import TwoArms
from phoenix_cli.simulation.cultures import TIMES, Cultures, run_cultures
from phoenix_cli.simulation.organism import Regimen, random_organism
from phoenix_cli.simulation.response import respond

Rows = Iterator[tuple[str, object, str]]  # measure, value, target

LEVEL, TOP = 0.05, 500
STIMULATED = Regimen({"dose_a": 10})
ARMS = {"target": "treated", "reference": "control"}
GENE_TESTS = {"mcf10a": ("WT", "PTEN_KO"), "fission": ("wt", "mut")}
SWI4 = "YER111C"
# What textbooks say that activation does in T cells.
KNOWN = {
    "on": "MYC NFKB1 RELA REL JUN FOS NFATC1 EGR1 IRF4 BATF HIF1A STAT5A ATF4 SREBF1 E2F1 FOXM1",
    "off": "FOXO1 FOXO3 TCF7 LEF1 BACH2",
}
FIRST_SEED = 100  # smaller ones were seen while the tests were designed


def simulated(kind: str, seed: int) -> Cultures:
    """Two arms of 3 replicates and 800 genes, told apart by their names alone."""
    generator = np.random.default_rng(seed)
    organism, treated, control = random_organism(generator), STIMULATED, STIMULATED
    if kind == "stimulus":
        control = Regimen()
    elif kind == "constant":
        names = generator.choice(organism.regulators, 8, replace=False)
        treated, control = Regimen(folds=dict(zip(names, [2.0, 0.5] * 4, strict=True))), Regimen()
    elif (
        kind == "rewired"
    ):  # three large regulators that the stimulus moves lose half their targets
        moves = respond(organism, {"": STIMULATED}, TIMES).activity.abs().max(axis=1) > 1
        hubs = [name for name in organism.truth["source"].value_counts().index if moves[name]]
        treated = replace(STIMULATED, rewired=list(generator.choice(hubs[:6], 3, replace=False)))
        edges = organism.edges
        spare = edges["spare_target"].where(generator.random(len(edges)) < 0.5, edges["target"])
        organism = replace(organism, edges=edges.assign(spare_target=spare))
    return run_cultures(organism, {"treated": treated, "control": control}, generator)


def trials(kind: str, count: int) -> Iterator[tuple[Cultures, pd.DataFrame, pd.DataFrame]]:
    """Yield each experiment, its regulators with their true largest change, and its genes."""
    for seed in range(FIRST_SEED, FIRST_SEED + count):
        data = simulated(kind, seed)
        model = phoenix.fit(data.expression, data.prior, data.samples.filter(regex="^(?!dose)"))
        truth = respond(data.organism, data.arms, data.times).activity
        largest = (truth["treated"] - truth["control"]).abs().max(axis=1)
        table = phoenix.diff_grn(model, **ARMS).set_index("gene").reindex(largest.index)
        yield data, table.assign(truth=largest), phoenix.diff_genes(model, **ARMS)


def equal_arms(count: int) -> Rows:
    calls = [
        [(rates < LEVEL).any() for rates in (table["activity_fdr"], genes["fdr"], table["fdr"])]
        for _, table, genes in trials("equal", count)
    ]
    for name, found in zip(("regulators", "genes", "rewiring"), np.sum(calls, 0), strict=True):
        yield f"Equal arms: trials with a call, {name}", f"{found} of {count}", "<= 10%"


def power(kind: str, count: int) -> Rows:
    tables, drivers = [], []
    for data, table, genes in trials(kind, count):
        values, arm = data.test_activity, data.samples["condition"].to_numpy()
        cultures = [
            values.loc[:, arm == name].T.groupby(data.samples["trajectory"][arm == name].to_numpy())
            for name in ARMS.values()
        ]
        p_values = stats.ttest_ind(*(each.mean() for each in cultures)).pvalue
        oracle = pd.Series(stats.false_discovery_control(p_values), values.index)
        tables.append(table.assign(oracle=oracle))
        driven = genes[(genes["fdr"] < LEVEL) & (genes["drivers"] != "")]
        edges = set(zip(data.truth["source"], data.truth["target"], strict=True))
        pairs = zip(driven["drivers"].str.split(";"), driven["gene"], strict=True)
        drivers += [(names[0], gene) in edges for names, gene in pairs]
    table = pd.concat(tables)
    called, twofold = table["activity_fdr"] < LEVEL, table["truth"] > 0.999
    yield f"{kind}: twofold regulators found", _share(called[twofold]), ">= 70%"
    yield f"{kind}: calls whose true change is below 0.1", _share(table["truth"][called] < 0.1), ""
    if kind == "constant":
        yield (
            "constant: a t-test on the true activities",
            _share(table["oracle"][twofold] < LEVEL),
            "",
        )
    else:
        yield f"{kind}: first drivers that are true regulators", _share(drivers), ""
        yield f"{kind}: regulators called rewired", _share(table["fdr"] < LEVEL), "none is"


def rewiring(count: int) -> Rows:
    table = pd.concat(
        table.assign(rewired=table.index.isin(data.arms["treated"].rewired))
        for data, table, _ in trials("rewired", count)
    )
    called = table["fdr"] < LEVEL
    yield "Rewired regulators found", _share(called[table["rewired"]]), ""
    yield "Calls of rewiring that are right", _share(table["rewired"][called]), ""


def two_models(count: int) -> Rows:
    """Twelve series from random starts on each side, fitted apart."""
    tables = []
    for seed in range(FIRST_SEED, FIRST_SEED + count):
        sides = {
            name: sigmoid_series(seed, 15, 12, 100, steepness=0.4, tripled=tripled)
            for name, tripled in (("treated", 3), ("control", 0))
        }
        expression = pd.concat([x.expression.add_prefix(n) for n, x in sides.items()], axis=1)
        samples = pd.concat(
            x.samples.assign(
                sample=n + x.samples["sample"], trajectory=n + x.samples.trajectory, condition=n
            )
            for n, x in sides.items()
        )
        data = sides["control"]
        models = (phoenix.fit(expression, data.prior, samples, condition=name) for name in sides)
        table = phoenix.diff_grn(*models)
        tables.append(table.assign(tripled=table["gene"].isin(data.truth.source.unique()[:3])))
    table = pd.concat(tables)
    called, tripled = table["fdr"] < LEVEL, table["tripled"]
    yield "Two models: tripled regulators found", _share(called[tripled]), "all"
    yield "Two models: other regulators called", _share(called[~tripled]), ""
    yield "Two models: their log2 fold change", table["log2_fold_change"][tripled].median(), "1.58"


def equal_models(count: int) -> Rows:
    calls = 0
    for seed in range(FIRST_SEED, FIRST_SEED + count):
        data = simulated("equal", seed)
        inputs = data.expression, data.prior, data.samples.filter(regex="^(?!dose)")
        table = phoenix.diff_grn(*(phoenix.fit(*inputs, condition=name) for name in ARMS.values()))
        calls += (table["fdr"] < LEVEL).any()
    yield "Two models of equal arms: trials with a call", f"{calls} of {count}", "<= 10%"


@cache
def fitted(data: Path, name: str) -> phoenix.Model:
    return phoenix.fit(**arguments_of(data, name))


def activities(data: Path) -> Rows:
    for name, target in (("laboratory", ">= 0.85"), ("laboratory_small", ">= 0.75")):
        files = files_of(data, name)
        truth = pd.read_csv(data / name / "test_activity.tsv", sep="\t", index_col=0).clip(-3, 3)
        for how, sheet in (("with", files["samples"]), ("without", None)):
            table = phoenix.activity(fitted(data, name), files["expression"], sheet)
            found = table.pivot(index="regulator", columns="sample", values="activity")
            r = truth.corrwith(found, axis=1).reindex(truth.index).fillna(0)
            value = f"{r.mean():.3f}, {(r < 0).sum()} of {len(r)} upside down"
            yield f"{name}: activity r, {how} the sheet", value, target


def two_seeds(data: Path) -> Rows:
    for name, (one, other) in {
        "bcell": ("treated", "untreated"),
        "laboratory_small": ("A10", "control"),
    }.items():
        first, *others = (
            phoenix.fit(**arguments_of(data, name), condition=condition, seed=seed)
            for condition, seed in ((one, 0), (one, 1), (other, 0))
        )
        for what, model in zip(("seeds", "conditions"), others, strict=True):
            table = phoenix.diff_grn(first, model)
            size, calls = table["log2_fold_change"].abs().mean(), (table["fdr"] < LEVEL).sum()
            yield (
                f"{name}, two {what}: mean size of log2_fold_change",
                f"{size:.2f}, {calls} calls",
                "",
            )


def cycle(data: Path) -> Rows:
    """Fit a damped sine on a level, over a grid of periods and rates of damping."""
    table = phoenix.activity(fitted(data, "yeast")).query("regulator == @SWI4")
    times, values = table["time"].to_numpy(), table["activity"].to_numpy(float)

    def explained(period: float, damping: float) -> float:
        wave = np.exp((2j * np.pi / period - damping) * times)
        design = np.column_stack([np.ones(len(times)), wave.real, wave.imag])
        return 1 - np.linalg.lstsq(design, values)[1][0] / len(values) / values.var()

    grid = ((period, damping) for period in range(20, 200) for damping in np.linspace(0, 0.03, 7))
    period, damping = max(grid, key=lambda pair: explained(*pair))
    value = f"{period} min, R2 {explained(period, damping):.2f}"
    yield "yeast: SWI4's period, as a damped sine", value, "a cell cycle, about 60 min"


def gene_tests(data: Path, python: str) -> Rows:
    for name, (reference, *targets) in GENE_TESTS.items():
        for target in targets:
            ours = phoenix.diff_genes(fitted(data, name), target, reference).set_index("gene")
            theirs = _peer(python, "deseq", data / name, target, reference)
            theirs = theirs[theirs.index.isin(ours.index)].sort_values("statistic", ascending=False)
            overlap = len(ours.index[:TOP].intersection(theirs.index[:TOP]))
            yield f"{name}, {target}: top {TOP} shared with PyDESeq2", overlap, ""
            calls = [set(table.index[table["fdr"] < LEVEL]) for table in (ours, theirs)]
            counts = len(calls[0]), len(calls[1]), len(calls[0] & calls[1])
            yield f"{name}, {target}: calls, PyDESeq2's, both", str(counts)[1:-1], ""
            confirmed = np.mean([gene in calls[1] for gene in ours.index[:TOP]])
            yield f"{name}, {target}: our top {TOP} that PyDESeq2 calls", f"{confirmed:.0%}", ""


def t_cells(data: Path, python: str) -> Rows:
    model = fitted(data, "tcell")
    ours = TwoArms(model, "activated", "control").arms.drivers().query("called")
    ours = ours.assign(
        regulator=ours["gene"], direction=np.where(ours["activity_change"] > 0, "on", "off")
    )
    scores = _peer(
        python, "ulm", data / "tcell", "activated", "control", files_of(data, "tcell")["prior"]
    )
    peak = scores.to_numpy()[np.arange(len(scores)), scores.abs().to_numpy().argmax(1)]
    theirs = (
        pd.DataFrame(
            {
                "regulator": scores.index,
                "direction": np.where(peak > 0, "on", "off"),
                "onset": scores.div(peak, axis=0).ge(0.5).idxmax(axis=1).astype(float).to_numpy(),
                "size": np.abs(peak),
            }
        )
        .query("size > 2.5")
        .sort_values("size", ascending=False)
    )
    for tool, table in (("phoenix", ours), ("decoupler", theirs)):
        for direction, known in KNOWN.items():
            found = table[table["direction"] == direction]
            listed = ", ".join(f"{r.regulator} {r.onset:g}" for r in found.head(12).itertuples())
            yield f"tcell, {tool}: switched {direction}, with the hour", listed, ""
            missed = sorted(set(known.split()) - set(found["regulator"]))
            reverse = sorted(set(missed) & set(table["regulator"]))
            yield (
                f"tcell, {tool}: known to go {direction}; missed; reversed",
                f"{len(known.split())}; {' '.join(missed)}; {' '.join(reverse)}",
                "",
            )


def _peer(python: str, *arguments: object) -> pd.DataFrame:
    command = [python, Path(__file__).with_name("differential_peers.py"), *arguments]
    done = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, text=True, check=True)
    return pd.read_csv(io.StringIO(done.stdout), sep="\t", index_col=0)


def _share(flags: "pd.Series | list[bool]") -> str:
    return f"{sum(flags)} of {len(flags)} ({sum(flags) / max(len(flags), 1):.0%})"


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--only", nargs="+", metavar="PART")
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--peers", default=sys.executable, metavar="PYTHON")
    options = parser.parse_args()
    parts = {
        "equal": equal_arms(options.trials),
        "stimulus": power("stimulus", options.trials),
        "constant": power("constant", options.trials),
        "rewiring": rewiring(options.trials),
        "models": two_models(options.trials // 4),
        "equal_models": equal_models(options.trials // 2),
        "activities": activities(options.data),
        "seeds": two_seeds(options.data),
        "cycle": cycle(options.data),
        "genes": gene_tests(options.data, options.peers),
        "tcell": t_cells(options.data, options.peers),
    }
    if set(options.only or ()) - parts.keys():
        parser.error(f"the parts are {', '.join(parts)}")
    torch.set_num_threads(int(options.threads))
    logging.disable(logging.WARNING)
    print_header("Measure", "Value", "Target")
    for part in options.only or parts:
        for row in parts[part]:
            print_row(*row)


if __name__ == "__main__":
    main()
