"""Read activities in new samples: the posterior mean of a linear model, by conjugate gradients.

    x_g = level_g + sum_j slope_gj a_j + e_g,     a_j ~ N(its mRNA's part + mean_j, variance_j)

The slopes are those of the field's edges, and the mean effect of the listed edges beside them.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from phoenix_cli.constants import PROTEIN_RATE
from phoenix_cli.experiment.arms import Grouping
from phoenix_cli.ode.delays import block_order, culture_kernels, delay_filters
from phoenix_cli.ode.field import Field
from phoenix_cli.ode.terms import saturated
from phoenix_cli.profiles import Readout
from phoenix_cli.tensors.device import on_device
from phoenix_cli.tensors.sparse import Sparse

RATE_STEP = 2.5  # genes' rates are rounded to powers of this
STEPS = 25


class ActivityReader:
    def __init__(self, field: Field, readout: Readout, device: torch.device) -> None:
        assert field.activity is not None
        slopes = field.edge_slopes
        self.targets, targets = np.unique(slopes.columns, return_inverse=True)
        powers = np.round(np.log(field.rate[self.targets].clip(1e-2, 1e2)) / np.log(RATE_STEP))
        powers, kinds = np.unique(powers, return_inverse=True)
        self.rates, count = RATE_STEP**powers, len(field.activity.genes)
        # The activities as seen at each rate are stacked, so that one product serves all genes.
        seen = kinds[targets] * count + slopes.rows
        precise = slopes.values / readout.gene_variances[slopes.columns]
        self.forward = on_device(Sparse.of(targets, seen, slopes.values, len(self.targets)), device)
        self.backward = on_device(Sparse.of(seen, targets, precise, len(powers) * count), device)
        information = np.bincount(slopes.rows, precise * slopes.values, count).astype(float)
        self.listed_backward = None
        if (listed := readout.regulons) is not None:
            weak, precise = listed.slopes, listed.slopes.values / listed.variance
            transposed = Sparse.of(weak.columns, weak.rows, precise, count)
            self.listed_backward = on_device(transposed, device)
            information += np.bincount(weak.columns, precise * weak.values, count)
        information *= readout.hidden_variances
        self.preconditioner = on_device(1 / (1 + information), device)[:, None]
        # The responses are large and not needed, so something small takes their place.
        self.activity = on_device(replace(field.activity, responses=field.activity.level), device)
        self.readout = on_device(readout, device)

    def __call__(self, states: Tensor, grouping: Grouping | None = None) -> Tensor:
        """Return regulators x samples. Without a grouping, each sample is taken to be at rest.

        A missing value says nothing.
        """
        if grouping is None:
            return self._solve(states, None, None, None)
        result = states.new_empty(len(self.activity.genes), states.shape[1])
        for rows in block_order(grouping):
            block = grouping.take(rows)
            delays = delay_filters(block, np.append(self.rates, PROTEIN_RATE))[0]
            *filters, lag = states.new_tensor(delays)
            stacked = torch.stack(filters) if filters else None
            root = states.new_tensor(np.linalg.cholesky(np.mean(culture_kernels(block), 0)))
            result[:, rows] = self._solve(states[:, rows], stacked, lag, root)
        return result

    def _solve(
        self, states: Tensor, filters: Tensor | None, lag: Tensor | None, root: Tensor | None
    ) -> Tensor:
        """Over the samples, `filters` delay the genes, `lag` the proteins, and `root` is the square
        root of the activities' prior covariance. At rest, each is the identity.
        """
        activity, readout = self.activity, self.readout
        own = saturated(states[activity.genes]).nan_to_num_(0.0)
        lagged = own if lag is None else own @ lag.T
        mean = activity.mrna[:, None] * own + activity.lagged[:, None] * lagged
        mean += readout.hidden_means[:, None]
        listed, listed_backward = readout.regulons, self.listed_backward
        if not len(self.targets) and listed is None:
            return mean
        deviations = readout.hidden_variances[:, None] ** 0.5
        observed: Tensor = (states - readout.gene_levels[:, None])[self.targets]
        if listed is not None:
            observed = torch.cat([observed, states[listed.genes] - listed.levels[:, None]])
        missing, held = observed.isnan(), len(self.targets)

        def coloured(white: Tensor) -> Tensor:
            return deviations * (white if root is None else white @ root.T)

        def seen(activities: Tensor) -> Tensor:
            if filters is None:
                stacked = activities.repeat(len(self.rates), 1, 1)
            else:
                stacked = activities @ filters.mT
            by_edges = self.forward @ stacked.flatten(0, 1) if held else activities[:0]
            return by_edges if listed is None else torch.cat([by_edges, listed.slopes @ activities])

        def pulled(residuals: Tensor) -> Tensor:
            total, residuals = torch.zeros_like(mean), residuals.masked_fill_(missing, 0)
            if held:
                stacked = (self.backward @ residuals[:held]).unflatten(0, (len(self.rates), -1))
                total += (stacked if filters is None else stacked @ filters).sum(0)
            if listed_backward is not None:
                # What all listed genes share is no regulator's doing.
                present = (~missing[held:]).sum(0).clamp(min=1)
                centred = residuals[held:] - residuals[held:].sum(0) / present
                total += listed_backward @ centred.masked_fill_(missing[held:], 0)
            total *= deviations
            return total if root is None else total @ root

        # Samples at rest are separate problems, and each takes its own steps.
        axes = (0,) if root is None else (0, 1)
        residual = pulled(observed - seen(mean))
        white, direction = torch.zeros_like(residual), self.preconditioner * residual
        size = (residual * direction).sum(axes)
        for _ in range(STEPS):
            pushed = direction + pulled(seen(coloured(direction)))
            step = size / ((direction * pushed).sum(axes) + 1e-30)
            white, residual = white + step * direction, residual - step * pushed
            earlier, size = size, (self.preconditioner * residual.square()).sum(axes)
            direction = self.preconditioner * residual + size / (earlier + 1e-30) * direction
        return mean + coloured(white)
