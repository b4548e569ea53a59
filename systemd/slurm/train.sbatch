#!/bin/sh
#SBATCH --job-name=train
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#
# Needs no root, and no change to the training script: it sees the mount at the dataset's own path. A node's eight ranks
# share one mount, and the nodes share what they fetch through the cluster directory, which must be private and on the
# shared filesystem. If the mount cannot be made, the job runs on the raw path.
set -eu

dataset=/data/imagenet
cluster=$HOME/.balefs-cluster
srun balefs run --fallback raw --cluster "$cluster" "$dataset" -- python train.py --data "$dataset"
