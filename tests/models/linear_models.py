"""Models whose effects are a given matrix, with targets in its rows."""

import numpy as np

from phoenix_cli.dataset.record import Preparation
from phoenix_cli.experiment.arms import Arm
from phoenix_cli.expression.transform import Scaling
from phoenix_cli.model import FoldModel, Model, Settings
from phoenix_cli.ode.dynamics import Dynamics
from phoenix_cli.ode.field import Field
from phoenix_cli.ode.terms import Hidden


def linear_dynamics(matrix):
    size, matrix = len(matrix), matrix.astype(np.float32)
    hidden = Hidden(np.eye(size, dtype="f"), 0 * matrix, np.hstack([matrix, 0 * matrix]))
    return Dynamics(Field(np.ones(size, "f"), np.zeros(size), np.zeros((size, 0)), hidden=hidden))


def linear_model(matrix, members=(), *, time_unit=1.0):
    """`members` are the matrices of an ensemble."""
    centres = np.full(len(matrix), 0.5)
    return Model(
        genes=tuple(f"g{index:03}" for index in range(len(matrix))),
        unmeasured=(),
        regulators=np.arange(len(matrix)),
        conditions=("",),
        arms=(Arm(0),),
        dynamics=linear_dynamics(matrix),
        evidence=None,
        scaling=Scaling(centres, 1.0, centres - 0.5, centres + 0.5, time_unit),
        time_span=5 * time_unit,
        prior=None,
        preparation=Preparation("trajectories"),
        settings=Settings(),
        chosen={},
        folds=len(members),
        members_leave_out="replicates",
        members=[
            FoldModel(number, linear_dynamics(each), np.empty(0, np.int64))
            for number, each in enumerate(members, 1)
        ],
    )


def random_matrix(generator, size, density=0.3):
    return 0.3 * generator.normal(size=(size, size)) * (generator.random((size, size)) < density)
