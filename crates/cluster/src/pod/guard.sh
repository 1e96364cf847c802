#!/bin/sh
# The runner's preStop hook: a job that runs may finish. Arguments are the template's own hook.
pids() {
  for file in /proc/[0-9]*/comm; do
    if read -r name <"$file" && [ "$name" = "$1" ]; then
      file=${file%/comm}
      echo "${file##*/}"
    fi
  done 2>/dev/null
}
await_job() {
  while [ -n "$(pids Runner.Worker)" ]; do sleep 1; done
}
await_job
"$@"
status=$?
await_job
# The kubelet now signals process 1. Where that is a script which ignores signals, the runner would
# go on for the whole grace period.
{
  sleep 5
  await_job
  for pid in $(pids Runner.Listener); do
    # With hostPID, other pods' runners are in sight too.
    if [ "$(readlink "/proc/$pid/ns/mnt")" = "$(readlink /proc/self/ns/mnt)" ]; then kill "$pid"; fi
  done
} </dev/null >/dev/null 2>&1 &
exit "$status"
