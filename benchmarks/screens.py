"""Score a real Perturb-seq screen, and time simulated ones.

Run from the repository's root: python -m benchmarks.screens DATA_FOLDER
"""

import tempfile
from pathlib import Path

import anndata
import numpy as np

import phoenix_cli as phoenix
from benchmarks import commands
from benchmarks.cells import table_in
from benchmarks.commands import print_header, print_row
from benchmarks.knockouts import changes_of

SEEN, UNSEEN = ["JAK2", "IFNGR1", "IFNGR2"], ["STAT1", "IRF1", "SMAD4"]
OTHER_UNSEEN = ["STAT2", "STAT3", "MYC", "SPI1", "JAK2", "NFKBIA"]


def squares(table) -> float:
    """Summed over knock-outs, each without its own gene."""
    return sum(float(np.square(table[n].drop(n, errors="ignore")).sum()) for n in table)


def perturbseq(data: Path) -> None:
    cells = anndata.read_h5ad(data / "perturbseq" / "cells.h5ad")
    true = table_in(data / "perturbseq", "test_knockouts", index_col=0)
    print_header("Left out", "Seed", "Seen, over no change", "Unseen, over the others' mean")
    for unseen, seed in [(UNSEEN, 0), (UNSEEN, 1), (UNSEEN, 2), (OTHER_UNSEEN, 0)]:
        kept = cells[~cells.obs.target.isin(unseen)].copy()
        model = phoenix.fit(kept, data / "human" / "collectri.tsv", seed=seed)
        seen = [name for name in SEEN if name not in unseen]
        known = [name for name in seen + unseen if name in model.regulator_names]
        errors = changes_of(model, known).reindex_like(true).fillna(0) - true
        others = true[unseen].sub(true.drop(columns=unseen).mean(axis=1), axis=0)
        print_row(
            ", ".join(unseen),
            seed,
            squares(errors[seen]) / squares(true[seen]),
            squares(errors[unseen]) / squares(others),
        )


def scale(_: Path) -> None:
    print_header("Cells, with 500 targets and 4,000 genes", "fit, s", "GB")
    design = "--design", "screen", "--mutants", 500, "--genes", 4000, "--regulators", 600
    with tempfile.TemporaryDirectory() as name:
        files = {"expression": Path(name, "cells.h5ad"), "prior": Path(name, "prior.tsv")}
        for cells in (20_000, 200_000):
            commands.phoenix("simulate", "-o", name, *design, "--cells", cells)
            print_row(f"{cells:,}", *commands.fit(files, Path(name, "model.safetensors"))[:2])


if __name__ == "__main__":
    commands.run_parts(__doc__, perturbseq, scale)
