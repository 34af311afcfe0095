"""Print the seconds that a peer needs for a data set: peers.py TOOL EXPR SHEET PRIOR WORKERS

Run this with a Python that has inferelator 0.6.4 and arboreto 0.1.6. Both tools regress each target
on its own, so every worker does the regulators and some evenly spread genes, all at once, and the
rest is extrapolated. Start-up and reading the input are left out, which flatters the peer.
"""

import os
import sys
import tempfile
import time
from multiprocessing import Pool
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"

import pandas as pd
from arboreto.core import SGBM_KWARGS, infer_partial_network
from inferelator import MPControl, inferelator_workflow

OTHER_GENES = 50


def grnboost2(expression, samples, prior):
    names = sorted(set(prior.source) & set(expression.index))
    regulators = expression.loc[names].T.to_numpy()
    for target in expression.index:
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
    tool = {"grnboost2": grnboost2, "inferelator": inferelator}[sys.argv[1]]
    expression = pd.read_csv(sys.argv[2], sep="\t", index_col=0)
    samples = pd.read_csv(sys.argv[3], sep="\t")
    prior = pd.read_csv(sys.argv[4], sep="\t", names=["source", "target", "weight"])
    prior = prior[prior.target.isin(expression.index)]  # which drops a header too
    spread = expression.index[:: len(expression) // OTHER_GENES]
    timed = expression[expression.index.isin([*prior.source, *spread])]
    workers = int(sys.argv[5])
    with Pool(workers) as pool:
        started = time.perf_counter()
        pool.starmap(tool, [(timed, samples, prior)] * workers)
        print((time.perf_counter() - started) * len(expression) / (len(timed) * workers))


if __name__ == "__main__":
    main()
