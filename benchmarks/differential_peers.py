"""PyDESeq2 and decoupler on a public data set. It runs in their environment, and prints a table.

python differential_peers.py deseq FOLDER TARGET REFERENCE
python differential_peers.py ulm FOLDER TARGET REFERENCE PRIOR
python differential_peers.py pipeline FOLDER TARGET REFERENCE PRIOR THREADS
"""

import sys
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

LEAST_MEAN_COUNT = 1


def read(folder: str, *conditions: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return samples x genes, and the sheet."""
    sheet = pd.read_csv(Path(folder) / "samples.tsv", sep="\t", index_col=0)
    sheet = sheet[sheet["condition"].isin(conditions)]
    counts = pd.read_csv(next(Path(folder).glob("expression.*")), sep="\t", index_col=0)
    counts = counts[sheet.index].groupby(level=0).sum()
    return counts[counts.mean(axis=1) >= LEAST_MEAN_COUNT].T, sheet


def deseq(folder: str, target: str, reference: str) -> pd.DataFrame:
    """The likelihood ratio of a mean for each condition and time, against one for each time.

    PyDESeq2 has only Wald tests of one contrast, so both models are fitted with its dispersions.
    """
    from pydeseq2.dds import DeseqDataSet
    from pydeseq2.utils import irls_solver, nb_nll

    counts, sheet = read(folder, target, reference)
    sheet["group"] = sheet["condition"] + sheet["time"].astype(str)
    data = DeseqDataSet(counts=counts, metadata=sheet, design="~group", quiet=True, n_cpus=1)
    data.fit_size_factors()
    data.fit_genewise_dispersions()
    data.fit_dispersion_trend()
    data.fit_dispersion_prior()
    data.fit_MAP_dispersions()
    factors = data.obs["size_factors"].to_numpy()
    designs = [pd.get_dummies(sheet[column]).to_numpy(float) for column in ("time", "group")]

    def ratio(gene: np.ndarray, dispersion: float) -> float:
        means = (irls_solver(gene, factors, design, dispersion)[1] for design in designs)
        reduced, full = (nb_nll(gene, mean, dispersion) for mean in means)
        return 2 * (reduced - full)

    ratios = list(map(ratio, counts.to_numpy().T, data.var["dispersions"]))
    p_values = stats.chi2.sf(np.nan_to_num(ratios), designs[1].shape[1] - designs[0].shape[1])
    rates = stats.false_discovery_control(p_values)
    return pd.DataFrame({"statistic": ratios, "fdr": rates}, counts.columns)


def ulm(folder: str, target: str, reference: str, prior: str) -> pd.DataFrame:
    """Regulators x times: decoupler's score of the mean log2 fold changes at each time."""
    import decoupler

    counts, sheet = read(folder, target, reference)
    counts = counts.loc[:, counts.mean() >= 10]
    logs = np.log2(counts + 1)
    logs = logs.sub((logs - logs.mean()).median(axis=1), axis=0)
    means = logs.groupby([sheet["condition"], sheet["time"]]).mean()
    changes = (means.loc[target] - means.loc[reference]).rename(index=str)
    return decoupler.mt.ulm(changes, pd.read_csv(prior, sep="\t"))[0].T


def pipeline(folder: str, target: str, reference: str, prior: str, threads: str) -> pd.DataFrame:
    """The usual analysis of paired end points: Wald statistics, and decoupler's score of those."""
    import decoupler
    from pydeseq2.dds import DeseqDataSet
    from pydeseq2.ds import DeseqStats

    counts, sheet = read(folder, target, reference)
    counts, options = counts.loc[:, counts.mean() >= 10], {"quiet": True, "n_cpus": int(threads)}
    data = DeseqDataSet(counts=counts, metadata=sheet, design="~donor + condition", **options)
    data.deseq2()
    tests = DeseqStats(data, contrast=["condition", target, reference], **options)
    tests.summary()
    statistics = tests.results_df[["stat"]].dropna().T
    return decoupler.mt.ulm(statistics, pd.read_csv(prior, sep="\t"))[0].T


if __name__ == "__main__":
    with redirect_stdout(sys.stderr):
        table = {"deseq": deseq, "ulm": ulm, "pipeline": pipeline}[sys.argv[1]](*sys.argv[2:])
    table.to_csv(sys.stdout, sep="\t")
