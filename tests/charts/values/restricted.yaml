# For a namespace that enforces the "restricted" Pod Security Standard.
githubConfigUrl: https://github.com/acme
githubConfigSecret: github
template:
  spec:
    securityContext:
      runAsNonRoot: true
      seccompProfile: {type: RuntimeDefault}
    containers:
      - name: runner
        securityContext:
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
