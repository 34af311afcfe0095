"""Data whose true network is known: series from random starts, cultures, and branching cells."""
