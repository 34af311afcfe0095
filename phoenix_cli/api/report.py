"""Gather what the HTML report of a fit shows."""

import numpy as np
import pandas as pd
import pyarrow as pa
import torch

from phoenix_cli.analysis.examples import example_trajectories
from phoenix_cli.analysis.network import default_top, edge_tables
from phoenix_cli.analysis.strength import strengths
from phoenix_cli.api.gene_names import with_gene_names
from phoenix_cli.api.inputs import describe_dataset
from phoenix_cli.core.device import choose_device
from phoenix_cli.data.dataset import Dataset
from phoenix_cli.fitting.plain import plain_course
from phoenix_cli.model import Model
from phoenix_cli.report.page import Findings, render_page


@torch.inference_mode()
def build_report(model: Model, dataset: Dataset, device: str = "auto") -> str:
    """Return one HTML page, which opens offline, about a model and the data it was fitted on."""
    chosen = choose_device(device)
    strength = strengths(model.field.to(chosen), torch.tensor(model.regulators, device=chosen))
    regulators = pd.DataFrame(
        {
            "gene": np.array(model.genes, dtype=object)[model.regulators],
            "strength": strength.cpu().numpy() / model.scaling.time_unit,
        }
    ).sort_values("strength", ascending=False, kind="stable")
    edges = pa.concat_tables(edge_tables(model, default_top(model), chosen)).to_pandas()
    observed, forecast = example_trajectories(model, plain_course(dataset, dataset.genes), chosen)
    findings = Findings(
        design=describe_dataset(dataset),
        regulators=with_gene_names(regulators, model),
        edges=edges,
        observed=with_gene_names(observed, model),
        forecast=forecast,
    )
    return render_page(model, findings)
