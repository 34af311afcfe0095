# A Snakemake profile. It needs snakemake-executor-plugin-slurm.
executor: slurm
jobs: 100
retries: 2 # a fit that reached its time limit resumes from its checkpoint
rerun-incomplete: true
latency-wait: 60
# default-resources:
#   slurm_partition: compute
#   slurm_account: my_lab
