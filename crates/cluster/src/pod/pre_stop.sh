#!/bin/sh
# The runner's preStop hook, after guard.sh. Arguments are the template's own hook.
await_job
"$@"
status=$?
stop_runner
# The kubelet now signals process 1. Where that is a script which ignores signals, the runner would
# go on for the whole grace period, also one that has yet to start. This must end with the listener:
# a run.sh that is signalled just as it exits waits for every child that it has.
if has_started; then rounds=0; else rounds=60; fi
while sleep 2; do
  if find_listener; then
    rounds=0
    stop_runner
    signal_listener
  elif [ "$((rounds -= 1))" -lt 0 ]; then
    break
  fi
done </dev/null >/dev/null 2>&1 &
exit "$status"
