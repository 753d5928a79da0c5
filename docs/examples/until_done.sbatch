#!/bin/bash
#SBATCH --requeue
#SBATCH --open-mode=append

# Runs chares on the whole allocation, and queues the job again until it is done:
#   sbatch --nodes=4 --exclusive --time=4:00:00 until_done.sbatch train spec.py

chares "$@"
status=$?
if [ $status -eq 75 ]; then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
