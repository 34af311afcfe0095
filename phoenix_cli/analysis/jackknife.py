"""Test regulators for a change, against the variation between replicates."""

import numpy as np
import torch
from scipy.special import stdtr
from torch import Tensor

from phoenix_cli.analysis.strength import strengths
from phoenix_cli.model import Model


def compare_members(target: Model, reference: Model, sources: Tensor) -> np.ndarray:
    """Return each source's p-value, or NaN if no member gives it any effect."""
    means, variances, freedom = [], [], 0
    for model in (target, reference):
        fields = [member.field.to(sources.device) for member in model.members]
        values = torch.stack([strengths(field, sources) for field in fields]).cpu().double().numpy()
        means.append(values.mean(axis=0))
        variances.append(values.var(axis=0) * (len(values) - 1))
        freedom += len(values) - 1
    errors = np.sqrt(variances[0] + variances[1])
    statistics = np.abs(means[0] - means[1]) / np.where(errors > 0, errors, np.nan)
    return 2 * stdtr(freedom, -statistics)
