# As example.yaml, but `phoenix prior` first builds the prior.
expression: test_data/stimulus/counts.tsv
samples: test_data/stimulus/samples.tsv
gene_sets: test_data/stimulus/gene_sets.gmt
fit_options: [--input, dose]
outdir: results

genome: test_data/genome/genome.fa.gz # null to join only networks
annotation: test_data/genome/genes.gtf
motifs: [test_data/genome/motifs.jaspar] # files, folders, or such as jaspar:vertebrates
peaks: [test_data/genome/peaks.bed]
networks: [test_data/stimulus/prior.tsv]
prior_options: [] # more words for `phoenix prior`, such as --upstream, 2000

conditions: [control, stimulated]
reference: control
members: 3
shards: 2

threads: 1
memory_mb: 4000
minutes: 60
