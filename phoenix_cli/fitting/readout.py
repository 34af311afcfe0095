"""What the model keeps so that it can read activities from the targets of new samples."""

from torch import Tensor

from phoenix_cli.constants import PRIOR_COUNT
from phoenix_cli.core.arrays import on_device
from phoenix_cli.core.sparse import Sparse
from phoenix_cli.core.terms.activity import saturated
from phoenix_cli.dynamics.profiles import ListedEffects, Readout
from phoenix_cli.fitting.once import Outcome


def readout_of(outcome: Outcome, activities: Tensor) -> Readout:
    """`activities` is regulators x samples, in the model's order."""
    field, states, unexplained = outcome.dynamics.field, outcome.states, outcome.unexplained
    activity, slopes = on_device(field.activity, states.device), field.edge_slopes
    assert activity is not None
    own, lag = saturated(states[activity.genes]), outcome.posed.problem.samples.lag
    hidden = activities - activity.mrna[:, None] * own - activity.lagged[:, None] * (own @ lag.T)
    by_gene = on_device(
        Sparse.of(slopes.columns, slopes.rows, slopes.values, len(states)), states.device
    )
    levels = states.mean(1) - (by_gene @ activities.mean(1, keepdim=True))[:, 0]
    pooled = PRIOR_COUNT / (PRIOR_COUNT + states.shape[1])
    return Readout(
        gene_levels=levels.cpu().numpy(),
        gene_variances=(unexplained.lerp(unexplained.median(), pooled) + 1e-8).cpu().numpy(),
        hidden_means=hidden.mean(1).cpu().numpy(),
        hidden_variances=(hidden.var(1, correction=0) + 1e-8).cpu().numpy(),
        regulons=_listed_effects(outcome, activities),
    )


def _listed_effects(outcome: Outcome, activities: Tensor) -> ListedEffects | None:
    """An unsigned regulon is left out: the sign of its mean effect is not known beforehand."""
    posed, regulons = outcome.posed, outcome.posed.problem.regulons
    regression, acting = regulons.regression, outcome.posterior.last.odds.listed.cpu().numpy()
    entries = regression.listing.tocoo()
    open_shares = ((1 - acting) * (1 - regression.unsigned))[entries.col]
    if not open_shares.any():
        return None
    genes, sources = posed.genes[regression.genes], posed.regulators[entries.col]
    slopes = Sparse.of(entries.row, sources, regulons.mu * entries.data * open_shares, len(genes))
    left = outcome.states[genes] - on_device(slopes, activities.device) @ activities.contiguous()
    variance = float(left.var(1, correction=0).mean()) + 1e-8
    return ListedEffects(genes, slopes, left.mean(1).cpu().numpy(), variance)
