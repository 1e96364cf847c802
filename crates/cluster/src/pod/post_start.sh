#!/bin/sh
# The runner's postStart hook, after guard.sh: stops the runner once the file $1 says that its pod is
# retiring.
if await_notice "$1"; then
  stop_runner
  signal_listener
fi </dev/null >/dev/null 2>&1 &
