# No mode, and a daemon as an ordinary container, whose configuration an init container writes.
values:
  containerMode: {type: none}
  template:
    spec:
      initContainers: &init
        - {name: configure, image: tools, volumeMounts: [{name: config, mountPath: /etc/docker}]}
      containers:
        - name: runner
          image: ghcr.io/actions/actions-runner:latest
          command: [/home/runner/run.sh]
          env: [{name: DOCKER_HOST, value: "unix:///run/docker/docker.sock"}]
          volumeMounts: &mounts
            - {name: work, mountPath: /home/runner/_work}
            - {name: dind-sock, mountPath: /run/docker}
        - &daemon
          name: dind
          image: docker:27-dind
          args: [dockerd, "--host=unix:///run/docker/docker.sock", --group=123]
          securityContext: {privileged: true}
          volumeMounts:
            - {name: config, mountPath: /etc/docker}
            - {name: work, mountPath: /home/runner/_work}
            - {name: dind-sock, mountPath: /run/docker}
      volumes: &volumes [{name: config, emptyDir: {}}, {name: work, emptyDir: {}}, {name: dind-sock, emptyDir: {}}]
pod:
  spec:
    restartPolicy: Never
    serviceAccountName: dind-by-hand-gha-rs-no-permission
    initContainers: *init
    containers:
      - name: runner
        image: ghcr.io/actions/actions-runner:latest
        command: [/home/runner/run.sh]
        env:
          - {name: DOCKER_HOST, value: "unix:///run/docker/docker.sock"}
          - {name: ACTIONS_RUNNER_INPUT_JITCONFIG, valueFrom: {secretKeyRef: {name: pod, key: jitToken}}}
          - {name: GITHUB_ACTIONS_RUNNER_EXTRA_USER_AGENT, value: arc}
          - {name: ACTIONS_RUNNER_RETURN_VERSION_DEPRECATED_EXIT_CODE, value: "1"}
        volumeMounts: *mounts
      - *daemon
    volumes: *volumes
both: [serviceAccountName, automountServiceAccountToken]
import:
  - dind place = initContainers
  - dind restartPolicy
  - dind startupProbe
  - dind env DOCKER_HOST
  - dind env DOCKER_GROUP_GID
  - dind volumeMounts /home/runner/externals = dind-externals
  - runner env RUNNER_WAIT_FOR_DOCKER_IN_SECONDS
  - container init-dind-externals
  - volumes dind-externals
