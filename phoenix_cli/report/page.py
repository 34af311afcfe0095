"""The HTML report of a fit: one file, with its figures, styles and script inside."""

import base64
import hashlib
import platform
from collections.abc import Callable
from dataclasses import dataclass
from importlib import metadata, resources

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from phoenix_cli.model import Model
from phoenix_cli.report.network import REGULATORS, subnetwork_figure
from phoenix_cli.report.rankings import strength_figure
from phoenix_cli.report.style import render
from phoenix_cli.report.trajectories import examples_figure, training_figure
from phoenix_cli.version import __version__

LISTED_EDGES = 2_000


@dataclass(frozen=True)
class Findings:
    design: list[str]  # how the input was read, a line each
    regulators: pd.DataFrame  # gene, strength; strongest first
    edges: pd.DataFrame  # what `extract-grn` writes by default
    observed: pd.DataFrame  # gene, grade, series, time, value
    forecast: pd.DataFrame  # the same columns


def render_page(model: Model, findings: Findings) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("phoenix_cli.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["count_text"] = "{:,}".format
    environment.filters["number"] = "{:.3g}".format
    script = (
        resources.files("phoenix_cli.report").joinpath("templates/search.js").read_text("utf-8")
    )
    edges = findings.edges
    return environment.get_template("report.html").render(
        model=model,
        design=findings.design,
        figures=_figures(model, findings),
        edge_count=len(edges),
        new_edge_count=int((~edges["in_prior"]).sum()),
        support=pd.crosstab(edges["support"].fillna(""), edges["in_prior"]).to_dict("index"),
        supported=edges.loc[~edges["support"].isin(["prior", "none"]), "in_prior"]
        .value_counts()
        .to_dict(),
        edges=edges.head(LISTED_EDGES).to_dict("records"),
        has_stability="stability" in edges,
        version=__version__,
        versions={"Python": platform.python_version(), "PyTorch": metadata.version("torch")},
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _figures(model: Model, findings: Findings) -> dict[str, str]:
    """Return each figure as an image's address. Those with nothing to show are left out."""
    names = {gene: others[0] for gene, others in model.preparation.aliases.items() if others}
    edges = findings.edges
    strongest = findings.regulators[findings.regulators["gene"].isin(edges["source"])]
    builders: dict[str, Callable[[], Figure]] = {
        "examples": lambda: examples_figure(findings.observed, findings.forecast),
        "strengths": lambda: strength_figure(findings.regulators),
    }
    if model.curve:
        builders["training"] = lambda: training_figure(pd.DataFrame(model.curve))
    if len(strongest):
        regulators = list(strongest["gene"].head(REGULATORS))
        builders["network"] = lambda: subnetwork_figure(edges, regulators, names)
    return {
        name: "data:image/svg+xml;base64," + base64.b64encode(render(build, "svg")).decode()
        for name, build in builders.items()
    }
