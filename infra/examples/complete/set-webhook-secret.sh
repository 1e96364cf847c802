#!/bin/sh
# Sends HOOK_CONFIG to the webhook at HOOK_URL, then has GitHub ping it.
# Secrets reach curl through file descriptors, since anyone can read a command line.
set -eu

: "${GITHUB_TOKEN:?must hold a token that may manage the webhooks of the organization}"

github() {
  curl --fail --silent --show-error --max-time 30 --retry 3 --output /dev/null \
    --header "Content-Type: application/json" --header @/dev/fd/3 "$@" 3<<HEADER
Authorization: Bearer $GITHUB_TOKEN
HEADER
}

printf %s "$HOOK_CONFIG" | github --request PATCH --data-binary @- "$HOOK_URL/config"
github --request POST "$HOOK_URL/pings"
