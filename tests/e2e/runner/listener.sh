#!/bin/sh
# Runner.Listener: connects to the GitHub double with its JIT config, and runs one job.
set -eu

field() { sed -n "s/.*\"$1\":\"\([^\"]*\)\".*/\1/p"; }
SERVER_URL=$(echo "$ACTIONS_RUNNER_INPUT_JITCONFIG" | base64 -d | field '\.runner' | base64 -d | field ServerUrl)
export SERVER_URL
ask() { wget -q -O - "$SERVER_URL/$1"; }

# Like the real one, it cancels a running job when it is told to stop.
trap 'ask interrupt; exit 0' TERM
state=$(ask connect)
echo "Listening for Jobs"
while [ "$state" = idle ]; do
  sleep 0.3
  state=$(ask poll)
done
[ "$state" != removed ] || exit 1

echo "Running job: ${state#job }"
/home/runner/bin/Runner.Worker &
wait "$!"
echo "Job completed with result: Succeeded"
