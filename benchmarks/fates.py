"""Score fate screens of real cells, beside ranking the factors by their mRNA.

Run from the repository's root: python -m benchmarks.fates DATA_FOLDER
"""

from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from scipy.stats import spearmanr, ttest_ind

import phoenix_cli as phoenix
from benchmarks import commands
from benchmarks.cells import table_in
from benchmarks.commands import print_header, print_row
from phoenix_cli.api.inputs import load_dataset
from phoenix_cli.options.input_files import InputOptions

ROOT, ERYTHROID = "cell_type=Multipotent progenitors", "Erythrocyte"
SEEDS = 3


def screen_of(model, cells, **options) -> pd.DataFrame:
    return phoenix.perturb(model, initial=cells, groups="cell_type", **options)


def fate_rank(folder: Path, score) -> float:
    """`score` takes groups, and returns how much they need each regulator."""
    candidates, ranks = (folder / "regulators.txt").read_text().split(), []
    for name, groups in table_in(folder, "test_fate_regulators").itertuples(index=False):
        ranks.append(
            score(groups.split(",")).reindex(candidates).fillna(0).rank(ascending=False)[name]
        )
    return float(np.median(ranks))


def by_screen(table: pd.DataFrame):
    return lambda groups: -table[table.group.isin(groups)].groupby("regulator").change.sum()


def by_mrna(cells, counts: bool):
    values = cells.to_df()
    if counts:
        values = np.log1p(values.div(values.sum(axis=1) / values.sum(axis=1).median(), axis=0))

    def welch(groups):
        inside = cells.obs.cell_type.isin(groups)
        found = ttest_ind(values[inside], values[~inside], equal_var=False).statistic
        return pd.Series(found, values.columns)

    return welch


def erythroid_share(model, cells, **options) -> float:
    table = screen_of(model, cells, genes=["Gata1"], **options).set_index("group")
    return table.share[ERYTHROID] - table.change[ERYTHROID]


def ranks(data: Path) -> None:
    print_header(
        "Fate rank", *(f"seed {n}" for n in range(SEEDS)), "--regulators", "mRNA", "seeds' r"
    )
    for name, options in {"myeloid": {"order_from": ROOT}, "embryo": {}}.items():
        folder, prior = data / name, data / "human" / "collectri.tsv"
        cells = anndata.read_h5ad(folder / "cells.h5ad")
        settings = [{"seed": seed} for seed in range(SEEDS)]
        settings.append({"regulators": folder / "regulators.txt"})
        tables = [
            screen_of(phoenix.fit(cells, prior, **options, **each), cells) for each in settings
        ]
        scores = [*map(by_screen, tables), by_mrna(cells, counts=name == "myeloid")]
        agreement = tables[0].change.corr(tables[1].change)
        print_row(name, *(fate_rank(folder, each) for each in scores), agreement)


def shares(data: Path) -> None:
    cells = anndata.read_h5ad(data / "myeloid" / "cells.h5ad")
    found = load_dataset(cells, None, None, InputOptions(order_from=ROOT)).experiment
    order = pd.Series(found.times, found.samples)
    print_header("Erythroid share", "Counted", "Followed", "Spearman of annotate's pseudotime")
    for stretch in (1, 0.7):
        cells.obs["pseudotime"] = order * np.where(
            cells.obs.cell_type[order.index] == ERYTHROID, stretch, 1
        )
        model = phoenix.fit(cells, data / "human" / "collectri.tsv")
        times = phoenix.annotate(model, cells).obs[["pseudotime", "phoenix_pseudotime"]]
        print_row(
            f"its pseudotime times {stretch}",
            erythroid_share(model, cells),
            erythroid_share(model, cells, times=model.time_span),
            spearmanr(times).statistic,
        )


if __name__ == "__main__":
    commands.run_parts(__doc__, ranks, shares)
