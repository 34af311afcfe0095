"""The posterior of edges and activities, by Gibbs sampling on a linear model of the samples.

Values here are centred on each gene's mean, in units of the pooled standard deviation.
"""
