"""Draw a command's result table. Importing this module loads no plotting library."""

from typing import TYPE_CHECKING, Literal

from phoenix_cli.report.labels import Labels

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["FORMATS", "Kind", "Labels", "draw"]

FORMATS = (".png", ".svg", ".pdf")

Kind = Literal[
    "activity",
    "forecast",
    "changes",
    "toward",
    "groups",
    "influence",
    "pathways",
    "differential",
    "network",
    "evaluation",
    "flow",
    "shift",
]


def draw(kind: Kind, table: "pd.DataFrame", suffix: str, labels: Labels | None = None) -> bytes:
    """Return the figure of this kind as the content of a file that ends in `suffix`."""
    from phoenix_cli.report.plots import embedding, heatmaps, network, rankings, style, trajectories

    build = {
        "activity": heatmaps.activity_figure,
        "forecast": trajectories.forecast_figure,
        "changes": rankings.changes_figure,
        "toward": rankings.toward_figure,
        "groups": heatmaps.groups_figure,
        "influence": rankings.influence_figure,
        "pathways": rankings.pathways_figure,
        "differential": rankings.differential_figure,
        "network": network.network_figure,
        "evaluation": rankings.evaluation_figure,
        "flow": embedding.flow_figure,
        "shift": embedding.shift_figure,
    }[kind]
    return style.render(build, table, labels or Labels(), suffix.lower().lstrip("."))
