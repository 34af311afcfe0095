"""Pool the dynamics, the regulons and the prior into one score per edge."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch.nn.functional import softplus

from phoenix_cli.core.field import Field
from phoenix_cli.data.genes.prior import Prior
from phoenix_cli.scoring.regulons import PairFeatures, Regulons, regulon_log_odds

BY_DYNAMICS, BY_REGULON, BY_PRIOR = 1, 2, 4
CHANCE_GAIN = 0.1  # fits that differ only by luck are this far apart on a few held-out samples
REGULON_SUPPORT = math.log(5)  # co-expression must multiply the odds by five


@dataclass(frozen=True)
class Evidence:
    """What a `full` fit learned about edges. The first three arrays are genes x candidates."""

    sources: np.ndarray  # int32
    dynamics: np.ndarray  # the edge's expected |t| statistic
    supported: np.ndarray  # bool: likely, and clear in the data themselves
    dynamics_weight: float  # 0..1, against the prior and its regulons
    regulons: Regulons | None


class Scorer:
    """Scores a few regulators' edges at a time, so that genes x genes is never held."""

    def __init__(self, field: Field, evidence: Evidence | None, prior: Prior | None) -> None:
        self.field, self.evidence = field, evidence
        self.genes = genes = len(field.rate)
        self.listed = sparse.csr_array((genes, genes), dtype=bool)
        if prior is not None:
            listed = np.ones(len(prior.sources), bool), (prior.sources, prior.targets)
            self.listed = sparse.csr_array(listed, shape=(genes, genes))
        if evidence is None:
            return
        count = evidence.sources.shape[1]
        layout = evidence.sources.ravel(), np.arange(0, (genes + 1) * count, count)
        self.floor = 0.01 / genes  # for pairs too weak to be among a gene's candidates
        above_floor = np.log1p(evidence.dynamics.ravel() / np.float32(self.floor))
        self.dynamics = sparse.csc_array((above_floor, *layout), shape=(genes, genes)).tocsr()
        self.supported = sparse.csc_array(
            (evidence.supported.ravel(), *layout), shape=(genes, genes)
        ).tocsr()
        if evidence.regulons is not None and prior is not None:
            self.features = PairFeatures(prior, evidence.regulons.coexpression)

    def block(self, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the scores, effects and support flags, each as sources x genes."""
        device = self.field.rate.device
        effects = self.field.effects(torch.tensor(sources, device=device)).cpu().numpy()
        support = self.listed[sources].toarray().view(np.uint8) * np.uint8(BY_PRIOR)
        evidence = self.evidence
        if evidence is None:
            return np.abs(effects), effects, support
        support |= self.supported[sources].toarray()
        log_odds = torch.from_numpy(self.dynamics[sources].toarray()).add_(math.log(self.floor))
        if evidence.regulons is not None:
            from_prior, from_regulon = regulon_log_odds(evidence.regulons, self.features, sources)
            support |= (from_regulon > REGULON_SUPPORT).numpy().view(np.uint8) * np.uint8(
                BY_REGULON
            )
            log_odds.lerp_(from_prior.add_(from_regulon), 1 - evidence.dynamics_weight)
        return softplus(log_odds).numpy(), effects, support
