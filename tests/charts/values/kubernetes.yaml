# As written for ARC: jobs as pods, and a Secret that something else fills.
githubConfigUrl: https://github.com/acme
githubConfigSecret: github
containerMode:
  type: kubernetes
  kubernetesModeWorkVolumeClaim:
    accessModes: ["ReadWriteOnce"]
    storageClassName: gp3
    resources:
      requests:
        storage: 1Gi
  kubernetesModeServiceAccount:
    annotations:
      eks.amazonaws.com/role-arn: arn:aws:iam::123456789012:role/runner
  kubernetesModeAdditionalRoleRules:
    - {apiGroups: [""], resources: [events], verbs: [list]}
template:
  spec:
    containers:
      - name: runner
        image: ghcr.io/actions/actions-runner:latest
        command: ["/home/runner/run.sh"]
        env:
          - name: ACTIONS_RUNNER_REQUIRE_JOB_CONTAINER
            value: "false"
