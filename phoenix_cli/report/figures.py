"""Draw a command's result table. Importing this module loads no plotting library."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from phoenix_cli.wording import examples

if TYPE_CHECKING:
    import pandas as pd

    from phoenix_cli.model import Model

# The fitted scale, a change on it, and the scale of the user's own file.
_UNITS = {
    "counts": ("log2 normalised counts", "log2 fold change", "Counts"),
    "linear": ("log2 expression", "log2 fold change", "Expression, as in the input"),
    "log": ("Log expression", "Change in log expression", "Log expression"),
    "centred": ("Relative expression", "Change in relative expression", "Relative expression"),
    "unit": ("Scaled expression", "Change in scaled expression", "Scaled expression"),
    "ct": ("40 - Ct", "Change in 40 - Ct (cycles)", "Ct (cycles)"),
}
FIGURE_FORMATS = (".png", ".svg", ".pdf")

FigureKind = Literal[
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


@dataclass(frozen=True)
class Labels:
    """What a figure says beyond its table: the conditions, the units, and a failed verdict."""

    about: str = ""  # the conditions, such as "stimulated, dose = 10" or "mutant against wild type"
    caveat: str | None = None  # a failed verdict, drawn as a banner
    time_unit: str | None = None
    fitted: str = "Expression"
    change: str = "Change in expression"
    given: str = "Expression"
    logged: bool = False  # the given values were fitted as logs
    timed: bool = True  # False where only velocities order the cells

    @classmethod
    def of(cls, model: "Model", caveat: str | None = None, about: str = "") -> "Labels":
        """Without `about`, the figure names the conditions that were fitted."""
        preparation = model.preparation
        scale, names = preparation.transform.scale, sorted(filter(None, model.conditions))
        about = about or (f"Fitted on {examples(names, 6)}" if names else "")
        timed = bool(len(preparation.times))
        logged = scale in ("counts", "linear")
        return cls(about, caveat, preparation.time_unit, *_UNITS[scale], logged=logged, timed=timed)

    @property
    def time(self) -> str:
        if not self.timed:
            return "Time, inferred from the velocities"
        return f"Time ({self.time_unit or 'as in the input'})"

    def at(self, time: float) -> str:
        if time == float("inf"):
            return "steady state"
        return f"{time:.4g} {self.time_unit}" if self.time_unit else f"time {time:.4g}"


def draw(
    kind: FigureKind, table: "pd.DataFrame", suffix: str, labels: Labels | None = None
) -> bytes:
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
