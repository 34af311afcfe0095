"""The evidence for each edge, and the ranking of all edges by it."""
