# Settings for both workflows. Paths are relative to the folder that you run in.
expression: test_data/stimulus/counts.tsv
samples: test_data/stimulus/samples.tsv # null if the expression file holds the design
prior: test_data/stimulus/prior.tsv
gene_sets: test_data/stimulus/gene_sets.gmt
gene_map: null # a GTF or two columns, if the files name genes differently
fit_options: [--input, dose] # more words for `phoenix fit`, such as --regulators, factors.txt
outdir: results

# One model is fitted to all samples. These are the conditions to screen and to compare.
conditions: [control, stimulated]
reference: control # every other one is compared with it
members: 3 # jobs for the fit; at most the number of replicates or trajectories
shards: 2 # jobs for each screen in each condition

# For each job. `phoenix fit --dry-run` estimates the memory. A retry gets more time.
threads: 1
memory_mb: 4000
minutes: 60
