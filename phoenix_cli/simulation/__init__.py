"""Data whose true network is known: random starts, cultures, screens and branching cells."""
