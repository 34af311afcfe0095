"""What every kind of fit records of its data set."""

import numpy as np

from phoenix_cli.data.dataset import Dataset
from phoenix_cli.design.arms import Grouping
from phoenix_cli.dynamics.dynamics import Dynamics
from phoenix_cli.model import LeftOut, Model, Settings
from phoenix_cli.scoring.ranking import ranked_edges, top_slice


def described(
    dataset: Dataset,
    settings: Settings,
    grouping: Grouping,
    dynamics: Dynamics,
    folds: int,
    leave_out: LeftOut,
) -> Model:
    span = grouping.times[np.isfinite(grouping.times)].max(initial=0) * dataset.scaling.time_unit
    return Model(
        genes=dataset.genes,
        unmeasured=dataset.unmeasured,
        regulators=dataset.regulators,
        conditions=tuple(condition.name for condition in dataset.experiment.conditions),
        arms=grouping.arms,
        dynamics=dynamics,
        evidence=None,
        scaling=dataset.scaling,
        time_span=float(f"{span:.5g}"),
        prior=dataset.prior,
        preparation=dataset.preparation,
        settings=settings,
        chosen={},
        folds=folds,
        members_leave_out=leave_out,
    )


def default_network(model: Model) -> np.ndarray:
    """Return the pairs that `extract-grn` lists by default."""
    if model.evidence is not None:
        return model.evidence.probable()
    pages = ranked_edges(model.scorer(), top_slice(len(model.genes), len(model.regulators)))
    return np.concatenate([page.pairs for page in pages])
