"""Genes by name, and the edges between them."""
