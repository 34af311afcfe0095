"""Fit single cells: metacells, the flow between them, the edges, and the field that joins them."""
