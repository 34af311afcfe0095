"""Random fields, with the model's formula written plainly in NumPy."""

from dataclasses import dataclass

import numpy as np
from scipy.integrate import solve_ivp

from phoenix_cli.ode.dynamics import Dynamics
from phoenix_cli.ode.field import Field
from phoenix_cli.ode.terms import Activity, Direct, Hidden, Saturation
from phoenix_cli.ode.time_basis import TimeBasis
from phoenix_cli.tensors.sparse import Sparse

GENES, REGULATORS, PRODUCTS = 7, 3, 4
KNOTS = (0.0, 1.0, 3.0)


def sparse_of(dense):
    rows, columns = np.nonzero(dense)
    return Sparse.of(rows, columns, dense[rows, columns], len(dense))


def saturated(x):
    return (x - 0.5) / (1 + np.abs(x - 0.5))


@dataclass
class Plain:
    dynamics: Dynamics
    gains: np.ndarray
    powers: np.ndarray

    def production(self, y, activities):
        field = self.dynamics.field
        direct, hidden = field.direct, field.hidden
        bounded = activities.clip(direct.lowest, direct.highest) * direct.scale
        read = np.r_[activities, bounded, np.prod((1 + bounded) ** self.powers, axis=1)]
        sums, products = (
            hidden.sum_weight @ saturated(y),
            (1 + saturated(y)) ** hidden.product_weight,
        )
        total = field.baseline + self.gains @ read
        total = total + hidden.output_weight @ np.r_[sums, products.prod(1)]
        if (limits := field.saturation) is None:
            return total
        return limits.level + limits.height * np.tanh(limits.steepness * (total - limits.midpoint))

    def solve(self, start, times, knocked_out=None):
        """Return x, as times x genes."""
        field, activity = self.dynamics.field, self.dynamics.field.activity

        def features(time):
            return np.array([np.interp(time, KNOTS, hat) for hat in np.eye(len(KNOTS))[1:]])

        def derivative(time, states):
            y, lagging = states[:GENES], states[GENES:]
            own = saturated((y + field.responses @ features(time))[activity.genes])
            values = (
                activity.mrna * own + lagging + activity.level + activity.responses @ features(time)
            )
            if knocked_out is not None:
                values[knocked_out] = activity.floor[knocked_out]
            return np.r_[
                field.rate * (self.production(y, values) - y), activity.lagged * own - lagging
            ]

        first = np.r_[start, activity.lagged * saturated(start[activity.genes])]
        solved = solve_ivp(derivative, (0, times[-1]), first, t_eval=times, rtol=1e-8, atol=1e-10)
        return solved.y[:GENES].T + np.array([field.responses @ features(time) for time in times])


def random_field(seed=0, saturating=False):
    generator = np.random.default_rng(seed)

    def normal(size, *shape):
        return generator.normal(0, size, shape).astype(np.float32)

    gains = normal(0.3, GENES, 2 * REGULATORS + PRODUCTS)
    gains *= generator.random(gains.shape) < 0.4
    powers = generator.integers(3, size=(PRODUCTS, REGULATORS)).astype(np.float32)
    ones, features = np.ones(REGULATORS, np.float32), len(KNOTS) - 1
    activity = Activity(
        genes=np.arange(REGULATORS),
        mrna=0.7 * ones,
        lagged=0.3 * ones,
        level=normal(0.1, REGULATORS),
        responses=normal(0.2, REGULATORS, features),
        floor=-0.5 * ones,
        ceiling=0.5 * ones,
        remains=0.3 * ones,
    )
    field = Field(
        rate=np.exp(normal(1, GENES)),
        baseline=0.5 + normal(0.1, GENES),
        responses=normal(0.1, GENES, features),
        activity=activity,
        direct=Direct(sparse_of(gains), sparse_of(powers), -0.6 * ones, 0.6 * ones, 1.2 * ones),
        hidden=Hidden(normal(0.3, 2, GENES), normal(0.2, 2, GENES), normal(0.2, GENES, 4)),
        saturation=Saturation(*np.float32([[0.5], [0.6], [2], [0.5]]) + normal(0.1, 4, GENES))
        if saturating
        else None,
    )
    return Plain(Dynamics(field, TimeBasis(KNOTS)), gains, powers)
