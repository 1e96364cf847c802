#!/bin/sh
# Runner.Worker: lives until the test finishes the job.
set -eu

# busybox may have named this process sh.
printf Runner.Worker >/proc/$$/comm
while wget -q -O - "$SERVER_URL/poll" | grep -q ^job; do
  sleep 0.3
done
