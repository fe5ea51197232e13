#!/bin/bash
#SBATCH --cpus-per-task=1
#SBATCH --signal=B:TERM@120
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --job-name=cd-job
#SBATCH --chdir=/scratch/crossdock/jobs/cd-job
#SBATCH --output=/scratch/crossdock/jobs/cd-job.%j.log
#SBATCH --open-mode=append
#SBATCH --no-requeue

export CROSSDOCK_URL=https://crossdock.example.org
export CROSSDOCK_TOKEN_FILE=/scratch/crossdock/jobs/cd-job/token
export CROSSDOCK_WORK=/scratch/crossdock/jobs/cd-job/work
export CROSSDOCK_CACHE=/scratch/crossdock/cache/research
export CROSSDOCK_PREAMBLE='#SBATCH --cpus-per-task=1
''#SBATCH --signal=B:TERM@120
''#SBATCH --nodes=1
''#SBATCH --ntasks=1
''#SBATCH --job-name=cd-job
''#SBATCH --chdir=/scratch/crossdock/jobs/cd-job
''#SBATCH --output=/scratch/crossdock/jobs/cd-job.%j.log
''#SBATCH --open-mode=append
''#SBATCH --no-requeue'
export CUDA_VISIBLE_DEVICES=''
export NVIDIA_VISIBLE_DEVICES=void
export CROSSDOCK_NODE="$SLURMD_NODENAME"

exec python3 -c 'bootstrap()'
