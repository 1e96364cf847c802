#!/bin/sh
# Validates the module and its examples, and runs the module's tests, with the given program.
# It works on a copy, so that no lock file for the local mirror stays behind.
set -eu

terraform=${1:?usage: validate.sh terraform|tofu}
cd "$(dirname "$0")/../.."
export TF_CLI_CONFIG_FILE="$PWD/.tools/infra/terraformrc"
export CHECKPOINT_DISABLE=1 AWS_EC2_METADATA_DISABLED=true

copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
trap 'exit 130' INT TERM
tar -c --exclude='.terraform*' --exclude='*.tfstate*' --exclude='*.tfvars*' infra | tar -x -C "$copy"
cd "$copy"

for folder in infra infra/examples/*; do
  echo "$terraform validate: $folder"
  "$terraform" -chdir="$folder" init -input=false >/dev/null
  "$terraform" -chdir="$folder" validate
done
"$terraform" -chdir=infra test
