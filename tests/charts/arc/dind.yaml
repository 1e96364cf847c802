# Docker, behind a proxy and with a private CA. The runner is not the first container.
values:
  containerMode: {type: dind}
  proxy: &proxy
    https: {url: "http://proxy.test:3128"}
    noProxy: [.internal]
  githubServerTLS:
    certificateFrom: &ca {configMapKeyRef: {name: github-ca, key: ca.pem}}
    runnerMountPath: /usr/local/share/ca-certificates/
  template:
    spec:
      initContainers: [&login {name: login, image: tools}]
      containers:
        - &logs {name: logs, image: tools}
        - name: runner
          image: registry.test/runner
          command: [/home/runner/run.sh]
          resources: {requests: {cpu: "2"}}
          env: [{name: RUNNER_TOOL_CACHE, value: /tools}]
          volumeMounts: [{name: tools, mountPath: /tools}]
      volumes: [{name: tools, emptyDir: {}}]
resource:
  spec:
    proxy: *proxy
    githubServerTLS: {certificateFrom: *ca}
pod:
  spec:
    restartPolicy: Never
    serviceAccountName: dind-gha-rs-no-permission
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
      - *login
    containers:
      - name: runner
        image: registry.test/runner
        command: [/home/runner/run.sh]
        resources: {requests: {cpu: "2"}}
        env:
          - {name: RUNNER_TOOL_CACHE, value: /tools}
          - {name: DOCKER_HOST, value: "unix:///var/run/docker.sock"}
          - {name: RUNNER_WAIT_FOR_DOCKER_IN_SECONDS, value: "120"}
          - {name: NODE_EXTRA_CA_CERTS, value: /usr/local/share/ca-certificates/ca.pem}
          - {name: RUNNER_UPDATE_CA_CERTS, value: "1"}
          - {name: ACTIONS_RUNNER_INPUT_JITCONFIG, valueFrom: {secretKeyRef: {name: pod, key: jitToken}}}
          - {name: GITHUB_ACTIONS_RUNNER_EXTRA_USER_AGENT, value: arc}
          - {name: ACTIONS_RUNNER_RETURN_VERSION_DEPRECATED_EXIT_CODE, value: "1"}
          - {name: https_proxy, valueFrom: {secretKeyRef: {name: proxy, key: https_proxy}}}
          - {name: no_proxy, valueFrom: {secretKeyRef: {name: proxy, key: no_proxy}}}
        volumeMounts:
          - {name: tools, mountPath: /tools}
          - {name: work, mountPath: /home/runner/_work}
          - {name: dind-sock, mountPath: /var/run}
          - {name: github-server-tls-cert, mountPath: /usr/local/share/ca-certificates/ca.pem, subPath: ca.pem}
      - *logs
    volumes:
      - {name: github-server-tls-cert, configMap: {name: github-ca, items: [{key: ca.pem, path: ca.pem}]}}
      - {name: dind-sock, emptyDir: {}}
      - {name: dind-externals, emptyDir: {}}
      - {name: work, emptyDir: {}}
      - {name: tools, emptyDir: {}}
both:
  - serviceAccountName
  - automountServiceAccountToken
  - runner lifecycle postStart
  - runner volumeMounts /etc/startline-pod = startline-notice
  - volumes startline-notice
  - runner env https_proxy
  - runner env HTTPS_PROXY
  - runner env no_proxy
  - runner env NO_PROXY
  - dind env https_proxy
  - dind env HTTPS_PROXY
  - dind env no_proxy
  - dind env NO_PROXY
chart:
  - order of volumes
  - init-dind-externals command
  - init-dind-externals args
  - init-dind-externals resources
  - dind startupProbe
  - dind volumeMounts /tools = volumeMounts for work and tools
  - dind volumeMounts /etc/ssl/certs/github-server.pem = github-server-tls-cert
  - runner env SSL_CERT_DIR
  - runner env GIT_SSL_CAINFO
  - runner volumeMounts /usr/local/share/ca-certificates/ca.pem = read-only
  - runner volumeMounts /usr/local/share/ca-certificates/ca.pem.crt = .crt
  - volumes github-server-tls-cert
