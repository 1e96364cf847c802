# An image, an account, containers and volumes of one's own, and metadata from every source.
values:
  labels: {team: web, tier: ci, argocd.argoproj.io/instance: runners}
  annotations: {owner: platform}
  resourceMeta:
    autoscalingRunnerSet: {labels: {cost: c1}}
    ephemeralRunnerSet: {labels: {pool: a, team: loses}, annotations: {of-set: a}}
    ephemeralRunner: {labels: {kind: b, tier: other}, annotations: {of-runner: b, scrape: loses}}
  template:
    metadata: &metadata
      labels: {cost: c2, empty: ""}
      annotations: {scrape: "true"}
    spec:
      serviceAccountName: builder
      terminationGracePeriodSeconds: 60
      nodeSelector: {pool: ci}
      initContainers: &init
        - {name: fetch, image: tools}
        - {name: agent, image: tools, restartPolicy: Always}
      containers:
        - &cache {name: cache, image: redis}
        - name: runner
          image: registry.test/runner
          env: [{name: Z, value: z}, {name: A, value: $(Z)}]
          volumeMounts: &mounts [{name: two, mountPath: /z}, {name: one, mountPath: /a}]
      volumes: &volumes [{name: two, emptyDir: {}}, {name: one, configMap: {name: one}}]
resource:
  metadata:
    labels: {team: web, tier: ci, cost: c1, argocd.argoproj.io/instance: runners}
    annotations: {owner: platform}
  spec:
    ephemeralRunnerSetMetadata: {labels: {pool: a, team: loses}, annotations: {of-set: a}}
    ephemeralRunnerMetadata: {labels: {kind: b, tier: other}, annotations: {of-runner: b, scrape: loses}}
    template: {metadata: *metadata}
pod:
  metadata:
    labels: {team: web, tier: ci, cost: c2, empty: "", pool: a, kind: b, argocd.argoproj.io/instance: runners}
    annotations: {of-set: a, of-runner: b, scrape: "true"}
  spec:
    restartPolicy: Never
    serviceAccountName: builder
    terminationGracePeriodSeconds: 60
    nodeSelector: {pool: ci}
    initContainers: *init
    containers:
      - *cache
      - name: runner
        image: registry.test/runner
        env:
          - {name: Z, value: z}
          - {name: A, value: $(Z)}
          - {name: ACTIONS_RUNNER_INPUT_JITCONFIG, valueFrom: {secretKeyRef: {name: pod, key: jitToken}}}
          - {name: GITHUB_ACTIONS_RUNNER_EXTRA_USER_AGENT, value: arc}
          - {name: ACTIONS_RUNNER_RETURN_VERSION_DEPRECATED_EXIT_CODE, value: "1"}
        volumeMounts: *mounts
    volumes: *volumes
same: [terminationGracePeriodSeconds]
both: [labels argocd.argoproj.io/instance = tracking labels]
chart:
  - labels tier = resourceMeta.ephemeralRunner
  - runner command
  - runner lifecycle postStart
  - runner volumeMounts /etc/startline-pod = startline-notice
  - volumes startline-notice
import: [terminationGracePeriodSeconds]
