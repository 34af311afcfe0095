"""The HTML report of a fit: one file, with its data, styles and scripts inside."""

import base64
import hashlib
from importlib import resources

import jinja2
from plotly.offline import get_plotlyjs

from phoenix_cli.model import Model
from phoenix_cli.p_values import FDR_LEVEL
from phoenix_cli.report import answers
from phoenix_cli.report.comparisons import TOLD
from phoenix_cli.report.designs import title_of
from phoenix_cli.report.figures import Labels
from phoenix_cli.report.gathering import Findings
from phoenix_cli.report.packing import packed
from phoenix_cli.report.payload import payload_of
from phoenix_cli.report.selection import NO_EDGES, PROBABLE
from phoenix_cli.version import __version__
from phoenix_cli.wording import count

SCRIPTS = (
    *("data", "address", "files", "tables", "figures", "charts", "profiles"),
    *("drivers", "comparison", "overviews", "sections", "search", "card", "print", "start"),
)
LARGEST_PAGE = 15_000_000  # bytes
SHARES_OF_ROOM = (1, 0.75, 0.5, 0.25, 0.1)  # tried in turn, until the page is small enough


def render_page(model: Model, findings: Findings) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("phoenix_cli.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
    )
    environment.filters.update(whole="{:,}".format, number=_number, counted=count)
    folder = resources.files("phoenix_cli.report") / "scripts"
    script = "\n".join((folder / f"{name}.js").read_text("utf-8") for name in SCRIPTS)
    plotly = get_plotlyjs()
    environment.globals.update(
        vars(findings),
        model=model,
        title=title_of(model, findings.comparisons),
        answers=answers.verdict_answers(model),
        replies=answers.verdict_replies(model),
        errors=answers.held_out_errors(model)[1],
        baseline=answers.reference_of(model),
        cell_errors=answers.scores_cells(model),
        labels=Labels.of(model),
        told=TOLD,
        fdr_level=FDR_LEVEL,
        probable=PROBABLE,
        no_edges=NO_EDGES,
        version=__version__,
        plotly=plotly,
        script=script,
        hashes=[_hash(plotly), _hash(script)],
    )
    for share in SHARES_OF_ROOM:
        payload = payload_of(model, findings, share)
        text = environment.get_template("report.html").render(page=payload, data=packed(payload))
        if len(text.encode()) < LARGEST_PAGE:
            break
    return text


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.3g}"


def _hash(script: str) -> str:
    """The page's policy lets only these scripts run, and allows no request."""
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
