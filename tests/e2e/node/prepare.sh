#!/bin/sh
# Says why this machine cannot run a node, or else unpacks Debian's containerd, Docker and busybox.
set -eu
cd "$(dirname "$0")/../../.."

cannot() {
  echo "make e2e cannot run here: $1. Nothing was tested." >&2
  exit 1
}

[ "$(uname -s)" = Linux ] || cannot "it needs Linux"
[ "$(id -u)" = 0 ] || cannot "a kubelet needs root"
for program in unshare setpriv ip findmnt apt-get dpkg bash dash git; do
  command -v "$program" >/dev/null || cannot "it needs $program, as Debian and Ubuntu have it"
done
unshare --net --mount --pid --cgroup --fork true || cannot "it may not create namespaces"
[ -w /sys/fs/cgroup/memory/cgroup.procs ] ||
  cannot "it needs cgroup v1. Use a VM booted with systemd.unified_cgroup_hierarchy=0"

folder=.tools/containerd
packages="containerd docker.io libdevmapper1.02.1 busybox-static"
[ "$(cat "$folder/stamp" 2>/dev/null)" != "$packages" ] || exit 0
rm -rf "$folder"
mkdir -p "$folder"
cd "$folder"
# shellcheck disable=SC2086
apt-get -qq -o APT::Sandbox::User=root download $packages ||
  cannot "apt-get could not download $packages. Try apt-get update"
for package in *.deb; do
  dpkg --extract "$package" .
  rm "$package"
done
echo "$packages" >stamp
