"""Files to objects and back: tables, expression, networks, gene lists and models."""
