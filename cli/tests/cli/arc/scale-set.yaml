# What a cluster returns for a set with Docker, a proxy and a listener of its own.
apiVersion: actions.github.com/v1alpha1
kind: AutoscalingRunnerSet
metadata:
  name: big-linux
  namespace: arc-runners
spec:
  githubConfigUrl: https://github.com/acme
  githubConfigSecret: github
  runnerGroup: builders
  runnerScaleSetName: big_linux
  runnerScaleSetLabels: [linux]
  minRunners: 1
  maxRunners: 20
  proxy:
    https:
      url: http://proxy.internal:3128
    noProxy: [127.0.0.1]
  listenerTemplate:
    spec:
      containers: [{name: listener}]
  template:
    metadata:
      creationTimestamp: null
      annotations:
        karpenter.sh/do-not-disrupt: "true"
        team: "on"
    spec:
      restartPolicy: Never
      serviceAccountName: big-linux-gha-rs-no-permission
      containers:
        - name: runner
          image: registry.example.com/runner:2.330.0
          resources: {}
          env:
            - {name: UMASK, value: "0022"}
        - name: dind
          image: docker:27-dind
      volumes:
        - name: work
          emptyDir: {}
        - name: keys
          secret: {secretName: keys, defaultMode: 0440}
