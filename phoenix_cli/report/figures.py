"""Draw a command's result table. Importing this module loads no plotting library."""

from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import pandas as pd

FORMATS = (".png", ".svg", ".pdf")

Kind = Literal["forecast", "network", "influence", "pathways", "differential", "evaluation"]


def draw(kind: Kind, table: "pd.DataFrame", suffix: str) -> bytes:
    """Return the figure of this kind as the content of a file that ends in `suffix`."""
    from phoenix_cli.report import network, rankings, style, trajectories

    build = {
        "forecast": trajectories.forecast_figure,
        "network": network.network_figure,
        "influence": rankings.influence_figure,
        "pathways": rankings.pathways_figure,
        "differential": rankings.differential_figure,
        "evaluation": rankings.evaluation_figure,
    }[kind]
    return style.render(lambda: build(table), suffix.lower().lstrip("."))
