"""Principal components."""

import math

import torch
from torch import Tensor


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
