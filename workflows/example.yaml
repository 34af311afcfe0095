# Settings for both workflows. Paths are relative to the folder that you run in.
expression: test_data/bulk/counts.tsv
samples: test_data/bulk/samples.tsv
prior: test_data/bulk/prior.tsv
gene_sets: test_data/bulk/gene_sets.gmt
gene_map: null # a GTF or two columns, if the files name genes differently
outdir: results

conditions: [control, treated]
reference: control # every other condition is compared with this one
members: 3 # jobs per condition; at most the number of replicates or trajectories
shards: 2 # influence jobs per condition
fit_options: [] # more words for `phoenix fit`, such as [--top-genes, 5000]

# For each job. `phoenix fit --dry-run` estimates the memory.
threads: 1
memory_mb: 4000
minutes: 60
