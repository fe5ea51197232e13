#!/bin/bash
#SBATCH --cpus-per-task=1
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
''#SBATCH --nodes=1
''#SBATCH --ntasks=1
''#SBATCH --job-name=cd-job
''#SBATCH --chdir=/scratch/crossdock/jobs/cd-job
''#SBATCH --output=/scratch/crossdock/jobs/cd-job.%j.log
''#SBATCH --open-mode=append
''#SBATCH --no-requeue'
export CROSSDOCK_NODE="$SLURMD_NODENAME"

exec /usr/bin/python3 -c 'bootstrap()'
