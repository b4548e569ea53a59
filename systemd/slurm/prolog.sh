#!/bin/sh
# A Prolog that starts a node-wide mount for each configuration in /etc/balefs. The mounts stay between jobs, so their
# caches do too. It never fails, because Slurm would drain the node, and jobs still work on the raw path.
PATH=/usr/sbin:/usr/bin:/sbin:/bin

for configuration in /etc/balefs/*.toml; do
  [ -f "$configuration" ] || continue
  name=$(basename "$configuration" .toml)
  [ "$name" != defaults ] || continue # defaults.toml holds settings for every mount, and describes none
  timeout 60 systemctl start "balefs@$name" || logger -t balefs "job ${SLURM_JOB_ID:-} runs without the mount $name"
done
exit 0
