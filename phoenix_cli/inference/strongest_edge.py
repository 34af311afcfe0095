"""A blocked Gibbs step: redraw each gene's strongest edge together with its residual variance.

A large response is either an edge's doing or a wide residual. Drawn one given the other, whichever
explained it first would keep it. Here the edge's weight is integrated out, and the pair is drawn
from a table of candidates x spreads, given the gene's other edges.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from phoenix_cli.constants import SIGN_LEAD, SPREAD_DEVIATION, SPREADS
from phoenix_cli.core.deterministic import drawn
from phoenix_cli.core.device import gene_blocks
from phoenix_cli.inference.noise import Basis
from phoenix_cli.inference.odds import IMPOSSIBLE, Odds
from phoenix_cli.inference.targets import Targets, rows_of


def redraw_strongest(
    targets: Targets, basis: Basis, stacked: Tensor, odds: Odds, generator: torch.Generator
) -> None:
    width, samples = targets.candidates.shape[1], targets.values.shape[1]
    sizes = stacked.square().mean(1)[targets.stacked_rows(targets.sources)]
    slot = (targets.weights.square() * sizes).argmax(1, keepdim=True)
    targets.weights.scatter_(1, slot, 0.0)
    targets.held.scatter_(1, slot, width)
    log_odds = odds.log_odds(targets.genes, targets.candidates, targets.confidences)
    log_odds = pad(log_odds, (0, 1)).scatter_(1, targets.held, IMPOSSIBLE)[:, :-1]
    residuals, spreads = targets.residuals(stacked), stacked.new_tensor(SPREADS)
    uniform = torch.rand(2, len(slot), 1, generator=generator).to(stacked.device)
    for rate, seen in enumerate(stacked.split(targets.regulators)):
        precisions = 1 / (1 + spreads[:, None] * basis.variances[rate])
        prior = (precisions.log().sum(1) - (spreads.log() / SPREAD_DEVIATION).square()) / 2
        norms = seen.square() @ precisions.T
        for genes in gene_blocks((targets.rates == rate).nonzero()[:, 0], width * samples):
            own, candidates = residuals[genes], targets.candidates[genes]
            noise, slab = (
                targets.variances[genes, None, None],
                targets.weight_variances[genes, None, None],
            )
            lead = 0 * slab if targets.signs is None else SIGN_LEAD * targets.signs[genes, :, None]
            # Genes x candidates x spreads, with the weight in the slab's standard deviations.
            matches = (
                (rows_of(seen, candidates) * own[:, None]) @ precisions.T * (slab.sqrt() / noise)
            )
            information = rows_of(norms, candidates).mul_(slab / noise).add_(1)
            squares = matches.add_(lead).square_().div_(information)
            moments = (squares + 1).div_(information.pow_(1.5)).div_(1 + lead.square())
            factors = squares.sub_(lead.square()).mul_(0.5).add_(moments.log_())
            logits = pad(factors.add_(log_odds[genes, :, None]), (0, 0, 0, 1))
            without = prior - own.square() @ precisions.T / (2 * noise[:, 0])
            spread = drawn((logits.logsumexp(1) + without).softmax(1), uniform[0, genes])
            logits = logits.gather(2, spread[:, None, None].expand(-1, width + 1, 1))[:, :, 0]
            targets.held[genes, slot[genes, 0]] = drawn(logits.softmax(1), uniform[1, genes])
            targets.spreads[genes], targets.precisions[genes] = spreads[spread], precisions[spread]
