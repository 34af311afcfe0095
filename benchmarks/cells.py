"""Score default fits of single cells: networks, velocities, hidden times and fates.

Run from the repository's root: python -m benchmarks.cells DATA_FOLDER [--only PART ...]
"""

import tempfile
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from scipy.stats import spearmanr
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import average_precision_score, roc_auc_score

import phoenix_cli as phoenix
from benchmarks import commands, systems
from benchmarks.commands import print_header, print_row
from phoenix_cli.api.inputs import load_dataset
from phoenix_cli.options.input_files import InputOptions
from phoenix_cli.simulation.branching import BranchingCells, sample_cells
from phoenix_cli.simulation.lineage import random_lineage

SYSTEMS = [{}, {}, {"kinetics": "logistic"}, {"growth": 0.1}, {"kinetics": "additive"}]
MOVING_DAYS = (2, 6)  # those of `fates`' true velocities; later, most cells are at rest
NULL_RUNS = 20
MEASURES = ("AP", "new-edge AP", "cosine, days 2 and 6", "all days", "hidden day", "fates r")


def table_in(folder: Path, name: str, **options) -> pd.DataFrame:
    return pd.read_csv(next(folder.glob(f"{name}.tsv*")), sep="\t", **options)


def cells_in(folder: Path) -> anndata.AnnData:
    values = table_in(folder, "expression", index_col=0).T.astype(np.float32)
    obs = table_in(folder, "samples", index_col=0).rename_axis(None)
    return anndata.AnnData(values.loc[obs.index], obs)


def simulated(seed: int, **options) -> BranchingCells:
    generator = np.random.default_rng(seed)
    return sample_cells(random_lineage(generator, **SYSTEMS[seed % 5]), generator, **options)


def large_cells(folder: Path, cells: int = 100_000, genes: int = 30_000) -> dict[str, Path]:
    """Write sparse branching cells and a prior. 2,000 genes vary, of which 125 regulate.

    To be quick, each cell draws its counts from one of a few thousand deeply sequenced ones.
    """
    generator, regulated = np.random.default_rng(0), min(genes, 2000)
    lineage = random_lineage(generator, regulated, regulated=regulated)
    made = sample_cells(lineage, generator, 3000, depth=30)
    means, blocks = made.expression.X.toarray() / 50, []
    origins = np.sort(np.arange(cells) % len(means))
    for rows in np.array_split(origins, -(-cells // 2000)):
        others = sparse.csr_matrix((len(rows), genes - regulated), dtype=np.float32)
        if genes > regulated:
            places = (generator.integers(side, size=500 * len(rows)) for side in others.shape)
            others += sparse.csr_matrix(
                (np.ones(500 * len(rows), np.float32), tuple(places)), others.shape
            )
        own = sparse.csr_matrix(generator.poisson(means[rows]).astype(np.float32))
        blocks.append(sparse.hstack([own, others], "csr"))
    obs = made.expression.obs.iloc[origins].set_axis([f"cell{n}" for n in range(cells)])
    names = [*made.expression.var_names, *(f"X{n}" for n in range(genes - regulated))]
    files = {"expression": folder / f"cells{cells}.h5ad", "prior": folder / f"prior{cells}.tsv"}
    data = anndata.AnnData(sparse.vstack(blocks, "csr"), obs, pd.DataFrame(index=names))
    data.write_h5ad(files["expression"])
    made.prior.to_csv(files["prior"], sep="\t", index=False)
    return files


def edge_scores(model: phoenix.Model, truth: pd.DataFrame, prior: pd.DataFrame | None = None):
    """Return the truth, the scores and whether the prior lists it, for each pair that counts."""
    sources = truth.source[truth.source.isin(model.genes)].unique()
    pairs = pd.MultiIndex.from_product([sources, model.genes])
    pairs = pairs[pairs.get_level_values(0) != pairs.get_level_values(1)]
    scores = phoenix.extract_grn(model, all_pairs=True).set_index(["source", "target"]).score

    def among(edges: pd.DataFrame) -> np.ndarray:
        return pairs.isin(list(zip(edges.source, edges.target, strict=True)))

    listed = np.zeros(len(pairs), bool) if prior is None else among(prior)
    return among(truth), scores.reindex(pairs, fill_value=0).to_numpy(), listed


def precisions(model: phoenix.Model, truth: pd.DataFrame, prior: pd.DataFrame) -> list[float]:
    real, scores, listed = edge_scores(model, truth, prior)
    return [average_precision_score(real[rows], scores[rows]) for rows in (slice(None), ~listed)]


def energy_distance(first: np.ndarray, second: np.ndarray) -> float:
    return 2 * cdist(first, second).mean() - pdist(first).mean() - pdist(second).mean()


def hidden_time(
    model, seen, hidden, column: str, counts: bool = True, **arm
) -> tuple[float, float]:
    """Return the energy distances to the hidden cells: of a forecast, and of their neighbours."""
    genes, time, times = list(model.genes), hidden.obs[column].iloc[0], seen.obs[column]
    before, after = times[times < time].max(), times[times > time].min()
    starts, generator = seen[times == before].copy(), np.random.default_rng(0)
    table = phoenix.predict(model, starts, [time - before], **arm)
    forecast = table.pivot(index="sample", columns="gene", values="value")[genes].to_numpy()
    known, wanted = (each[:, genes].to_df().to_numpy() for each in (seen, hidden))
    if counts:
        depth = np.median(known.sum(1))
        known, wanted, forecast = (
            np.log1p(depth * each / each.sum(1, keepdims=True).clip(min=1))
            for each in (known, wanted, generator.poisson(forecast))
        )
    place = PCA(20, random_state=0).fit(known).transform
    mixed = known[times.isin([before, after])]
    return tuple(energy_distance(place(each), place(wanted)) for each in (forecast, mixed))


def branching_scores(cells, prior, truth, hidden, velocity, changes) -> list[float]:
    model = phoenix.fit(cells, prior)
    found = phoenix.annotate(model, cells).to_df("phoenix_velocity").T.reindex_like(velocity)
    cosines = (found * velocity).sum() / np.sqrt((found**2).sum() * (velocity**2).sum())
    moving = cells.obs.day[velocity.columns].isin(MOVING_DAYS)
    shares = phoenix.perturb(model, initial=cells, groups="cell_type")
    predicted = shares.pivot(index="regulator", columns="group", values="change")
    forecast, mixed = hidden_time(model, cells, hidden, "day")
    return [
        *precisions(model, truth, prior),
        float(cosines[moving].mean()),
        float(cosines.mean()),
        forecast / mixed,
        np.corrcoef(predicted.reindex_like(changes).fillna(0).stack(), changes.stack())[0, 1],
    ]


def fates(data: Path) -> None:
    folder = data / "fates"
    print_header("Data", *MEASURES)
    print_row("target", ">= 0.70", ">= 0.30", ">= 0.55", "", "<= 0.6", ">= 0.70")
    cells, hidden = (anndata.read_h5ad(folder / f"{name}.h5ad") for name in ("cells", "test_cells"))
    edges = (table_in(folder, name) for name in ("prior", "truth"))
    tests = (table_in(folder, name, index_col=0) for name in ("test_velocity", "test_fates"))
    print_row("fates", *branching_scores(cells, *edges, hidden, *tests))


def own_systems(_: Path, first_seed: int = 0) -> None:
    print_header("System", *MEASURES, "AP from noisy velocities alone", "new-edge AP")
    rows = []
    for seed in range(first_seed, first_seed + len(SYSTEMS)):
        made, untimed = simulated(seed), simulated(seed, velocity_noise=1.0).expression
        tests = made.test_cells, made.test_velocity, made.test_fates
        del untimed.obs["day"]
        model = phoenix.fit(untimed, made.prior, velocity_layer="velocity")
        rows.append(
            branching_scores(made.expression, made.prior, made.truth, *tests)
            + precisions(model, made.truth, made.prior)
        )
        print_row(f"seed {seed}", *rows[-1])
    print_row("mean", *np.mean(rows, axis=0))


def mesc(data: Path) -> None:
    cells = cells_in(data / "mesc")
    real, scores, _ = edge_scores(phoenix.fit(cells), table_in(data / "mesc", "truth"))
    print_header("mesc", "Found", "Target")
    print_row("AUROC", roc_auc_score(real, scores), ">= 0.64")
    cells = cells[cells.X.sum(1) > 0]
    for time in (12, 36, 60):
        seen, hidden = (cells[(cells.obs.time == time) == each].copy() for each in (False, True))
        print_row(
            f"hidden {time} h, and its neighbours mixed",
            *hidden_time(phoenix.fit(seen), seen, hidden, "time"),
        )


def hipsc(data: Path) -> None:
    """With no control cells, a change is from the mean of the cells on the first day."""
    cells = cells_in(data / "hipsc")
    labels, times = cells.obs.perturbation, cells.obs.time
    real, scores, _ = edge_scores(phoenix.fit(cells), table_in(data / "hipsc", "truth"))
    print_header("hipsc", "Found", "Baseline")
    print_row("AUROC", roc_auc_score(real, scores), 0.5)
    for time in (3, 4):
        model, found = phoenix.fit(cells[times != time].copy()), []
        for label in labels.unique():
            own = (cells[(labels == label) & ((times == time) == each)] for each in (False, True))
            found.append(hidden_time(model, *own, "time", counts=False, condition=f"{label}:ko"))
        print_row(f"hidden day {time}, and its neighbours mixed", *np.mean(found, axis=0))
    values, last, found = cells.to_df(), times == times.max(), []
    for label in labels.unique():
        seen = cells[labels != label].copy()
        starts, span = seen[seen.obs.time == times.min()].copy(), times.max() - times.min()
        table = phoenix.predict(phoenix.fit(seen), starts, [span], knockout=[label])
        forecast, first = table.groupby("gene").value.mean(), starts.to_df().mean()
        measured, others = (
            values[last & ((labels == label) == each)].mean() for each in (True, False)
        )
        change = table.groupby("gene").change.mean()
        pairs = (
            (measured - first, forecast - first),
            (measured - first, others - first),
            (measured - others, change),
        )
        found.append([np.nan_to_num(a.drop(label).corr(b)) for a, b in pairs])
    model_r, others_r, own_r = np.mean(found, axis=0)
    print_row("hidden knock-out r, and the others' mean", model_r, others_r)
    print_row("the same, as its difference from the others", own_r, 0.0)


def gsd(data: Path) -> None:
    folder = data / "beeline_gsd"
    model = phoenix.fit(folder / "expression.tsv", None, folder / "samples.tsv")
    cells = cells_in(folder)[:, list(model.genes)]
    times = cells.obs.time
    ends = KMeans(2, n_init=5, random_state=0).fit(cells[times > times.median()].X.astype(float))
    table = phoenix.predict(model, cells[times < times.quantile(0.1)].to_df().T, [times.max()])
    forecast = table.pivot(index="sample", columns="gene", values="value").to_numpy(float)
    gaps = ends.transform(forecast) / pdist(ends.cluster_centers_)
    print_header("beeline_gsd", "Forecasts that end near it", "Late cells")
    for fate in range(2):
        print_row(f"fate {fate + 1}", np.mean(gaps[:, fate] < 0.35), np.mean(ends.labels_ == fate))


def breast(data: Path) -> None:
    sheet = table_in(data / "breast", "samples")
    roots = sheet[["sample"]].assign(stage=np.where(sheet.time.rank() <= 10, "first", "later"))
    options = InputOptions(order_from="stage=first")
    found = load_dataset(data / "breast" / "expression.tsv", None, roots, options).experiment
    given = sheet.set_index("sample").time[list(found.samples)]
    print_header("breast", "Found", "Target")
    print_row("Spearman of the order", spearmanr(found.times, given).statistic, ">= 0.8")


def null(_: Path) -> None:
    print_header("Cells with no regulation", f"regulation_supported, of {NULL_RUNS}", "Target")
    for name, latent_factors in {"own curves": None, "shared programmes": 8}.items():
        made = (
            systems.unregulated_cells(seed, 200, 16, 1800, latent_factors=latent_factors)
            for seed in range(NULL_RUNS)
        )
        claims = [phoenix.fit(each.expression, each.prior).regulation_supported for each in made]
        print_row(name, sum(claims), f"<= {NULL_RUNS // 20}")


def scale(_: Path) -> None:
    print_header("Cells x 30,000 genes", "fit, s", "GB", "annotate, s", "GB")
    with tempfile.TemporaryDirectory() as name:
        for cells in (10_000, 100_000):
            files, model = large_cells(Path(name), cells), Path(name) / "model.safetensors"
            fitted = commands.fit(files, model)
            output = Path(name) / "annotated.h5ad"
            annotated = commands.phoenix("annotate", model, files["expression"], "-o", output)
            print_row(f"{cells:,}", *fitted[:2], *annotated[:2])


if __name__ == "__main__":
    commands.run_parts(__doc__, fates, own_systems, mesc, hipsc, gsd, breast, null, scale)
