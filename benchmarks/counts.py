"""What counts of uneven depth cost in new edges: python -m benchmarks.counts"""

import numpy as np
import pandas as pd

import phoenix_cli

SIZES = [50, 60, 100, 100, 150]


def measure(genes, seed):
    data = phoenix_cli.simulate(
        genes=genes, trajectories=60, noise=0.05, prior_noise=0.4, seed=seed
    )
    generator = np.random.default_rng([seed, 1])
    logs = 4 * data.expression + generator.uniform(4, 8, (genes, 1))
    depths = generator.lognormal(0, 0.6, logs.shape[1])
    counts = pd.DataFrame(generator.poisson(2**logs * depths), logs.index, logs.columns)
    result = {"genes": genes}
    for name, table in (("logs", logs), ("counts", counts)):
        model = phoenix_cli.fit(table, data.prior, data.samples)
        scores = phoenix_cli.evaluate_network(model, data.truth, all_pairs=True)
        result[name] = scores.set_index("measure").loc["new_edge_ap", "network"]
    return result


if __name__ == "__main__":
    results = pd.DataFrame([measure(genes, seed) for seed, genes in enumerate(SIZES, start=20)])
    print(results.assign(ratio=results.counts / results.logs).round(3).to_string(index=False))
