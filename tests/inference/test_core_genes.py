import numpy as np
import pandas as pd

import phoenix_cli
from phoenix_cli.simulation.random_starts import build_system, run_random_starts


def test_genes_outside_the_warm_up_get_their_edges(monkeypatch):
    monkeypatch.setattr("phoenix_cli.inference.problem.SOME_GENES", 2)
    generator = np.random.default_rng(0)
    edges = pd.DataFrame({"source": "A", "target": list("BCDEFG"), "weight": [1, -1] * 3})
    data = run_random_starts(build_system(edges, generator), generator, 21, (0, 1, 2, 3), 0.02)
    model = phoenix_cli.fit(data.expression, edges, data.samples, members=2)
    assert set(phoenix_cli.extract_grn(model)["target"]) >= set("BCDEFG")
