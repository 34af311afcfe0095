"""A small model written down by hand, and its equations solved by SciPy.

U, which is not measured, drives A and D. A represses B, B drives C, and nothing regulates E.
"""

import numpy as np
from scipy.integrate import solve_ivp

from phoenix_cli.dataset.record import Preparation
from phoenix_cli.experiment.arms import Arm
from phoenix_cli.expression.transform import Scaling, Transform
from phoenix_cli.genes.prior import Prior
from phoenix_cli.model import FoldModel, Model, Settings
from phoenix_cli.ode.dynamics import Dynamics
from phoenix_cli.ode.field import Field
from phoenix_cli.ode.terms import Activity, Direct
from phoenix_cli.ode.time_basis import DoseCurve, TimeBasis
from phoenix_cli.tensors.sparse import Sparse
from phoenix_cli.validation.intervals import uncalibrated

GENES, REGULATORS = ("A", "B", "C", "D", "E"), ("A", "B", "U")
WEIGHTS = np.array([[0, 0, 1.0], [-1.5, 0, 0], [0, 1.2, 0], [0, 0, -0.8], [0, 0, 0]])
RATES = np.array([1.0, 0.7, 2.0, 0.4, 1.0])
LIMITS = {"ko": -0.6, "oe": 0.7}
SPREAD, MEAN, HOURS = 4.0, 8.0, 2.0  # log2 counts are MEAN + SPREAD * (x - 0.5)


def _dynamics(weights):
    three, none = np.ones(3, np.float32), np.zeros(0, np.int64)
    activity = Activity(
        genes=np.array([0, 1, 0]),
        mrna=np.float32([1, 1, 0]),
        lagged=0 * three,
        level=0 * three,
        responses=np.float32([[0, 0], [0, 0], [0, 0.5]]),
        floor=LIMITS["ko"] * three,
        ceiling=LIMITS["oe"] * three,
        remains=three / 2,
    )
    gains = Sparse.of(*weights.nonzero(), weights[weights != 0], len(GENES))
    direct = Direct(gains, Sparse.of(none, none, none, 1), -three, three, three / 2)
    half, responses = np.full(5, 0.5, np.float32), np.zeros((5, 2), np.float32)
    field = Field(np.float32(RATES), half, responses, activity, direct)
    course = TimeBasis((0.0, 1.0), dose_curves=(DoseCurve(0, 0.0, 10.0, 2.0),))
    return Dynamics(field, course, starts=half[:, None], start_of_arm=(0, 0))


def cascade_model():
    means = np.full(5, MEAN, np.float32)
    return Model(
        genes=GENES,
        unmeasured=("U",),
        regulators=np.array([0, 1, 5]),
        conditions=("control", "treated"),
        arms=(Arm(0, (), ((0.0, (0.0,)),)), Arm(1, (), ((0.0, (10.0,)),))),
        dynamics=_dynamics(WEIGHTS),
        evidence=None,
        scaling=Scaling(means, SPREAD, means - 3, means + 3, HOURS),
        time_span=10.0,
        prior=Prior(np.array([0, 5]), np.array([1, 3]), np.float32([1, 1]), np.int8([-1, -1])),
        preparation=Preparation(
            "trajectories", transform=Transform("counts", 1.0), time_unit="h", inputs=["dose"]
        ),
        settings=Settings(),
        chosen={},
        folds=2,
        members_leave_out="replicates",
        members=[
            FoldModel(number, _dynamics(WEIGHTS * factor), np.zeros(0, np.int64))
            for number, factor in [(1, 0.98), (2, 1.02)]
        ],
        intervals=uncalibrated(np.full(5, 1e-5)),
    )


def solved(hours, dose=10.0, perturbed=None, start=None):
    """Return log2 counts, genes x times. `perturbed` gives regulators' modes by name."""

    def derivative(time, x):
        own = (x[:2] - 0.5) / (1 + np.abs(x[:2] - 0.5))
        activities = np.append(own, dose / (dose + 10) * min(time / HOURS, 1))
        for name, mode in (perturbed or {}).items():
            activities[REGULATORS.index(name)] = LIMITS[mode]
        return RATES / HOURS * (0.5 + WEIGHTS @ activities - x)

    first = np.full(5, 0.5) if start is None else (start - MEAN) / SPREAD + 0.5
    found = solve_ivp(derivative, (0, max(hours)), first, t_eval=hours, rtol=1e-8, atol=1e-10)
    return MEAN + SPREAD * (found.y - 0.5)


def true_changes(hours, perturbed, **options):
    return solved(hours, perturbed=perturbed, **options) - solved(hours, **options)
