#!/usr/bin/env bash
# Runs a `cargo test` command many times while a busy loop loads each core, and sums up the failures.
# Usage: flakes.sh RUNS COMMAND...
set -euo pipefail
cd "$(dirname "$0")/.."

runs=${1:-}
if [[ ! $runs =~ ^[1-9][0-9]*$ ]]; then
  echo "RUNS must be a whole number above 0, and \"$runs\" is not." >&2
  exit 2
fi
shift

logs=target/flakes
rm -rf "$logs"
mkdir -p "$logs"

# Each loop ends by itself when this script does, however that happens.
for _ in $(seq "$(nproc)"); do
  while kill -0 $$ 2>/dev/null; do :; done &
done

failed=0
for run in $(seq "$runs"); do
  log=$logs/$run.log began=$SECONDS verdict=ok
  "$@" >"$log" 2>&1 || verdict=FAILED
  passed=$(awk '/^test result:/ { sum += $4 } END { print sum + 0 }' "$log")
  ((passed > 0)) || verdict=FAILED
  [[ $verdict == ok ]] || failed=$((failed + 1))
  read -r load _ </proc/loadavg
  echo "run $run: $verdict, $passed tests passed in $((SECONDS - began)) s at load $load ($log)"
done

echo "$failed of $runs runs failed."
awk '/^test [^ ]+ \.\.\. FAILED/ { print $2 }' "$logs"/*.log | sort | uniq -c | sort -rn
((failed == 0))
