#!/bin/sh
# Waits until the URL $1 answers, for at most $2 seconds, then becomes the remaining arguments.
url=$1
deadline=$(($(date +%s) + $2))
shift 2
trap 'exit 143' INT TERM
answers() {
  status=$(curl --silent --globoff --max-time 3 --output /dev/null --write-out '%{http_code}' "$url")
  # 60 is a certificate from a CA that run.sh has yet to install: the network is there.
  case "$?:$status" in 60:* | 0:[1-4]??) return 0 ;; *) return 1 ;; esac
}
if ! command -v curl >/dev/null; then
  echo "startline: spec.waitForNetwork needs curl in the runner's image" >&2
  exit 127
fi
until answers; do
  if [ "$(date +%s)" -ge "$deadline" ]; then
    echo "startline: the network is still not up; starting the runner all the same" >&2
    break
  fi
  echo "startline: waiting for the network" >&2
  sleep 1
done
exec "$@"
