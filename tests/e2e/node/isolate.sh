#!/bin/bash
# Runs a command in namespaces and cgroups of its own, fit for a kubelet.
# Whatever it starts or mounts ends with it, and the host stays as it was.
set -euo pipefail

cgroups=()
hierarchies=()

make_cgroups() {
  local controllers own root
  while IFS=: read -r _ controllers own; do
    [[ -n $controllers ]] || continue
    root=$(findmnt --noheadings --first-only --types cgroup --options "$controllers" --output TARGET) || continue
    local parent=$root${own%/}
    local child=$parent/startline-e2e-$$
    mkdir "$child"
    cgroups+=("$child")
    hierarchies+=("$controllers:$root")
    if [[ -e $child/cpuset.cpus ]]; then
      cat "$parent/cpuset.cpus" >"$child/cpuset.cpus"
      cat "$parent/cpuset.mems" >"$child/cpuset.mems"
    fi
  done </proc/self/cgroup
}

clean_up() {
  trap '' INT TERM HUP
  # Only SIGKILL ends unshare, and with it the namespace's first process and all others.
  for running in $(jobs -pr); do kill -KILL "$running" || true; done
  wait 2>/dev/null
  for cgroup in "${cgroups[@]}"; do
    for _ in {1..100}; do
      find "$cgroup" -depth -type d -delete 2>/dev/null && continue 2
      sleep 0.1
    done
    echo "could not remove $cgroup" >&2
  done
}

trap clean_up EXIT
trap 'exit 130' INT TERM HUP
make_cgroups

(
  for cgroup in "${cgroups[@]}"; do echo "$BASHPID" >"$cgroup/cgroup.procs"; done
  HIERARCHIES="${hierarchies[*]}" exec setpriv --pdeathsig KILL \
    unshare --net --mount --pid --uts --ipc --cgroup --fork --kill-child --mount-proc \
    "$(dirname "$0")/init.sh" "$@"
) &
wait "$!"
