# Nothing but what is required.
values: {}
pod:
  spec:
    restartPolicy: Never
    serviceAccountName: plain-gha-rs-no-permission
    containers:
      - name: runner
        image: ghcr.io/actions/actions-runner:latest
        command: [/home/runner/run.sh]
        env:
          - {name: ACTIONS_RUNNER_INPUT_JITCONFIG, valueFrom: {secretKeyRef: {name: pod, key: jitToken}}}
          - {name: GITHUB_ACTIONS_RUNNER_EXTRA_USER_AGENT, value: arc}
          - {name: ACTIONS_RUNNER_RETURN_VERSION_DEPRECATED_EXIT_CODE, value: "1"}
both: [serviceAccountName, automountServiceAccountToken]
