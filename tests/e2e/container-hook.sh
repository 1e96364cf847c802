#!/bin/bash
# A container hook for the runner. It makes the same objects as GitHub's Kubernetes hooks 0.7 do,
# under the same Role: a pod for the job, and a Job and a Secret for each `docker://` step.
set -euo pipefail

input=$(cat)
runner=$ACTIONS_RUNNER_POD_NAME
field() { jq --raw-output "$1" <<<"$input"; }

# Prints the spec of a pod on the runner's node and volume. $1 is its container, as a jq filter.
pod_spec() {
  jq --arg node "$(kubectl get pod "$runner" --output='jsonpath={.spec.nodeName}')" \
    --arg claim "${ACTIONS_RUNNER_CLAIM_NAME:-$runner-work}" "{
      nodeName: \$node,
      restartPolicy: \"Never\",
      volumes: [{name: \"work\", persistentVolumeClaim: {claimName: \$claim}}],
      containers: [{name: \"job\"} + ($1)]
    }" <<<"$input"
}

# Creates the object of API version $1, kind $2 and name $3, whose other fields are on stdin.
create() {
  jq --arg version "$1" --arg kind "$2" --arg name "$3" --arg runner "$runner" \
    '. + {apiVersion: $version, kind: $kind, metadata: {name: $name, labels: {"runner-pod": $runner}}}' |
    kubectl create --validate=false --filename=- >/dev/null
}

# Waits until the pod with the label $1 has one of the phases $2, and prints it. The Role has no watch.
await() {
  until kubectl get pods --selector="$1" --output='jsonpath={.items[*].status.phase}' | grep -E "$2"; do
    sleep 0.5
  done
}

case $(field .command) in
prepare_job)
  pod_spec '{image: .args.container.image, command: ["tail", "-f", "/dev/null"],
    volumeMounts: [{name: "work", mountPath: "/__w"}]}' |
    jq '{spec: (. + {terminationGracePeriodSeconds: 1})}' | create v1 Pod "$runner-workflow"
  await "runner-pod=$runner" Running >/dev/null
  echo '{"state": {}, "context": {"container": {}}, "isAlpine": false}' >"$(field .responseFile)"
  ;;
run_script_step)
  script=$(field '.args | "cd \(.workingDirectory | @sh) && exec \([.entryPoint] + .entryPointArgs | join(" "))"')
  kubectl exec "$runner-workflow" -- sh -c "$script"
  ;;
run_container_step)
  id=$(head -c 8 /proc/sys/kernel/random/uuid)
  jq '{stringData: (.args.environmentVariables // {})}' <<<"$input" | create v1 Secret "$runner-secret-$id"
  workspace=${GITHUB_WORKSPACE#/home/runner/_work/}
  pod_spec "{image: .args.image, command: [\"sh\", \"-c\", (.args.entryPointArgs | join(\" \"))],
    envFrom: [{secretRef: {name: \"$runner-secret-$id\"}}],
    volumeMounts: [{name: \"work\", mountPath: \"/github/workspace\", subPath: \"$workspace\"}]}" |
    jq '{spec: {backoffLimit: 0, ttlSecondsAfterFinished: 300, template: {spec: .}}}' |
    create batch/v1 Job "$runner-step-$id"
  phase=$(await "job-name=$runner-step-$id" 'Succeeded|Failed')
  kubectl logs --selector="job-name=$runner-step-$id"
  [[ $phase == Succeeded ]]
  ;;
cleanup_job)
  kubectl delete pods,secrets --selector="runner-pod=$runner" --wait=false >/dev/null
  ;;
esac
