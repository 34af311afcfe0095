"""Genes by name, and the prior network between them."""
