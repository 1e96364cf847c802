#!/bin/bash
# The first process of isolate.sh's namespaces: it furnishes them, then runs the command.
set -euo pipefail

if [[ $$ != 1 || -z ${HIERARCHIES:-} ]]; then
  echo "init.sh would change this machine's mounts: run it through isolate.sh" >&2
  exit 1
fi

for folder in /run /var/lib /var/log; do
  mount -t tmpfs -o mode=755 tmpfs "$folder"
done
export TMPDIR=/run/tmp
mkdir "$TMPDIR"

mount -t sysfs sysfs /sys
mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
for hierarchy in $HIERARCHIES; do
  controllers=${hierarchy%%:*} folder=${hierarchy#*:}
  [[ $controllers != name=* ]] || controllers=none,$controllers
  mkdir -p "$folder"
  mount -t cgroup -o "$controllers" cgroup "$folder"
done

# These belong to the whole host. The kubelet is shown the values that it insists on.
for folder in /proc/sys/{vm,kernel,fs}; do
  mount --bind -o ro "$folder" "$folder"
done
for setting in vm/overcommit_memory=1 kernel/panic=10 kernel/panic_on_oops=1; do
  file=$(mktemp)
  echo "${setting#*=}" >"$file"
  mount --bind "$file" "/proc/sys/${setting%=*}"
done
mount --make-rshared /

# Where pods find the API server and GitHub, with no kube-proxy and no DNS.
ip link set lo up
ip address add 10.96.0.1/32 dev lo
ip address add 10.96.0.2/32 dev lo

# Not exec: this shell stays to reap the orphans that containers leave.
"$@" &
wait "$!"
