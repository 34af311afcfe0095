"""Print the seconds that a peer needs for a data set: peers.py TOOL EXPR SHEET PRIOR WORKERS

Run this with a Python that has inferelator 0.6.4 and arboreto 0.1.6. Both tools regress each target
on its own, so every worker does the regulators and some evenly spread genes, all at once, and the
rest is extrapolated. Start-up and reading the input are left out, which flatters the peer.
For `cells`, EXPR is an h5ad file and GRNBoost2 does only a few genes; SHEET is ignored.
"""

import os
import sys
import tempfile
import time
from multiprocessing import Pool
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"

import anndata
import pandas as pd
from arboreto.core import SGBM_KWARGS, infer_partial_network
from inferelator import MPControl, inferelator_workflow

OTHER_GENES, GENES_OF_CELLS = 50, 3


def grnboost2(expression, samples, prior, targets=None):
    names = sorted(set(prior.source) & set(expression.index))
    regulators = expression.loc[names].T.to_numpy()
    for target in expression.index if targets is None else targets:
        values = expression.loc[target].to_numpy()
        infer_partial_network("GBM", SGBM_KWARGS, regulators, names, target, values, seed=0)


def inferelator(expression, samples, prior):
    MPControl.set_multiprocess_engine("local")
    prior = prior[prior.target.isin(expression.index)]
    with tempfile.TemporaryDirectory() as folder:
        files = {
            "expression_matrix_file": expression.T,
            "meta_data_file": samples.rename(
                columns={"sample": "condName", "trajectory": "strain"}
            ).set_index("condName"),
            "priors_file": pd.crosstab(prior.target, prior.source),
        }
        for name, table in files.items():
            table.to_csv(Path(folder, f"{name}.tsv"), sep="\t")
        Path(folder, "regulators.tsv").write_text("\n".join(sorted(set(prior.source))))
        workflow = inferelator_workflow(regression="bbsr", workflow="tfa")
        workflow.set_file_paths(
            input_dir=folder,
            output_dir=folder,
            tf_names_file="regulators.tsv",
            gold_standard_file="priors_file.tsv",
            **{name: f"{name}.tsv" for name in files},
        )
        workflow.set_file_properties(
            expression_matrix_columns_are_genes=True, metadata_handler="nonbranching"
        )
        workflow.run()


def main():
    name, expression_file, sheet, prior_file, workers = sys.argv[1:]
    prior = pd.read_csv(prior_file, sep="\t", names=["source", "target"], usecols=[0, 1])
    if name == "cells":
        expression = anndata.read_h5ad(expression_file).to_df().T
        targets = expression.index[:: len(expression) // GENES_OF_CELLS][:GENES_OF_CELLS]
        needed = expression[expression.index.isin([*prior.source, *targets])]
        tool, arguments = grnboost2, (needed, None, prior, targets)
    else:
        expression = pd.read_csv(expression_file, sep="\t", index_col=0)
        prior = prior[prior.target.isin(expression.index)]  # which drops a header too
        spread = expression.index[:: len(expression) // OTHER_GENES]
        targets = expression[expression.index.isin([*prior.source, *spread])]
        tool = {"grnboost2": grnboost2, "inferelator": inferelator}[name]
        arguments = targets, pd.read_csv(sheet, sep="\t"), prior
    with Pool(int(workers)) as pool:
        started = time.perf_counter()
        pool.starmap(tool, [arguments] * int(workers))
        print((time.perf_counter() - started) * len(expression) / (len(targets) * int(workers)))


if __name__ == "__main__":
    main()
