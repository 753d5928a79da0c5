#!/bin/bash
#SBATCH --requeue
#SBATCH --no-kill
#SBATCH --open-mode=append

# Runs chares on the whole allocation, and queues the job again until it is done:
#   sbatch --nodes=4 --exclusive --time=4:00:00 until_done.sbatch train spec.py

scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
was_told_to_stop() {
  chares status --json "$scratch/run" | grep -q '"stop_requested": true'
}

chares --dir-link "$scratch/run" "$@"
status=$?
if [ $status -eq 75 ] && ! was_told_to_stop; then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
