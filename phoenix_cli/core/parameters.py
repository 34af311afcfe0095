"""The trainable numbers behind a field, and how each term starts."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import softsign

from phoenix_cli.core.field import CENTRE, Direct, Field, Hidden

FASTEST_RATE = 8.0  # per typical interval: a faster gene has settled by the next sample anyway


@dataclass(frozen=True)
class Parameters:
    values: dict[str, Tensor]  # what training moves
    varies: Tensor  # per gene, 1 or 0: a gene that never changed keeps rate 0
    basis: Tensor | None = None  # the hidden units' inputs are mixtures of these rows
    sources: Tensor | None = None  # the direct edges, as in `Direct`
    offsets: Tensor | None = None
    fineness: float = 0.5  # solver steps per unit of time that the field has needed so far

    @property
    def has_hidden(self) -> bool:
        return "output" in self.values

    def field(self) -> Field:
        """Build the field. `level` is the production at the centre, whatever the other weights."""
        values = self.values
        log_rate = (values["common_rate"] + values["own_rate"]).clamp(max=math.log(FASTEST_RATE))
        baseline, hidden, direct = values["level"], None, None
        if self.has_hidden:
            sums, products, output = values["sums"], values["products"], values["output"]
            if self.basis is not None:
                sums, products = sums @ self.basis, products @ self.basis
            hidden = Hidden(sums, products, output)
            baseline = baseline - output[:, len(sums) :].sum(1)
        if self.sources is not None and self.offsets is not None:
            weights = torch.cat([values["edge_sums"][None], values["edge_products"]])
            direct = Direct(self.sources, self.offsets, weights, values["edge_gains"])
            baseline = baseline - direct.gains.sum(0) * (self.offsets.diff() > 0)
        return Field(log_rate.exp() * self.varies, baseline, hidden, direct)

    def with_values(self, **values: Tensor) -> "Parameters":
        return replace(self, values=self.values | values)

    def with_rates(self, rates: Tensor) -> "Parameters":
        log_rates = rates.clamp(min=1e-4).log()
        common = log_rates.quantile(0.5)
        return self.with_values(common_rate=common, own_rate=log_rates - common)


def unregulated(levels: Tensor, rates: Tensor, varies: Tensor) -> Parameters:
    """Each gene relaxes to its own level."""
    return Parameters({"level": levels}, varies.to(levels.dtype)).with_rates(rates)


def with_free_units(parameters: Parameters, units: int, generator: torch.Generator) -> Parameters:
    """Add the paper's hidden units, with small random weights on every gene."""
    level = parameters.values["level"]
    weights = (torch.randn(4 * units, len(level), generator=generator) * 0.1).to(level.device)
    sums, products = weights[: 2 * units].div(math.sqrt(len(level))).chunk(2)
    output = weights[2 * units :].T.contiguous() / math.sqrt(units)
    started = parameters.with_values(sums=sums, products=products, output=output)
    return started.with_rates(torch.ones_like(level))


def with_principal_units(
    parameters: Parameters, states: Tensor, units: int, generator: torch.Generator
) -> Parameters:
    """Add hidden units that read the data's principal components.

    A short series cannot teach a unit thousands of input weights, but it can teach it a mixture of
    a few components. Weak components are scaled down, so that using them costs more penalty.
    """
    activity = softsign(states - CENTRE)
    loadings, spreads = principal_components(activity, units)
    units = len(spreads)
    scales = 0.25 / (spreads * spreads[0]).sqrt()
    output = loadings.new_zeros(len(loadings), 2 * units)
    if parameters.sources is None:  # start from genes that follow the components
        output[:, :units] = 0.7 * loadings / scales
        parameters = parameters.with_rates(torch.ones_like(parameters.varies))
    mixtures = torch.randn(units, units, generator=generator).to(states.device)
    started = parameters.with_values(
        sums=torch.eye(units, device=states.device),
        products=mixtures * 0.5 / math.sqrt(units),
        output=output,
    )
    return replace(started, basis=(loadings * scales).T.contiguous())


def principal_components(centred: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """Return unit loadings (genes x components) and each component's standard deviation."""
    genes, samples = centred.shape
    gram = centred.T @ centred if samples < genes else centred @ centred.T
    variances, vectors = torch.linalg.eigh(gram.double())
    count = max(1, min(most, int((variances > 1e-5 * variances[-1]).sum())))
    norms = variances.flip(0)[:count].clamp(min=1e-12).sqrt().float()
    vectors = vectors.flip(1)[:, :count].float()
    loadings = centred @ vectors / norms if samples < genes else vectors
    # An eigenvector's sign is arbitrary, and would differ between devices.
    signs = torch.where(loadings.pow(3).sum(0) < 0, -1.0, 1.0)
    return loadings * signs, norms / math.sqrt(samples)


def with_edges(
    parameters: Parameters, sources: Tensor, targets: Tensor, slopes: Tensor
) -> Parameters:
    """Replace the direct edges by these, sorted by target and then by source.

    An edge that stays keeps its weights; a new one starts at about the given slope. A gene's two
    products start with opposite signs, which suits one to AND and the other to OR.
    """
    genes = len(parameters.varies)
    opposite = slopes.new_tensor([[1.0], [-1.0]])
    sums, products = 0.7 * slopes, opposite * (1.5 * slopes.clamp(-1, 1) + 0.2 * slopes.sign())
    gains = (0.1 * opposite).repeat(1, genes)
    earlier = parameters.field().direct
    if earlier is not None:
        keys, earlier_keys = targets * genes + sources, earlier.wiring.keys
        stays = torch.isin(keys, earlier_keys)
        places = torch.searchsorted(earlier_keys, keys[stays])
        shaped = torch.isin(torch.arange(genes, device=keys.device), targets[stays])
        gains = torch.where(shaped, earlier.gains, gains)
        sums = torch.where(shaped[targets], slopes, sums)
        products = torch.where(shaped[targets], 0.0, products)
        sums[stays], products[:, stays] = earlier.weights[0, places], earlier.weights[1:, places]
    offsets = torch.searchsorted(targets, torch.arange(genes + 1, device=targets.device))
    started = parameters.with_values(edge_sums=sums, edge_products=products, edge_gains=gains)
    return replace(started, sources=sources, offsets=offsets)
