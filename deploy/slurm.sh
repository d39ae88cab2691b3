#!/bin/bash
#SBATCH --nodes=4 --ntasks-per-node=1 --exclusive --mem=0
# A study on several Slurm nodes. Read docs/how-to/cluster.md first, and submit it from the top of the checkout,
# with the arguments of `sweep run`:
#   sbatch deploy/slurm.sh nydick --out results/nydick
# Slurm ends Ray's steps when this script ends, so nothing here stops a process by its name.
set -e
if (($# == 0)); then
  echo "usage: sbatch deploy/slurm.sh STUDY [OPTION]..." >&2
  exit 2
fi
. .venv/bin/activate
nodes=$SLURM_JOB_NUM_NODES
((nodes > 1)) || exec sweep run "$@"

# This machine's address on the way to another. Its own name will not do, as that may mean 127.0.1.1.
address_towards() {
  python -c 'import socket, sys
route = socket.socket(type=socket.SOCK_DGRAM)
route.connect((sys.argv[1], 6379))  # sends nothing
print(route.getsockname()[0])' "$1"
}
start_ray() {
  exec ray start --block --num-cpus="$SLURM_CPUS_ON_NODE" --log-style=record "$@"
}
export -f address_towards start_ray

listens() { (: <>"/dev/tcp/$head/6379") 2>/dev/null; }
all_joined() {
  timeout 60 python -c 'import ray, sys
ray.init(sys.argv[1])
sys.exit(sum(node["Alive"] for node in ray.nodes()) < int(sys.argv[2]))' "$head:6379" "$nodes" 2>/dev/null
}
# Repeats a check until it passes. Gives up when one of the steps has ended, or after ten minutes.
steps=()
await() {
  until "$1"; do
    for step in "${steps[@]}"; do
      if ! kill -0 "$step" 2>/dev/null || ((SECONDS > 600)); then
        echo "slurm.sh: $2, so the study did not start." >&2
        exit 1
      fi
    done
    sleep 1
  done
}

# The token is this job's alone, and reaches the other nodes in the steps' environment.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_ENABLE_UV_RUN_RUNTIME_ENV=0
# A head asks cloud metadata services where it runs, unless it finds this file in its home.
home=$(mktemp -d)
trap 'rm -rf "$home"' EXIT
echo '{}' >"$home/ray_bootstrap_config.yaml"
export XDG_CACHE_HOME=${XDG_CACHE_HOME:-$HOME/.cache}

other=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | grep -vxF "$SLURMD_NODENAME" | head -n 1)
head=$(address_towards "$(scontrol show node "$other" | sed -n 's/.*NodeAddr=\([^ ]*\).*/\1/p')")
# One task to a node, free to use all its CPUs. A task that ends leaves the others running.
srun=(srun --ntasks-per-node=1 --cpu-bind=none --export=ALL --kill-on-bad-exit=0 --wait=0)

"${srun[@]}" --nodes=1 --ntasks=1 --nodelist="$SLURMD_NODENAME" env HOME="$home" \
  bash -c 'start_ray --head --node-ip-address="$0" --port=6379 --include-dashboard=false' "$head" &
steps+=($!)
# A worker would give up on a slow head.
await listens "Ray's head did not start"
"${srun[@]}" --nodes=$((nodes - 1)) --ntasks=$((nodes - 1)) --exclude="$SLURMD_NODENAME" \
  bash -c 'start_ray --address="$0:6379" --node-ip-address="$(address_towards "$0")"' "$head" &
steps+=($!)
await all_joined "not all of the $nodes nodes joined Ray"

# At scancel or the time limit, stay until the driver has ended.
trap : TERM
status=0
sweep run "$@" --ray "$head:6379" || status=$?
echo "slurm.sh: sweep run ended with status $status. Slurm will now cancel Ray's steps." >&2
exit $status
