# A Snakemake profile. It needs snakemake-executor-plugin-slurm.
executor: slurm
jobs: 100
retries: 2 # a job that reached its time limit gets more, and a fit resumes from its checkpoint
rerun-incomplete: true
latency-wait: 60
# default-resources:
#   slurm_partition: compute
#   slurm_account: my_lab
