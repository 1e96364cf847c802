# The mode beside a container `dind`, which ARC drops, in a pod for another user.
values:
  containerMode: {type: dind}
  template:
    spec:
      serviceAccountName: builder
      securityContext: {runAsUser: 2000}
      containers:
        - {name: runner, image: registry.test/runner, command: [/home/runner/run.sh], securityContext: {runAsGroup: 5}}
        - {name: dind, image: docker:27-dind}
pod:
  spec:
    restartPolicy: Never
    serviceAccountName: builder
    securityContext: {runAsUser: 2000}
    initContainers:
      - name: init-dind-externals
        image: registry.test/runner
        command: [cp]
        args: [-r, /home/runner/externals/., /home/runner/tmpDir/]
        volumeMounts: [{name: dind-externals, mountPath: /home/runner/tmpDir}]
      - name: dind
        image: docker:dind
        restartPolicy: Always
        securityContext: {privileged: true}
        args: [dockerd, "--host=unix:///var/run/docker.sock", --group=$(DOCKER_GROUP_GID)]
        env: [{name: DOCKER_GROUP_GID, value: "123"}]
        startupProbe: {exec: {command: [docker, info]}, initialDelaySeconds: 0, periodSeconds: 5, failureThreshold: 24}
        volumeMounts:
          - {name: work, mountPath: /home/runner/_work}
          - {name: dind-sock, mountPath: /var/run}
          - {name: dind-externals, mountPath: /home/runner/externals}
    containers:
      - name: runner
        image: registry.test/runner
        command: [/home/runner/run.sh]
        securityContext: {runAsGroup: 5}
        env:
          - {name: DOCKER_HOST, value: "unix:///var/run/docker.sock"}
          - {name: RUNNER_WAIT_FOR_DOCKER_IN_SECONDS, value: "120"}
          - {name: ACTIONS_RUNNER_INPUT_JITCONFIG, valueFrom: {secretKeyRef: {name: pod, key: jitToken}}}
          - {name: GITHUB_ACTIONS_RUNNER_EXTRA_USER_AGENT, value: arc}
          - {name: ACTIONS_RUNNER_RETURN_VERSION_DEPRECATED_EXIT_CODE, value: "1"}
        volumeMounts:
          - {name: work, mountPath: /home/runner/_work}
          - {name: dind-sock, mountPath: /var/run}
    volumes:
      - {name: dind-sock, emptyDir: {}}
      - {name: dind-externals, emptyDir: {}}
      - {name: work, emptyDir: {}}
chart:
  - order of volumes
  - securityContext supplementalGroups
  - init-dind-externals command
  - init-dind-externals args
  - init-dind-externals securityContext runAsGroup = securityContext
  - dind image = ARC drops it
  - dind startupProbe
  - dind securityContext runAsUser
  - dind securityContext runAsNonRoot
