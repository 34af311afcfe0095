"""The paper's simulations: rising noise and prior corruption, with and without the prior.

Run from the repository's root: python -m benchmarks.paper_experiments DATA_FOLDER
"""

import tempfile
from itertools import product
from pathlib import Path

import phoenix_cli
from benchmarks import tanh_ode
from benchmarks.accuracy import score
from benchmarks.commands import (
    command_line,
    fit,
    inputs_in,
    phoenix,
    print_header,
    print_row,
    use_threads,
)

NOISE_AND_CORRUPTION = [(0, 0), (0.1, 0.2)]
MEASURES = ("whole_mse", "auroc", "ap")


def compare(system: Path, folder: Path) -> list[str]:
    """Return one cell per method, and one for the prior alone."""
    inputs, model, results = inputs_in(folder), folder / "model.safetensors", []
    without_prior = {role: path for role, path in inputs.items() if role != "prior"}
    for kind, files in product(("full", "paper"), (inputs, without_prior)):
        fit(files, model, "--model", kind)
        results.append(score(phoenix_cli.load_model(model), system))
    values = [[result[measure].iloc[0] for measure in MEASURES] for result in results]
    plain = tanh_ode.fit_and_score(folder, system)
    values.append([plain[measure] for measure in MEASURES])
    prior = f"{results[0]['auroc']['prior']:.3f} / {results[0]['ap']['prior']:.2f}"
    return [*("{:.4f} / {:.3f} / {:.2f}".format(*each) for each in values), prior]


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--systems", nargs="+", default=["sim350"])
    arguments = parser.parse_args()
    use_threads(arguments.threads)
    print("Cells are whole MSE / AUROC / AP.")
    methods = ("full", "full, no prior", "paper", "paper, no prior", "tanh ODE", "Prior alone")
    print_header("System", "Noise", "Corrupted", *methods)
    for name, (noise, corruption) in product(arguments.systems, NOISE_AND_CORRUPTION):
        system = arguments.data / name
        with tempfile.TemporaryDirectory() as folder:
            network = ["--network", system / "truth.tsv", "--rules", system / "rules.tsv"]
            design = ["--trajectories", 150, "--noise", noise, "--prior-noise", corruption]
            phoenix("simulate", "-o", folder, *network, *design, "--seed", 1)
            print_row(f"`{name}`", noise, f"{corruption:.0%}", *compare(system, Path(folder)))


if __name__ == "__main__":
    main()
