"""Heatmaps of regulators: their activities, and what their knock-outs do to groups of cells."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure

from phoenix_cli.report.figures import Labels
from phoenix_cli.report.plots import style
from phoenix_cli.report.selection import faintest, leading_rows, strongest_changes

HEATMAP_ROWS = 30
COLOURS = "RdBu_r"
MOST_CONDITIONS = 6  # with more conditions, the columns carry their names
TICKS = 72


def activity_figure(table: pd.DataFrame, labels: Labels) -> Figure:
    """Draw the regulators that vary most, by condition and time or by sample."""
    if table.empty:
        reason = "This model has no regulator with targets."
        return style.nothing("Regulator activities", reason, labels)
    timed = "time" in table and "sample" not in table
    columns = ["condition", "time"] if timed else ["sample"]
    if timed:
        table = table.assign(time=style.times_of(table), condition=table["condition"].astype(str))
    means = table.groupby(["regulator", *columns], sort=False, observed=True)
    wide = means["activity"].mean().unstack(columns, sort=False)
    errors = means["se"].mean().unstack(columns, sort=False).to_numpy() if "se" in table else None
    total, wide = len(wide), wide.iloc[leading_rows(wide.to_numpy(), errors, HEATMAP_ROWS)]
    wide = wide.sub(wide.mean(axis=1), axis=0)
    conditions = list(wide.columns.unique(0)) if timed else []
    parts = {"": wide}
    if 0 < len(conditions) <= MOST_CONDITIONS:
        parts = {name: pd.DataFrame(wide[name]).sort_index(axis=1) for name in conditions}
    upright = list(parts) == [""] and len(conditions) != 1
    figure = Figure((style.PAGE_WIDTH, 0.9 + 0.9 * upright + 0.14 * max(len(wide), 6)))
    widths = [part.shape[1] + 1 for part in parts.values()]
    grid = figure.subplots(1, len(parts), sharey=True, width_ratios=widths, squeeze=False)[0]
    scale = _scale(wide.to_numpy(), faintest(errors))
    for axes, (name, part), width in zip(grid, parts.items(), widths, strict=True):
        _cells(axes, part.to_numpy(), scale)
        room = width / sum(widths)
        axes.set_title(style.label(name, max(6, int(66 * room))), size=8)
        ticks = [_column_name(column, labels) for column in part.columns]
        step = -(-len(ticks) // max(1, int(room * (TICKS if upright else 22))))
        look = {"size": 5.5 if len(ticks) > 50 else 6.5, "rotation": 90 * upright}
        axes.set_xticks(range(0, len(ticks), step), ticks[::step], **look)
    names = dict(zip(table["regulator"], style.readable(table, "regulator"), strict=True))
    grid[0].set_yticks(range(len(wide)), [style.label(names[each]) for each in wide.index], size=7)
    if not upright:
        figure.supxlabel(labels.time, size=8)
    figure.colorbar(scale, ax=grid, shrink=0.6, label="Activity, less the regulator's mean")
    title = "The activities that vary most" if total > len(wide) else "Regulator activities"
    return style.titled(figure, title + style.leading(len(wide), total, "regulator"), labels)


def _column_name(column: object, labels: Labels) -> str:
    if isinstance(column, tuple):
        return f"{style.label(column[0], 22)}, {labels.at(column[1])}"
    if isinstance(column, float):
        return "steady" if np.isinf(column) else f"{column:.3g}"
    return style.label(column)


def groups_figure(table: pd.DataFrame, labels: Labels) -> Figure:
    """Draw how each perturbation changes the share of cells that end in each group."""
    unmeasured = ~table.get("measured", pd.Series(True, table.index)).astype(bool)
    marks = np.where(unmeasured, "* ", "")  # in front, where a long name is not cut
    named = table.assign(regulator=marks + style.readable(table, "regulator"))
    changes, before = strongest_changes(named, HEATMAP_ROWS)
    top = 100 * changes
    figure, axes = style.ranking(top.index, style.NARROW if top.shape[1] < 7 else style.PAGE_WIDTH)
    figure.set_figheight(figure.get_figheight() + 0.3)
    scale = _scale(top.to_numpy(), least=5.0)
    _cells(axes, top.to_numpy(), scale)
    ticks = [f"{style.label(group, 18)} ({before[group]:.0%})" for group in top.columns]
    axes.set_xticks(range(len(ticks)), ticks, rotation=30, ha="right", rotation_mode="anchor")
    starred = any(name.startswith("* ") for name in top.index)
    key = "\n* Not measured: rests on its targets alone" if starred else ""
    axes.set_xlabel(f"Group (its share without a perturbation){key}")
    for (row, column), value in np.ndenumerate(top.to_numpy()):
        if abs(value) >= 0.5:
            colour = "white" if abs(value) > 0.6 * scale.get_clim()[1] else "black"
            axes.text(column, row, f"{value:+.0f}", ha="center", va="center", size=7, color=colour)
    figure.colorbar(scale, ax=axes, shrink=0.7, label="Change in share (percentage points)")
    modes = list(table["mode"].unique()) if "mode" in table else []
    kind = style.MODE_NAMES.get(modes[0]) if len(modes) == 1 else None
    return style.titled(figure, f"Predicted fates after each {kind or 'perturbation'}", labels)


def _scale(values: np.ndarray, least: float) -> ScalarMappable:
    reach = max(float(np.quantile(np.abs(np.nan_to_num(values)), 0.99)), least, 1e-6)
    return ScalarMappable(CenteredNorm(halfrange=reach), COLOURS)


def _cells(axes: Axes, values: np.ndarray, scale: ScalarMappable) -> None:
    axes.imshow(scale.to_rgba(values), aspect="auto", interpolation="nearest")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
