"""What a report says of regulators: activities, differences, edges and knock-outs."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from phoenix_cli.analysis.activities import activity_table
from phoenix_cli.analysis.activity_changes import activity_changes, evident_pairs
from phoenix_cli.analysis.arm_comparison import ArmComparison
from phoenix_cli.analysis.fits import Origins
from phoenix_cli.analysis.manipulations import Manipulation
from phoenix_cli.analysis.network import default_top, edge_tables
from phoenix_cli.analysis.screen import clearly_moving, intervals, screen
from phoenix_cli.api.arms import arm_label, arm_labels, plain_arms
from phoenix_cli.api.metrics import scores_cells
from phoenix_cli.api.report.courses import ordered_arms
from phoenix_cli.api.report.samples import Samples
from phoenix_cli.api.scenario import read_times
from phoenix_cli.data.experiment import Perturbation
from phoenix_cli.design.arms import Arm
from phoenix_cli.dynamics.forecaster import Forecaster
from phoenix_cli.model import Model
from phoenix_cli.report.findings import Activities, Comparison, Courses, Knockouts

MOST_COMPARISONS = 60
MOST_KNOCKOUTS = 31  # with the unperturbed forecast, they fill a batch
GENES_PER_KNOCKOUT = 24
STARTS_PER_KNOCKOUT = 8


def edges(model: Model) -> pd.DataFrame:
    """Return what `extract-grn` writes by default, with positions for names."""
    table = pa.concat_tables(edge_tables(model, default_top(model))).to_pandas()
    return table.assign(**{end: _positions(model, table[end]) for end in ("source", "target")})


def leading_regulators(edges: pd.DataFrame) -> list[int]:
    """Return those with most targets. A screen of all would take longer than the fit."""
    return edges["source"].value_counts().index[:MOST_KNOCKOUTS].tolist()


def liveliest_arm(model: Model, courses: Courses) -> Arm:
    """Return the unperturbed arm in which expression changes most."""
    names = ordered_arms(model)

    def movement(arm: Arm) -> float:
        if names[arm] not in courses.tracks:
            return 0.0
        path = courses.fitted[:, courses.fit["track"] == courses.tracks.index(names[arm])]
        return float(np.square(path - path[:, :1]).sum(axis=0).max(initial=0))

    return max(plain_arms(model), key=movement)


def activities(model: Model) -> Activities | None:
    if model.profiles is None:
        return None
    tracks = list(ordered_arms(model).values())
    table = activity_table(model, arm_labels(model))
    groups = table[: len(table) // len(model.regulators)]
    values, errors = (table[name].to_numpy().reshape(-1, len(groups)) for name in ("activity", "se"))
    columns = {"track": pd.Index(tracks).get_indexer(groups["condition"]), "time": groups["time"]}
    unsigned = (table["sign_from"] == "none").to_numpy()[:: len(groups)]
    return Activities(tracks, pd.DataFrame(columns), model.regulators, values, errors, unsigned)


def comparisons(model: Model) -> list[Comparison]:
    """Set each arm against its control, or else against its own start."""
    labels, found = arm_labels(model), []
    changes = activity_changes(model, labels).rename(columns={"peak_time": "time"})
    changes["gene"] = _positions(model, changes["regulator"])
    for target, reference in evident_pairs(model)[:MOST_COMPARISONS]:
        genes = ArmComparison(model, target, reference).genes().rename(columns={"peak_time": "time"})
        genes["gene"] = _positions(model, genes["gene"])
        regulators = changes[changes["condition"] == labels[target]]
        comparison = Comparison(
            labels[target] if len(labels) > 1 or any(model.conditions) else "The course",
            None if reference is None else labels[reference],
            regulators[["gene", "change", "onset", "time", "fdr"]],
            genes[["gene", "change", "time", "fdr", "drivers"]],
        )
        found.append(comparison)
    return found


def knockouts(
    model: Model, fits: Sequence[Forecaster], arm: Arm, samples: Samples | None, hubs: list[int]
) -> Knockouts | None:
    """Knock out each of `hubs`, as `perturb` does by default."""
    origins = Origins([arm])
    if samples is not None and (scores_cells(model) or model.dynamics.starts is None):
        origins = samples.earliest(model, arm).at_most(STARTS_PER_KNOCKOUT)
    elif scores_cells(model) or model.dynamics.starts is None:
        return None
    times, rows = read_times(model, None), []
    wanted = [Manipulation((Perturbation(regulator, "ko"),)) for regulator in hubs]
    for block in screen(model, fits, origins, wanted, times) if wanted else ():
        bounded = intervals(block, model.margins)
        moving = clearly_moving(block, *bounded)[0]
        change, lower, upper = (model.scaling.spread * part[0] for part in bounded)
        change[block.own] = 0
        for column, number in enumerate(block.numbers):
            sizes, clear = np.abs(change[:, column]), moving[:, column]
            genes = np.lexsort((-sizes, ~clear))[: min(GENES_PER_KNOCKOUT, np.count_nonzero(sizes))]
            genes = genes[np.argsort(-sizes[genes], kind="stable")]
            parts = {"change": change, "lower": lower, "upper": upper}
            row = {"regulator": hubs[number], "clear": int(clear.sum()), "size": sizes @ sizes}
            row |= {name: part[genes, column].tolist() for name, part in parts.items()}
            rows += [row | {"genes": genes.tolist()}] * bool(len(genes))
    rows.sort(key=lambda row: (-row["clear"], -row["size"]))
    condition = arm_label(model, arm) if len(model.arms) > 1 else ""
    return Knockouts(condition, float(times[0]), len(hubs), rows) if rows else None


def _positions(model: Model, names: pd.Series) -> np.ndarray:
    return pd.Index(model.names).get_indexer(pd.Index(names))
