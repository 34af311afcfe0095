"""From a genome, its annotation and motifs to the probability that a gene has a site."""
