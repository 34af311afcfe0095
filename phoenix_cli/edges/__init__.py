"""Each edge's probability, and the ranking of all edges by it."""
