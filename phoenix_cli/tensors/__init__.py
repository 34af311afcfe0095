"""Tensor code that knows nothing of genes: devices, sparse products, linear algebra and Adam."""
