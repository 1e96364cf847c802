# Windows, with annotations that ARC puts on its service account.
values:
  annotations: &role {eks.amazonaws.com/role-arn: "arn:aws:iam::123456789012:role/runner"}
  template:
    spec:
      os: {name: windows}
      containers: [{name: runner, image: registry.test/windows, command: [run.cmd]}]
resource:
  metadata: {annotations: *role}
pod:
  spec:
    restartPolicy: Never
    serviceAccountName: windows-gha-rs-no-permission
    os: {name: windows}
    containers:
      - name: runner
        image: registry.test/windows
        command: [run.cmd]
        env:
          - {name: ACTIONS_RUNNER_INPUT_JITCONFIG, valueFrom: {secretKeyRef: {name: pod, key: jitToken}}}
          - {name: GITHUB_ACTIONS_RUNNER_EXTRA_USER_AGENT, value: arc}
          - {name: ACTIONS_RUNNER_RETURN_VERSION_DEPRECATED_EXIT_CODE, value: "1"}
same: [runner env RUNNER_PERFLOG, runner env RUNNER_MANUALLY_TRAP_SIG]
both: [serviceAccountName, automountServiceAccountToken, nodeSelector kubernetes.io/os]
mentions: [eks.amazonaws.com/role-arn]
