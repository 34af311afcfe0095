"""Does the verdict, and does each edge's probability, mean what it says?

Run from the repository's root: python -m benchmarks.verdict DATA_FOLDER [--only PART ...]
"""

import logging
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import torch

import phoenix_cli
from benchmarks import systems
from benchmarks.commands import command_line, print_header, print_row
from benchmarks.public import arguments_of
from phoenix_cli.simulation.cultures import laboratory, two_arms
from phoenix_cli.simulation.draws import PriorQuality
from phoenix_cli.simulation.organism import random_organism
from phoenix_cli.simulation.promoters import KINETICS

NULLS = {
    "noise": partial(systems.pure_noise, regulators=20),
    "smooth curves": partial(systems.smooth_curves, regulators=20),
    "shared programmes": partial(systems.smooth_curves, regulators=20, latent_factors=6),
    "samples shared by series": partial(systems.shared_samples, regulators=20),
    "samples shared by arms": partial(systems.shared_samples, regulators=20, across="arms"),
    "a screen of noise": partial(systems.screen, size=0, controls=3),
    "the same, unreplicated": partial(systems.screen, size=0, controls=1, replicates=1),
}
SIZES = (200, 400, 800)
FIRST_SEED = 100  # smaller ones were seen while the model was designed
NULL_TRIALS = 10
WRONG_SHARES = (0.1, 0.3, 0.5, 0.7, 0.9)


def edges_in(table: pd.DataFrame) -> pd.MultiIndex:
    return pd.MultiIndex.from_frame(table[["source", "target"]])


def nulls() -> None:
    keys = "regulation_supported", "beats_baselines", "perturbations_supported"
    print_header("Null data", "Runs", *(f"`{key}`" for key in keys), "Edges exported")
    for name, draw in NULLS.items():
        found = []
        for seed in range(FIRST_SEED, FIRST_SEED + NULL_TRIALS):
            data = draw(seed, genes=SIZES[seed % 2])
            model = phoenix_cli.fit(data.expression, data.prior, data.samples)
            answers = [bool(getattr(model.validation, key)) for key in keys]
            found.append((*answers, len(phoenix_cli.extract_grn(model))))
        print_row(name, len(found), *np.sum(found, axis=0))


def calibration_of(model: phoenix_cli.Model, truth: pd.DataFrame) -> dict[str, float]:
    edges, truth = phoenix_cli.extract_grn(model), truth[truth.source != truth.target]
    true, new = edges_in(edges).isin(edges_in(truth)), ~edges.in_prior.to_numpy(bool)
    return {
        "edges": len(edges),
        "new_edges": new.sum(),
        "supported": model.validation.regulation_supported,
        "gap": abs(np.nan_to_num(edges.probability.mean() - pd.Series(true).mean())),
        "probability": edges.probability.mean(),
        "true": pd.Series(true).mean(),
        "new_probability": edges.probability[new].mean(),
        "new_true": pd.Series(true[new]).mean(),
        "recall": true.sum() / len(truth),
    }


def print_calibration(name: str, runs: pd.DataFrame) -> None:
    def pooled(prefix: str) -> str:
        counts = runs[f"{prefix}edges"]
        said, true = (
            (runs[prefix + key] * counts).sum() / counts.sum() for key in ("probability", "true")
        )
        near = (runs[f"{prefix}probability"] - runs[f"{prefix}true"]).abs() <= 0.1
        return f"{said:.2f} / {true:.2f} ({near.sum()})"

    print_row(name, len(runs), runs.supported.sum(), pooled(""), pooled("new_"), runs.recall.mean())


def calibration_header() -> None:
    print_header(
        "Data", "Runs", "`regulation_supported`", "Mean probability / true (runs within 0.1)",
        "The same outside the prior", "True edges found",
    )  # fmt: skip


def designed(design, seed: int, wrong: float):
    if design == "random starts":
        return systems.sigmoid_series(seed, 15, 12, wrong=wrong)
    generator, kinetics = np.random.default_rng(seed), list(KINETICS)[seed // 2 % len(KINETICS)]
    organism = random_organism(generator, SIZES[1 + seed % 2], kinetics=kinetics)
    draw = {"two arms": two_arms, "doses and mutants": laboratory}[design]
    return draw(organism, generator, prior=PriorQuality(wrong=wrong))


def calibration() -> None:
    """Each data set is fitted with two seeds. An empty network claims nothing, and is left out."""
    print_header("Design", "Prior wrong", "Edges", "Probability", "True", "Found", "Two seeds")
    designs, runs = ("two arms", "two arms", "doses and mutants", "random starts"), []
    for seed, (design, wrong) in enumerate(product(designs, WRONG_SHARES), FIRST_SEED):
        data = designed(design, seed, wrong)
        inputs = [name for name in data.samples if name.startswith("dose")]
        models = [
            phoenix_cli.fit(data.expression, data.prior, data.samples, inputs=inputs, seed=each)
            for each in (0, 1)
        ]
        run = calibration_of(models[0], data.truth) | {"overlap": overlap_of(models)}
        shown = "edges", "probability", "true", "recall", "overlap"
        print_row(design, wrong, *(run[key] for key in shown))
        runs.append(run)
    listed = pd.DataFrame(runs).query("edges > 0")
    print_header("Runs with edges", "Within 0.1 (target 4 of 5)", "Overlap of 0.85", "Its median")
    print_row(
        len(listed), sum(listed.gap <= 0.1), sum(listed.overlap >= 0.85), listed.overlap.median()
    )


def overlap_of(models) -> float:
    first, second = (set(edges_in(phoenix_cli.extract_grn(model))) for model in models)
    return len(first & second) / len(first | second) if first | second else np.nan


def sweep() -> None:
    lengths, runs = (12, 40, 80), []
    print_header("Regulators", "Values", *(f"New-edge AP, {count} series" for count in lengths))
    for regulators, counts in product((5, 15, 30, 100), (False, True)):
        scores = []
        for series in lengths:
            data = systems.sigmoid_series(
                FIRST_SEED + regulators + counts, regulators, series, counts=counts
            )
            # Otherwise a regulator that the prior happens to lack could have no edge.
            candidates = sorted({*data.truth.source, *data.prior.source})
            model = phoenix_cli.fit(
                data.expression, data.prior, data.samples, regulators=candidates
            )
            table = phoenix_cli.evaluate_network(model, data.truth, all_pairs=True)
            scores.append(table.set_index("measure").network["new_edge_ap"])
            runs.append(calibration_of(model, data.truth))
        print_row(regulators, "counts" if counts else "noisy", *scores)
    calibration_header()
    print_calibration("random starts", pd.DataFrame(runs))


def real(data) -> None:
    calibration_header()
    truth = pd.read_csv(data / "bsubtilis" / "truth.tsv", sep="\t")
    model = phoenix_cli.fit(**arguments_of(data, "bsubtilis"))
    print_calibration("`bsubtilis`", pd.DataFrame([calibration_of(model, truth)]))


def seeds(data) -> None:
    print_header("Data", "Jaccard of two seeds' networks")
    for name in ("laboratory", "laboratory_small", "sim350", "yeast", "tcell"):
        models = (phoenix_cli.fit(**arguments_of(data, name), seed=seed) for seed in (0, 1))
        print_row(f"`{name}`", overlap_of(models))


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument(
        "--only", nargs="+", default=["nulls", "calibration", "sweep", "real", "seeds"]
    )
    asked = parser.parse_args()
    torch.set_num_threads(int(asked.threads))
    logging.disable(logging.WARNING)
    parts = {"nulls": nulls, "calibration": calibration, "sweep": sweep}
    parts |= {"real": partial(real, asked.data), "seeds": partial(seeds, asked.data)}
    for name in asked.only:
        parts[name]()


if __name__ == "__main__":
    main()
