#!/bin/sh
# Stands in for the run.sh of GitHub's runner image, and starts, stops and exits as that does.

if [ "$(id -u)" = 0 ] && [ -z "${RUNNER_ALLOW_RUNASROOT:-}" ]; then
  echo "Must not run interactively with sudo"
  exit 1
fi
# The real runner unpacks its config here.
touch /home/runner/.runner || exit 1

/home/runner/bin/Runner.Listener &
listener=$!
if [ -n "${RUNNER_MANUALLY_TRAP_SIG:-}" ]; then
  trap 'kill "$listener"; wait "$listener"; exit 143' INT TERM
fi
wait "$listener"
# Whatever became of the listener.
exit 0
