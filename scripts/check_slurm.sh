#!/bin/bash
# Run the Snakemake workflow through a one-node Slurm, and compare the results with a local run's.
# Run as root, with phoenix and snakemake (with snakemake-executor-plugin-slurm) on the PATH,
# and Debian's slurmctld, slurmd, slurm-client, munge and iproute2.
set -euo pipefail

# In namespaces of its own, nothing outside can reach the cluster, and it ends with this script.
if [ "${1:-}" != --inside ]; then
    exec unshare --net --uts --mount --pid --fork --kill-child --mount-proc "$0" --inside
fi
project=$(realpath "$(dirname "$0")/..")
scratch=$(mktemp -d)
trap 'echo "Failed. The logs are in $scratch." >&2' ERR
cd "$scratch"
ln -s "$project/test_data" .
hostname localhost
ip link set lo up
ip address add 127.0.0.2/8 dev lo # Slurm resolves no name on a host that has only 127.0.0.1

mkdir etc state spool
cat > etc/slurm.conf <<CONF
ClusterName=check
SlurmctldHost=localhost
SlurmUser=root
AuthInfo=socket=$scratch/munge.socket
StateSaveLocation=$scratch/state
SlurmdSpoolDir=$scratch/spool
SlurmctldPidFile=$scratch/slurmctld.pid
SlurmdPidFile=$scratch/slurmd.pid
SlurmctldLogFile=$scratch/slurmctld.log
SlurmdLogFile=$scratch/slurmd.log
JobCompType=jobcomp/filetxt
JobCompLoc=$scratch/jobs.log
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
NodeName=localhost CPUs=$(nproc) RealMemory=8000
PartitionName=main Nodes=ALL Default=YES
CONF
echo CgroupPlugin=cgroup/v1 > etc/cgroup.conf # unused, but the v2 plugin would look for systemd
mount --bind etc /etc/slurm # seen only here; Snakemake's jobs would not inherit SLURM_CONF
mungekey --create --keyfile munge.key
munged --force --key-file "$scratch/munge.key" --socket "$scratch/munge.socket" \
    --pid-file "$scratch/munge.pid" --log-file "$scratch/munge.log" --seed-file "$scratch/munge.seed"
slurmctld
slurmd
timeout 60 srun true

workflow=(snakemake --snakefile "$project/workflows/snakemake/Snakefile" --quiet rules
    --configfile "$project/workflows/example.yaml")
"${workflow[@]}" --cores 1 --config outdir=local
# Without an accounting database there are no accounts, and sacct does not work.
"${workflow[@]}" --profile "$project/workflows/snakemake/slurm" --config outdir=cluster \
    --slurm-no-account --slurm-status-command squeue \
    --slurm-init-seconds-before-status-checks 5 --seconds-between-status-checks 5
scontrol shutdown

diff --recursive --brief --exclude logs local cluster
echo "Slurm ran $(($(grep -c JobState=COMPLETED jobs.log) - 1)) jobs." \
    "Their $(find cluster -type f -not -name '*.log' | wc -l) files equal the local run's."
rm -rf "$scratch"
