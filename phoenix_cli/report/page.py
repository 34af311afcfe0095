"""The HTML report of a fit: one file, with its data, styles and scripts inside."""

import base64
import hashlib
from importlib import resources

import jinja2
from plotly.offline import get_plotlyjs

from phoenix_cli.model import Model
from phoenix_cli.p_values import FDR_LEVEL
from phoenix_cli.report import answers
from phoenix_cli.report.figures import Labels
from phoenix_cli.report.gathering import Findings
from phoenix_cli.report.payload import TOLD, payload_of, to_json
from phoenix_cli.report.selection import NO_EDGES, PROBABLE, clear
from phoenix_cli.version import __version__
from phoenix_cli.wording import count

SCRIPTS = ("data.js", "charts.js", "lookup.js", "sections.js")


def render_page(model: Model, findings: Findings) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("phoenix_cli.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
    )
    environment.filters.update(whole="{:,}".format, number=_number, counted=count, clear=clear)
    templates = resources.files("phoenix_cli.report") / "templates"
    scripts = [get_plotlyjs(), "\n".join((templates / name).read_text("utf-8") for name in SCRIPTS)]
    payload = payload_of(model, findings)
    environment.globals.update(
        vars(findings),
        model=model,
        names=model.names,
        answers=answers.verdict_answers(model),
        replies=answers.verdict_replies(model),
        errors=answers.held_out_errors(model)[1],
        baseline=answers.reference_of(model),
        cell_errors=answers.scores_cells(model),
        labels=Labels.of(model),
        page=payload,
        told=TOLD,
        fdr_level=FDR_LEVEL,
        probable=PROBABLE,
        no_edges=NO_EDGES,
        version=__version__,
    )
    return environment.get_template("report.html").render(
        data=to_json(payload), scripts=scripts, hashes=map(_hash, scripts)
    )


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.3g}"


def _hash(script: str) -> str:
    """The page's policy lets only these scripts run, and allows no request."""
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
